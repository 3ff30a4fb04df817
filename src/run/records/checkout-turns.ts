import { lstatSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { type Molecule, perGraph, stepsNamed } from "../../core/model/molecule.ts";
import { isFinished, type Step } from "../../core/model/step.ts";
import { useOf } from "../../core/policy/checkout.ts";
import { digest } from "../../core/text/digest.ts";
import { latestMeaning } from "../../core/text/duration.ts";
import { Git, uncommittedStamps } from "../../git/git.ts";
import { changedAt, ifPresent, readJson, replaceFile } from "../../system/files.ts";
import { findWorkspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import { runsFolder } from "./run-record.ts";

// Agents that write take turns in a checkout. This remembers which convoy had the last turn, and what it changed.

const turnSchema = z.object({
  mol: z.string(),
  edits: z.array(z.string()),
  /** By id: the files that each unfinished step changed, and the commit that it made. */
  byStep: z.optional(z.array(z.tuple([z.string(), z.array(z.string())]))),
  /** Set during a turn: each file that was uncommitted at its start, with its size and time then. */
  before: z.optional(z.array(z.tuple([z.string(), z.string()]))),
});
type Turn = z.infer<typeof turnSchema>;

const COMMIT = "the commit ";

const turnPath = ({ workspace }: Context, checkout: string): string =>
  join(runsFolder(workspace), `turn-${digest(checkout)}.json`);
const loadTurn = (context: Context, checkout: string): Turn | undefined =>
  readJson(turnPath(context, checkout), turnSchema);

function saveTurn(context: Context, checkout: string, turn: Turn): void {
  replaceFile(turnPath(context, checkout), JSON.stringify(turn), { sync: false });
}

/** Each file that is not committed, with its size and time. */
export async function uncommitted({ env }: Context, checkout: string): Promise<Map<string, string>> {
  const top = ifPresent(() => lstatSync(checkout)) && findWorkspace(checkout, {}).gitTop;
  if (!top) return new Map();
  const [stamps, head] = await Promise.all([uncommittedStamps(top, env), new Git(top, env).commitOf("HEAD")]);
  // HEAD stands among the files, so that a step's commit counts as left for as long as nothing follows it.
  return new Map([...stamps, [`${COMMIT}${head?.slice(0, 10)}`, ""]]);
}

/** The positions of the steps that write in the checkout when a session does them. */
const writersAt = perGraph((molecule) =>
  molecule.steps.flatMap((step) => (useOf(molecule, step, false) === "session" ? step.position : [])),
);

/** What a convoy's unfinished steps have left in the checkout, and nobody has committed or put back. */
export async function leftovers(
  context: Context,
  molecule: Molecule,
  isWanted: (step: Step) => boolean,
): Promise<{ step: Step; edits: string[] }[]> {
  const { checkout, gitTop = checkout } = context.workspace;
  const turn = loadTurn(context, checkout);
  const noted = new Map(turn?.mol === molecule.id ? turn.byStep : []);
  // A step that was done in the loop had no turn, so its files are known by their times.
  const hadSession = (step: Step): boolean =>
    step.bead.marks.claim?.checkout === context.caller.checkout && !step.bead.marks.spent;
  const writers = writersAt(molecule);
  const inLoop = [...molecule.index.all("failed", writers), ...molecule.index.all("work", writers)].filter(hadSession);
  const leavers = [...stepsNamed(molecule, [...noted.keys()]), ...inLoop].filter(
    (step) => !isFinished(step) && !step.claim && isWanted(step),
  );
  const now = leavers.length > 0 ? await uncommitted(context, checkout) : new Map<string, string>();
  const wasChangedBy = ({ bead }: Step, path: string): boolean => {
    const mtimeMs = changedAt(join(gitTop, path));
    return (
      !path.startsWith(COMMIT) &&
      mtimeMs >= Date.parse(bead.marks.claim?.at ?? "") &&
      mtimeMs <= latestMeaning(bead.updatedAt)
    );
  };
  return leavers.flatMap((step) => {
    const edits =
      noted.get(step.id)?.filter((path) => now.has(path)) ?? [...now.keys()].filter((path) => wasChangedBy(step, path));
    return edits.length > 0 ? { step, edits } : [];
  });
}

/** The files that another convoy changed, and that nobody has committed or put back. */
export async function othersEdits(context: Context, mol: string): Promise<Pick<Turn, "mol" | "edits"> | undefined> {
  const { checkout } = context.workspace;
  const turn = loadTurn(context, checkout);
  if (!turn || turn.mol === mol || turn.edits.length === 0) return undefined;
  const now = await uncommitted(context, checkout);
  const edits = turn.edits.filter((path) => now.has(path));
  return edits.length > 0 ? { mol: turn.mol, edits } : undefined;
}

export async function takeTurn(context: Context, mol: string): Promise<void> {
  const { checkout } = context.workspace;
  const turn = loadTurn(context, checkout);
  saveTurn(context, checkout, {
    mol,
    edits: turn?.mol === mol ? turn.edits : [],
    byStep: turn?.mol === mol ? turn.byStep : [],
    before: [...(await uncommitted(context, checkout))],
  });
}

/** Notes what a turn changed. For a step, that is kept until `forgetStep`. */
export async function noteEdits(context: Context, checkout: string, mol: string, step?: string): Promise<void> {
  const turn = loadTurn(context, checkout);
  if (turn?.mol !== mol || !turn.before) return;
  const before = new Map(turn.before);
  const now = [...(await uncommitted(context, checkout))];
  const changed = (earlier: string[] = []): string[] => {
    const known = new Set(earlier);
    return now.flatMap(([path, stamp]) => (known.has(path) || before.get(path) !== stamp ? path : []));
  };
  const byStep = new Map(turn.byStep);
  if (step) byStep.set(step, changed(byStep.get(step)));
  const edits = changed(turn.edits).filter((path) => !path.startsWith(COMMIT));
  saveTurn(context, checkout, { mol, edits, byStep: [...byStep].filter(([, paths]) => paths.length > 0) });
}

/** What a finished step changed is the convoy's work, and no leftover. */
export function forgetStep(context: Context, checkout: string, step: string): void {
  const turn = loadTurn(context, checkout);
  const byStep = turn?.byStep?.filter(([id]) => id !== step);
  if (turn && byStep?.length !== turn.byStep?.length) saveTurn(context, checkout, { ...turn, byStep });
}
