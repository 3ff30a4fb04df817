import * as z from "zod/mini";
import { command } from "../core/text/hint.ts";
import { formulas } from "../operations/convoys/formulas.ts";
import { list, show, status } from "../operations/convoys/inspect.ts";
import { pour } from "../operations/convoys/pour.ts";
import { DEFAULT_IDLE_MS, wait } from "../operations/convoys/wait.ts";
import { detach } from "../operations/runs/detach.ts";
import { preflight } from "../operations/runs/preflight.ts";
import { runOptionsOf } from "../operations/runs/run-flags.ts";
import { check } from "../operations/steps/check.ts";
import { newRunId } from "../run/records/run-record.ts";
import { withoutCommands } from "./gate-tools.ts";
import { AS, inputsShape, MOL, maybe, STEP, stepShape, text, tool, VARS } from "./tool.ts";

/** Codex gives up on a tool after 60 seconds. */
const WAIT_SECONDS = { unasked: 50, most: 600 };

const STATUS = { mol: z.string(), verdict: z.string(), reason: z.string(), detail: z.string(), hint: z.string() };
const ISOLATION = { isolation: maybe(z.enum(["none", "worktree"]), "worktree lands the work on a branch of its own") };
const varsOf = (vars: Record<string, string> = {}): Map<string, string> =>
  new Map(Object.entries(vars).map(([name, value]) => [name.normalize(), value]));

export const CONVOY_TOOLS = {
  list: tool({
    description: "The open convoys, and how each stands.",
    effect: "reads",
    input: { all: maybe(z.boolean(), "Finished ones too") },
    output: { convoys: z.array(z.looseObject({ ...STATUS, title: z.string() })), hint: z.string() },
    call: (input, { context }) => list(context, input),
  }),
  status: tool({
    description: "Every step of a convoy, with its state and result.",
    effect: "reads",
    input: { ...MOL, ...AS },
    output: { ...STATUS, steps: z.array(stepShape) },
    call: ({ mol }, { context }) => status(context, mol),
  }),
  show: tool({
    description: "One step's instructions, inputs and history.",
    effect: "reads",
    input: { ...STEP, ...AS },
    output: { mol: z.string(), step: stepShape, inputs: inputsShape, hint: z.string() },
    call: (input, { context }) => show(context, input),
  }),
  formulas: tool({
    description: "The formulas that can be poured by name, with their variables.",
    effect: "reads",
    input: {},
    output: { formulas: z.array(z.looseObject({ name: z.string() })) },
    call: (_, { context }) => formulas(context),
  }),
  pour: tool({
    description: "Make a new convoy from a formula, if the user wants one.",
    effect: "writes",
    input: { formula: text("A name or a path"), ...VARS, ...ISOLATION, title: z.optional(z.string()) },
    output: { mol: z.string(), steps: z.array(z.looseObject({ id: z.string(), key: z.string() })), hint: z.string() },
    call: ({ vars, ...request }, { context }) => pour(context, { ...request, vars: varsOf(vars) }),
  }),
  check: tool({
    description:
      "Run the convoy's checks, or the project's. It changes no step. If ok is false, brief says what to mend.",
    effect: "runs",
    input: { names: maybe(z.array(z.string()), "Only these"), ...MOL, ...AS },
    output: {
      ok: z.boolean(),
      checks: z.array(z.looseObject({ name: z.string(), status: z.string() })),
      brief: z.optional(z.string()),
    },
    call: ({ names = [], mol }, { context, watch }) => check(context, { names, mol, watch }),
  }),
  run: tool({
    description:
      "Start or resume a run in the background, which starts a paid agent for each step. Only if the user asks for it. Then take no steps yourself: wait.",
    effect: "runs",
    input: {
      target: maybe(z.string(), "A convoy id, or a formula to pour"),
      ...VARS,
      ...ISOLATION,
      agent: z.optional(z.string()),
      model: z.optional(z.string()),
      jobs: z.optional(z.int()),
      budget: maybe(z.number(), "USD"),
      follow: maybe(z.boolean(), "Stay at gates, and go on when they are answered"),
    },
    output: { run: z.string(), molecules: z.array(z.looseObject({ mol: z.string() })), hint: z.string() },
    async call({ target, vars, isolation, jobs, budget, ...flags }, { context }) {
      const options = runOptionsOf({ ...flags, jobs: jobs?.toString(), budget: budget?.toString() });
      const names = target === undefined ? [] : [target];
      const lineup = await preflight(context, {
        names,
        pour: { vars: varsOf(vars), isolation },
        fresh: false,
        options,
      });
      const run = newRunId();
      const molecules = await detach(context, run, lineup, options);
      return { run, detached: true, molecules, hint: command("wait", ...lineup.named) };
    },
  }),
  wait: tool({
    description: "Sleep until a convoy is complete, gated or stuck. After the verdict timeout, call it again.",
    effect: "reads",
    input: {
      ...MOL,
      until: maybe(
        z.enum(["settled", "ready", "complete"]),
        "ready: also when a step can be claimed. complete: sleep through gates",
      ),
      seen: maybe(z.array(z.string()), "Gates that need not wake you again"),
      seconds: maybe(
        z.number().check(z.gte(0), z.lte(WAIT_SECONDS.most)),
        `At most this long (default ${WAIT_SECONDS.unasked})`,
      ),
    },
    output: {
      verdict: z.enum(["complete", "ready", "gated", "stuck", "timeout"]),
      molecules: z.array(z.looseObject(STATUS)),
    },
    async call({ mol, until = "settled", seen = [], seconds = WAIT_SECONDS.unasked }, { context, watch: { signal } }) {
      const mols = mol === undefined ? [] : [mol];
      const { verdict, molecules } = await wait(context, {
        mols,
        until,
        seen,
        signal,
        timeoutMs: seconds * 1000,
        idleMs: DEFAULT_IDLE_MS,
      });
      return { verdict, molecules: molecules.map((each) => ({ ...each, gates: each.gates.map(withoutCommands) })) };
    },
  }),
};
