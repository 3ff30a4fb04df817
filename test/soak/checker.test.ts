import { expect, test } from "vitest";
import { GATES_HOLD, NEEDS_FIRST, ONE_HOLDER, ONE_WRITER, RESULTS_STAY, violationsIn } from "./checker.ts";

const call = (began: number, outcome = "acknowledged") => ({ began, ended: began + 1, outcome });

/** build, a gate and ship. The gate is rejected and retried, then sends the work back, and then approves it. */
const soundHistory = () => ({
  steps: {
    build: {
      needs: [],
      use: "agent",
      result: "second",
      history: [{ event: "reopened", result: "first", reason: "again" }],
    },
    docs: { needs: ["build"], result: "written", history: [] },
    gate: { needs: ["build"], isGate: true, rework: "build", result: "yes", history: [] },
    ship: { needs: ["gate"], use: "command", result: "shipped", history: [] },
  },
  holds: [
    { step: "build", holder: "ann", from: 1, until: 10 },
    { step: "build", holder: "bob", from: 45, until: 50 },
  ],
  starts: [
    { step: "docs", ...call(55), inputs: [{ id: "build", result: "second" }] },
    { step: "ship", ...call(70) },
  ],
  offers: [
    { step: "build", result: "first", ...call(10) },
    { step: "build", result: "second", ...call(50) },
    { step: "docs", result: "written", ...call(57, "submitted") },
    { step: "gate", result: "yes", ...call(60) },
    { step: "ship", result: "shipped", ...call(80, "unknown") },
    { step: "ship", result: "cut short", ...call(80, "unknown") },
  ],
  rejections: [
    { step: "gate", reason: "no", failsGate: true, ...call(20) },
    { step: "gate", reason: "again", ...call(40) },
  ],
  retries: [{ step: "gate", ...call(30) }],
});

test("a history with a rejection, a rework and calls of unknown outcome is sound", () => {
  expect(violationsIn(soundHistory())).toEqual([]);
});

const change = (target, changes) => Object.assign(target, changes);

test.each([
  ["two holders at once", ONE_HOLDER, ({ holds }) => change(holds[1], { from: 9 })],
  [
    "a command beside a writer",
    ONE_WRITER,
    ({ holds }) => holds.push({ step: "ship", holder: "cy", from: 5, until: 6 }),
  ],
  ["a start before its need was done", NEEDS_FIRST, ({ starts }) => starts.push({ step: "docs", ...call(5) })],
  ["a start while its need was being redone", NEEDS_FIRST, ({ starts }) => starts.push({ step: "docs", ...call(45) })],
  ["a start on a reworked input", NEEDS_FIRST, ({ starts }) => change(starts[0].inputs[0], { result: "first" })],
  ["a start before the gate's answer", GATES_HOLD, ({ starts }) => change(starts[1], call(55))],
  ["a gate that closed unanswered", GATES_HOLD, ({ offers }) => offers.splice(3, 1)],
  ["an approval of a rejected gate", GATES_HOLD, ({ rejections }) => change(rejections[0], call(55))],
  ["a step done twice", RESULTS_STAY, ({ offers }) => change(offers[5], call(80))],
  ["a rework that drops the result", RESULTS_STAY, ({ steps }) => steps.build.history.pop()],
  ["a rework that nobody asked for", RESULTS_STAY, ({ rejections }) => rejections.pop()],
  ["a rework that goes too far back", RESULTS_STAY, ({ steps }) => change(steps.gate, { rework: "gate" })],
  [
    "an approval that is taken back with no rework",
    RESULTS_STAY,
    (history) => {
      const reopened = { event: "reopened", result: "yes", reason: "The work has changed since it was approved." };
      history.steps = { gate: { needs: [], isGate: true, history: [reopened] } };
      history.rejections.pop();
    },
  ],
  ["a worker's report that is nowhere", RESULTS_STAY, ({ steps }) => change(steps.docs, { result: undefined })],
  ["a refused result that was stored", RESULTS_STAY, ({ offers }) => change(offers[4], { outcome: "refused" })],
])('%s breaks "%s"', (_fault, invariant, spoil) => {
  const history = soundHistory();
  spoil(history);
  expect([...new Set(violationsIn(history).map((violation) => violation.invariant))]).toEqual([invariant]);
});
