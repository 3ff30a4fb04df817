import type { GateView } from "../../core/answers/views.ts";
import { EXIT_CODES } from "../../core/text/errors.ts";
import { excerpt, shellWord } from "../../core/text/wording.ts";
import { type BacklogPreview, previewBacklog } from "../../operations/backlog/preview.ts";
import { formulas } from "../../operations/convoys/formulas.ts";
import type { ConvoySummary, Listing } from "../../operations/convoys/inspect.ts";
import { gates } from "../../operations/steps/gates.ts";
import { asConvoyError } from "../../present/failure.ts";
import { printable, printableCopy } from "../../present/output.ts";
import { style } from "../../present/style.ts";
import { proposeChecks } from "../../project/proposals/proposals.ts";
import { configIsPinned } from "../../project/trust.ts";
import type { Context } from "../../transactions/context.ts";
import type { Invocation } from "../input/verb.ts";
import { renderGate } from "../render/gates.ts";
import { choose, chooseSome, notEmpty, type Option, typeIn, untilCancelled } from "./questions.ts";

/** What an offer comes to: command lines, of which an empty one is the launcher again. */
type Lines = string[][];
type Offer = Option<() => Lines | Promise<Lines>>;

const MOST_GATES = 5;
const MOST_CONVOYS = 4;
const AGAIN: string[] = [];

/** Offers what fits the state of the workspace, and shows the commands before they run, so that people learn them. */
export async function launch({ flags }: Invocation, context: Context, listing: Listing): Promise<Lines> {
  const everywhere = [...(flags.C ? ["-C", flags.C] : []), ...(flags.as ? ["--as", flags.as] : [])];
  process.stdout.write("\n");
  try {
    const offers = [
      ...settingUp(context, listing),
      ...(await answering(context)),
      ...goingOn(listing),
      ...(await starting(context)),
    ];
    const lines = await untilCancelled(async () =>
      (await choose("What now?", [...offers, { label: "Nothing", value: (): Lines => [] }]))(),
    );
    if (!lines) process.exit(EXIT_CODES.interrupted);
    const typed = lines
      .filter((line) => line !== AGAIN)
      .map((line) => ["convoy", ...everywhere, ...line].map(shellWord).join(" "));
    if (typed.length > 0) process.stdout.write(`\n${style.bold(printable(`$ ${typed.join(" && ")}`))}\n`);
    return lines.map((line) => [...everywhere, ...line]);
  } catch (thrown) {
    const { message, hint, code } = asConvoyError(thrown);
    process.stderr.write(printable(`error: ${message}\nnext: ${hint}\n`));
    process.exit(EXIT_CODES[code]);
  }
}

function settingUp({ workspace, config, projectConfig }: Context, { convoys }: Listing): Offer[] {
  if (!configIsPinned(workspace, projectConfig))
    return [
      {
        label: "Read and trust this project's commands",
        hint: "nothing of its config runs before that",
        value: () => [["trust"], AGAIN],
      },
    ];
  const checks = config.checks || convoys.length > 0 ? [] : proposeChecks(workspace.checkout);
  if (checks.length === 0) return [];
  return [
    {
      label: "Set up the checks that work must pass",
      hint: checks.map(({ run }) => run).join(", "),
      value: () => [["check", "--init"], AGAIN],
    },
  ];
}

async function answering(context: Context): Promise<Offer[]> {
  const { gates: waiting } = await gates({ ...context, warn: () => {} });
  return waiting
    .slice(0, MOST_GATES)
    .map((gate) => ({ label: `Answer: ${gate.title}`, hint: gate.id, value: () => answer(gate) }));
}

async function answer(gate: GateView): Promise<Lines> {
  process.stdout.write(`\n${renderGate(printableCopy(gate), { commands: false })}\n\n`);
  const target = [gate.id, "--token", gate.token];
  if (gate.question) return [["approve", ...target, `--note=${await typeIn("Your answer", "", notEmpty)}`], AGAIN];
  const reject = async (): Promise<Lines> => [
    ["reject", ...target, `--reason=${await typeIn("Why?", "", notEmpty)}`],
    AGAIN,
  ];
  // The first is what Enter alone does, so it answers nothing.
  const answers: Offer[] = [
    { label: "Not now", value: () => [AGAIN] },
    { label: gate.request ? "Allow it once" : "Approve", value: () => [["approve", ...target], AGAIN] },
    ...(gate.commands.always
      ? [{ label: "Allow exactly this from now on", value: () => [["approve", ...target, "--always"], AGAIN] }]
      : []),
    { label: "Reject", hint: gate.rework && `the work goes back to ${gate.rework}`, value: reject },
  ];
  return (await choose("Your answer", answers))();
}

