import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { isConvoysOwn } from "../../core/model/step.ts";
import { ownSettings } from "../../core/model/step-settings.ts";
import { checksOf, isRed, type Verification } from "../../core/policy/checks.ts";
import { baseNames } from "../../core/policy/tip.ts";
import { mergeSettings } from "../../core/settings/settings.ts";
import { digest } from "../../core/text/digest.ts";
import { headWithin } from "../../core/text/limits.ts";
import { shortCommit, someOf } from "../../core/text/wording.ts";
import { headRef } from "../../git/repository.ts";
import type { Work } from "../../git/worktree/files.ts";
import { stateFolder } from "../../store/local/folders.ts";
import { expected, readJson, replaceFile } from "../../system/files.ts";
import { Lock } from "../../system/lock/lock.ts";
import type { Workspace } from "../../system/workspace.ts";
import { type CheckRun, judged } from "../workspace/checks.ts";
import { failureDigest } from "../workspace/failure-digest.ts";
import { prepare, whatItLacks } from "../workspace/preparation.ts";
import { tearDown } from "../workspace/removal.ts";
import { StepWorkspace } from "../workspace/step-workspace.ts";
import type { Attempt, Candidate } from "./attempt.ts";

// A check that is red before any work is no fault of the agent's, and often not one that it can mend.

const baseRunsSchema = z.array(z.object({ name: z.string(), status: z.string(), failure: z.string() }));
type BaseRuns = z.infer<typeof baseRunsSchema>;

export const baseChecksFolder = ({ root }: Workspace): string => join(stateFolder(root), "base-checks");

/** Judges checks of which some are red, by how those do on the base. */
export async function judgedBesideBase(
  candidate: Candidate,
  work: Work,
  runs: CheckRun[],
  lead = "",
): Promise<Verification> {
  const { attempt, worktree, branch } = candidate;
  const { context, molecule, step, place, supervision } = attempt;
  const red = runs.filter((run) => isRed(run) && !run.unfit);
  // The final checks and the landing have no work of their own, so their base is the convoy's.
  const start = isConvoysOwn(step) && (await place.repository.baseCommit(baseNames(molecule)));
  const base =
    worktree.notes.staged?.base ||
    (start && (await worktree.git.ask(["merge-base", start, headRef(branch)]))) ||
    work.base;
  const onBase = red.length > 0 && !attempt.watch.signal?.aborted ? await runsOnBase(attempt, base) : [];
  const both = red.flatMap((run) => {
    const there = onBase.find(({ name, status }) => name === run.name && status !== "passed");
    const wasRepaired =
      step.bead.marks.attempts?.used && step.bead.marks.checked?.some((each) => each.name === run.name && isRed(each));
    const isAlike = there?.failure === failureDigest(run, worktree.place.path);
    return there
      ? {
          name: run.name,
          isAlike,
          isBeyondRepair: (there.status === "error" && run.status === "error") || (isAlike && Boolean(wasRepaired)),
        }
      : [];
  });
  if (both.length === 0) return judged(runs, lead);

  const names = someOf(both.map(({ name }) => `"${name}"`));
  const told = [
    `${both.length > 1 ? `The checks ${names} are` : `The check ${names} is`} red on the untouched base, ${shortCommit(base)}, too.`,
    await whatItLacks(worktree),
  ]
    .filter(Boolean)
    .join(" ");
  context.warn(told);
  const hasOwnAttempts =
    mergeSettings(context.config, molecule.root.frozen.settings, supervision?.options.settings, ownSettings(step))
      .attempts !== undefined;
  const isHopeless = supervision !== undefined && !hasOwnAttempts && both.some(({ isBeyondRepair }) => isBeyondRepair);
  const counsel = isHopeless
    ? "No agent is asked to mend that. Mend the base, setup or the check, or set attempts."
    : `The failure is ${both.every(({ isAlike }) => isAlike) ? "the same" : "another"} there. Mend it only if that is part of this step, and else ask.`;
  const verification = judged(runs, `${lead}${headWithin(told, 700)} ${counsel}\n`);
  return verification.is === "red" && isHopeless ? { ...verification, hopeless: true } : verification;
}

/** Steps that share a base and their checks share the answer. It is empty if the base could not be prepared. */
async function runsOnBase(attempt: Attempt, base: string): Promise<BaseRuns> {
  const { context, molecule, step, place, watch } = attempt;
  const key = digest([base, checksOf(molecule, step), molecule.root.frozen.settings?.setup]);
  const path = join(baseChecksFolder(context.workspace), molecule.id, key);
  const learn = async (): Promise<BaseRuns> => {
    const known = readJson(path, baseRunsSchema);
    if (known) return known;
    const runs = await tryBase(attempt, base).catch((thrown: unknown) => void expected(thrown));
    if (!runs || watch.signal?.aborted) return [];
    mkdirSync(dirname(path), { recursive: true });
    replaceFile(path, JSON.stringify(runs), { sync: false });
    return runs;
  };
  return Lock.holding(
    place.repository.lockFolder(`base-${molecule.id}`),
    Number.POSITIVE_INFINITY,
    learn,
    watch.signal,
  );
}

async function tryBase({ context, molecule, step, watch }: Attempt, base: string): Promise<BaseRuns> {
  const place = new StepWorkspace(context, molecule, step, watch, `${step.id}+0`);
  const { worktree, repository } = place;
  if (!worktree) return [];
  watch.onOutput?.(`[base] The same checks, on the untouched base ${shortCommit(base)}:\n`);
  try {
    await repository.exclusively(async (lock) => {
      await worktree.remove(lock);
      await worktree.create(base, lock);
    });
    await prepare(place, worktree, { base, tree: base, changes: [] });
    const runs = await place.check(() => worktree.files.restore(base));
    return runs.map((run) => ({
      name: run.name,
      status: run.status,
      failure: failureDigest(run, worktree.place.path),
    }));
  } finally {
    await tearDown(place).catch((thrown: unknown) => context.warn(expected(thrown).message));
    await repository.exclusively((lock) => worktree.remove(lock));
  }
}
