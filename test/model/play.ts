import { expect } from "vitest";
import { brokenInvariants } from "./invariants.ts";
import { Reference } from "./reference.ts";

const ANSWERING_VERBS = ["next", "claim", "done"];
const keysOf = (steps) => steps.map(({ key }) => key);

/** Makes each move in convoy and in the reference, and compares the two. Returns the cases that it came to. */
export async function play(rig, { graph, moves }) {
  const mol = await rig.pour(graph);
  const reference = new Reference(graph);
  const tokens = {};
  const transcript = [`convoy pour ${JSON.stringify(graph)}`];
  const reached = [];

  const historyOf = async (key) =>
    (await rig.ok("show", key, "--mol", mol)).history.flatMap(({ result }) => result ?? []);
  let seen = [];
  const look = async (move) => {
    const { steps } = await rig.ok("status", mol);
    expect(await brokenInvariants(seen, move, steps, historyOf)).toEqual([]);
    expectSameSteps(steps, reference);
    seen = steps;
  };

  try {
    await look({});
    for (const move of moves) {
      const args = commandLine(move, mol, tokens);
      const { accepted, refusals, name, effect } = reference.judge(move);
      transcript.push(`convoy ${args.join(" ")}    # ${name}`);
      const { code, json } = await rig.json(...args);
      expect(json.error?.code).toBeOneOf(accepted ? [undefined] : refusals);
      expect(code).toBe(accepted ? 0 : json.error.code === "usage" ? 1 : 5);

      const claimed = effect?.();
      if (accepted && ANSWERING_VERBS.includes(move.verb)) expectSameAnswer(json, reference, claimed);
      if (claimed) tokens[claimed.key] = json.token;
      // What a refusal changes by mistake shows at the next look.
      if (effect || move === moves.at(-1)) await look(move);
      reached.push(name);
    }
    for (const { key, history } of reference.steps.filter((step) => step.history.length > 0)) {
      expect(await historyOf(key)).toEqual(expect.arrayContaining(history));
    }
  } catch (error) {
    error.message += `\n\nafter:\n${transcript.join("\n")}`;
    throw error;
  }
  return reached;
}

function commandLine(move, mol, tokens) {
  const { verb, step, text } = move;
  const flag = (name, value) => (value === true ? [name] : value ? [name, value] : []);
  const own = {
    next: () => ["--claim"],
    done: () => ["--result", text, ...flag("--claim", move.claim)],
    unclaim: () => flag("--force", move.force),
    claim: () => [],
    retry: () => [],
    approve: () => ["--note", text],
    reject: () => ["--reason", text, ...flag("--rework", move.rework), ...flag("--no-rework", move.rework === false)],
    add: () => [
      ...[text, "--key", move.key, ...flag("--human", move.human)],
      ...[...flag("--needs", move.needs[0]), ...flag("--blocks", move.blocks[0])],
    ],
  }[verb]?.() ?? ["--reason", text];
  const target = step ? [step, "--mol", mol] : verb === "add" ? ["--mol", mol] : [mol];
  const token = { right: tokens[step], wrong: "wrongtoken" }[move.token];
  return [verb, ...target, ...own, ...flag("--token", token), "--as", move.as];
}

function expectSameSteps(steps, reference) {
  const shown = ({ key, needs, state, holder, outdated, result }) => ({
    ...{ key, needs: needs.toSorted(), state, result },
    ...(state === "in_progress" && { holder, outdated }),
  });
  expect(steps.map(shown)).toEqual(reference.steps.map((step) => shown({ ...step, state: reference.stateOf(step) })));
}

function expectSameAnswer(answer, reference, claimed) {
  const step = claimed ?? reference.ready()[0] ?? reference.gates()[0];
  const results = answer.inputs.filter(({ source }) => source !== "rework" && source !== "failure");
  expect({
    state: answer.state,
    claimed: answer.claimed,
    step: answer.step?.key,
    inputs: results.map(({ result }) => result).sort(),
    ready: keysOf(answer.ready),
    gates: keysOf(answer.gates),
  }).toEqual({
    state: step ? (step.isGate ? "gate" : "step") : reference.isComplete() ? "complete" : "blocked",
    claimed: Boolean(claimed),
    step: step?.key,
    inputs: step ? reference.inputsOf(step).sort() : [],
    ready: keysOf(reference.ready()),
    gates: keysOf(reference.gates()),
  });
}