function goingOn({ convoys, unmerged }: Listing): Offer[] {
  const named = (convoy: ConvoySummary): string => convoy.subject ?? convoy.title;
  const landings = unmerged
    .slice(0, MOST_CONVOYS)
    .map(
      (convoy): Offer => ({ label: `Land: ${named(convoy)}`, hint: convoy.mol, value: () => [["land", convoy.mol]] }),
    );
  const all = unmerged.length > 1 ? [{ label: `Land all ${unmerged.length}`, value: () => [["land", "--all"]] }] : [];
  const resumptions = convoys.flatMap((convoy): Offer[] => {
    const { mol, reason, run, hint, detail } = convoy;
    // A hint names `resume` if the last run had flags to keep.
    const goOn = [
      hint.parts.some((part) => typeof part !== "string" && part.verb === "resume") ? "resume" : "run",
      mol,
    ];
    if (run) return [];
    if (reason === "failed")
      return [{ label: `Retry: ${named(convoy)}`, hint: detail, value: () => [["retry", mol], goOn, AGAIN] }];
    return ["ready", "stopped", "abandoned", "parked"].includes(reason)
      ? [{ label: `Go on with: ${named(convoy)}`, hint: detail, value: () => [goOn, AGAIN] }]
      : [];
  });
  const watching = convoys.some(({ run }) => run)
    ? [{ label: "Watch the agents at work", value: () => [["watch"]] }]
    : [];
  return [...landings, ...all, ...resumptions.slice(0, MOST_CONVOYS), ...watching];
}

async function starting(context: Context): Promise<Offer[]> {
  const { issues = [] } = context.store.name === "beads" ? await previewBacklog(context, {}) : {};
  const describe = async (): Promise<Lines> => {
    const request = await typeIn("What should change? An agent plans it, and you see the plan first", "", notEmpty);
    return [["plan", ...(request.startsWith("-") ? ["--"] : []), request], AGAIN];
  };
  return [
    ...(issues.length > 0
      ? [{ label: "Pick issues from the backlog", hint: `${issues.length} ready`, value: () => pickIssues(issues) }]
      : []),
    { label: "Describe a change", value: describe },
    { label: "Pick a formula", hint: "a ready-made graph of steps", value: () => pickFormula(context) },
  ];
}

async function pickIssues(issues: BacklogPreview["issues"]): Promise<Lines> {
  const options = issues.map(({ id, title, priority }) => ({ value: id, label: `P${priority} ${title}`, hint: id }));
  const ids = await chooseSome("Which? Space picks one, a picks all, and Enter goes on", options);
  const landing = await choose("Once an issue's work has passed its checks", [
    { label: "Keep it on its branch, for me to read", value: [] },
    { label: "Merge it", value: ["--land"] },
    { label: "Open a pull request", value: ["--pr"] },
  ]);
  return [["run", ...ids, ...landing], ...(landing.length > 0 ? [] : [AGAIN])];
}

async function pickFormula(context: Context): Promise<Lines> {
  const usable = (await formulas(context)).formulas.filter(({ errors, steps }) => errors === 0 && steps);
  const { name, variables } = await choose(
    "Which formula?",
    usable.map((value) => ({ value, label: value.name, hint: excerpt(value.description, 200) })),
  );
  const given: string[] = [];
  for (const { name: key, description, default: usual = "", required, enum: choices } of variables) {
    const message = [key, description].filter(Boolean).join(": ");
    // A default of several lines cannot be shown in the field, so an empty answer keeps it.
    const initial = usual.includes("\n") ? "" : usual;
    const value = choices
      ? await choose(
          message,
          choices.map((label) => ({ label, value: label })),
          usual,
        )
      : await typeIn(required ? message : `${message} (optional)`, initial, required ? notEmpty : undefined);
    if (value !== initial) given.push("--var", `${key}=${value}`);
  }
  return choose(`Run ${name}?`, [
    { label: "Run it", value: [["run", name, ...given], AGAIN] },
    { label: "Only show who would do what", value: [["run", name, ...given, "--dry-run"]] },
  ]);
}
