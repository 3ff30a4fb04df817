import { join } from "node:path";
import { parseArgs } from "node:util";
import { ANSWERED } from "../agents/session/launch.ts";
import { isAdopted, isWellFormedId, rootInId } from "../core/model/bead.ts";
import type { Molecule } from "../core/model/molecule.ts";
import { isHeldBy, nameOf, type Step } from "../core/model/step.ts";
import { lineageOf } from "../core/model/step-settings.ts";
import { messageOf } from "../core/text/errors.ts";
import { tooManyAdded } from "../core/transitions/add.ts";
import { submit } from "../operations/steps/submit.ts";
import { printable, write } from "../present/output.ts";
import { type WorkerIdentity, workerIn } from "../project/worker-files.ts";
import { readIfPresent } from "../system/files.ts";
import { maskFor } from "../system/secrets.ts";
import { openContext, surroundingsOf } from "../transactions/context.ts";
import { look } from "../transactions/look.ts";

// bd's own AGENTS.md tells an agent to claim and close issues, and bd does not say who closed one. So a worker's `bd`
// may change its own step, and no other step of a convoy.

/** The verbs that read, or that add to the tracker and release nothing. */
const HARMLESS =
  /^(?:show|list|ready|blocked|search|query|status|stats|count|children|graph|history|diff|info|where|prime|onboard|help|version|export|comments?|note|create|new|q|remember|memories|sync|dolt|hooks?|(?:dep|label|gate|mol|human|epic|todo) (?:add|list|show|tree|status|current|progress))(?: |$)/;
/** These change issues that their arguments do not name. */
const UNNAMED = /^(?:sql|batch|import|epic close-eligible)(?: |$)/;
const CLOSES = /^(?:close|done|todo done)(?: |$)/;
const REPORTED = "reported";
const CREATES = /^(?:create|new|q)(?: |$)/;
const TAKES_NEXT = /^--(?:continue|claim-next)\b/;

/** Exits with 0 if the call may go on, and with `ANSWERED` if nothing is left for bd to do. */
export async function guardBd(): Promise<never> {
  const args = process.argv.slice(2);
  const refusal = await refusalOf(args).catch(
    (error: unknown) => `convoy could not check this call. ${messageOf(error)}`,
  );
  if (refusal === REPORTED) {
    await write("stdout", "That is your report. End your turn now, and change nothing more.\n");
    process.exit(ANSWERED);
  }
  if (refusal) {
    const instead = "Do your own step, and report it with convoy done. If you need a person, use convoy ask.";
    await write("stderr", printable(`Nothing was changed. ${refusal}\n${instead}\n`));
  }
  process.exit(refusal ? 1 : 0);
}

async function refusalOf(args: string[]): Promise<string | undefined> {
  const words = args.filter((arg) => !arg.startsWith("-"));
  const verb = words.slice(0, 2).join(" ");
  const worker = workerIn(process.env);
  const takesNext = args.some((arg) => TAKES_NEXT.test(arg) || (arg === "--claim" && words[0] === "ready"));
  if (!worker || verb === "") return undefined;
  const mask = maskFor(process.env);
  if (args.some((arg) => mask(arg) !== arg)) return "That holds a secret, and the tracker is shared. Leave it out.";
  const addsChild = CREATES.test(verb) && args.some((arg) => arg.startsWith("--parent"));
  if (HARMLESS.test(verb) && !takesNext && !addsChild && words[0] !== "note") return undefined;
  const context = await openContext(
    surroundingsOf(process.cwd(), process.env, () => {}),
    undefined,
    "cli",
  );
  const { beadsFolder, root } = context.workspace;
  if (root !== worker.workspace || context.store.name !== "beads") return undefined;
  if (addsChild) return tooManyAdded((await look(context, { mol: worker.mol })).molecule);
  if (takesNext)
    return "A worker of convoy run takes no other issue, so leave out --continue, --claim-next or --claim.";
  if (UNNAMED.test(verb)) return "A worker of convoy run may change only the issues that it names.";
  // With no id, bd takes the issue that was touched last.
  const touched = words.some(isWellFormedId)
    ? []
    : [readIfPresent(join(beadsFolder ?? "", "last-touched"))?.trim() ?? ""];
  const names = [...words.slice(1).flatMap((word) => word.split(",")), ...touched];
  const { molecule: own } = await look(context, { mol: worker.mol });
  if (isAdopted(own.root)) return refusalInBacklog(own, worker, args, names);
  if (words[0] === "note") return undefined;
  for (const mol of new Set(
    [worker.mol, ...names.filter(isWellFormedId).flatMap((name) => rootInId(name) ?? [])].filter(Boolean),
  )) {
    const { molecule } = mol === own.id ? { molecule: own } : await look(context, { mol });
    const isOwn = (step: Step): boolean => step.id === worker.step?.id || isHeldBy(step, context.caller);
    // bd also takes the end of an id.
    const isNamed = ({ id }: Pick<Step, "id">): boolean => names.some((name) => id === name || id.endsWith(`-${name}`));
    const isOwnChild = (step: Step): boolean => step.bead.frozen.key === undefined && lineageOf(step).some(isOwn);
    const other = molecule.steps.find((step) => isNamed(step) && !isOwn(step) && !isOwnChild(step));
    if (other)
      return `${nameOf(other)} is ${other.kind === "human" ? "a gate, which only a person answers" : "not your step"}.`;
    if (isNamed(molecule)) return `${mol} is a convoy, which closes with its steps.`;
  }
  return undefined;
}

/** Any change in bd to an adopted issue is taken for a person's. So a worker's close of its own is handed in as its report. */
function refusalInBacklog(
  molecule: Molecule,
  worker: WorkerIdentity,
  args: string[],
  names: string[],
): string | undefined {
  const step = molecule.index.get(worker.step?.id ?? "");
  const isNamed = (id: string): boolean => names.some((name) => id === name || id.endsWith(`-${name}`));
  const verb = args.filter((arg) => !arg.startsWith("-")).join(" ");
  const children = step?.children ?? [];
  const beside = molecule.steps.filter((each) => each !== step && !children.includes(each) && isNamed(each.id));
  if (beside.length === 0 && children.some(({ id }) => isNamed(id)) && !isNamed(step?.key ?? "")) return undefined;
  if (!step || !worker.step || !CLOSES.test(verb) || beside.length > 0 || !(isNamed(step.id) || isNamed(step.key)))
    return "convoy keeps the status of your issue, and the others are not yours. Put notes in your report.";
  const options = { reason: { type: "string", short: "r" } } as const;
  const { reason } = parseArgs({ args, options, strict: false }).values;
  const text = typeof reason === "string" && reason.trim() ? reason : "Closed";
  submit({ ...worker, step: worker.step, mask: maskFor(process.env) }, { outcome: "done", text });
  return REPORTED;
}
