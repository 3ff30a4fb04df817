import { rmSync } from "node:fs";
import { join, sep } from "node:path";
import { sessionsFolder } from "../../agents/session/session-files.ts";
import { baseChecksFolder } from "../../attempt/stages/base-checks.ts";
import { keepExtras, tearDown } from "../../attempt/workspace/removal.ts";
import { StepWorkspace } from "../../attempt/workspace/step-workspace.ts";
import { isWellFormedId } from "../../core/model/bead.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { isFinished, isLand } from "../../core/model/step.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { ConvoyError, isOfOneConvoy } from "../../core/text/errors.ts";
import { count, someOf } from "../../core/text/wording.ts";
import { unmergedIn } from "../../git/inspection/inspection.ts";
import { Repository } from "../../git/repository.ts";
import { SET_ASIDE_REFS, setAsideFolder } from "../../git/set-aside.ts";
import { Worktree } from "../../git/worktree/worktree.ts";
import { stepIdIn, WORK_BRANCHES, worktreesFolder } from "../../git/worktree-places.ts";
import { inputsFolder } from "../../project/input-files.ts";
import { secretsFolder } from "../../project/secret-variables.ts";
import { activeAttempts } from "../../run/records/active-attempts.ts";
import { allRuns, runFolder, runsFolder, stateOf } from "../../run/records/run-record.ts";
import { expected, namesIn, statIfPresent, withScratch } from "../../system/files.ts";
import type { Lock } from "../../system/lock/lock.ts";
import type { Workspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";

export interface Cleaned {
  dryRun: boolean;
  removed: Item[];
  kept: Item[];
}

interface Item {
  kind: "worktree" | "branch" | "logs" | "secrets" | "set-aside";
  /** A path, or a branch's name. */
  name: string;
  reason: string;
  /** True if `--force` would remove the item. */
  forceable?: boolean;
}

type Judged = Omit<Item, "kind" | "name"> & { goes: boolean; extras?: string[] };

const LOG_DAYS = 14;

export function clean(
  context: Context,
  { dryRun = false, force = false }: { dryRun?: boolean; force?: boolean },
): Promise<Cleaned> {
  const { workspace, env } = context;
  requireNotWorker(context.caller, "remove worktrees");
  return withScratch((scratch) =>
    cleanUp(context, new Repository(workspace, env, dryRun ? scratch : undefined), dryRun, force),
  );
}

async function cleanUp(context: Context, repository: Repository, dryRun: boolean, force: boolean): Promise<Cleaned> {
  const { workspace, env } = context;
  const result: Cleaned = { dryRun, removed: [], kept: [] };
  await cleanSetAside(repository, force, result);
  const branches = await repository.git.lines([
    "for-each-ref",
    "--format=%(refname:lstrip=3)",
    `refs/heads/${WORK_BRANCHES}`,
  ]);
  const folders = namesIn(worktreesFolder(workspace, env)).map((name) => name.replace(/\.json$/, ""));
  const ids = [...folders, ...branches].filter((name) => isWellFormedId(name) && !name.includes(".json."));
  for (const id of new Set(ids)) {
    const visit = async (lock?: Lock): Promise<unknown> => {
      const worktree = new Worktree(repository, id);
      const { path, branch } = worktree.place;
      const item = statIfPresent(path)
        ? ({ kind: "worktree", name: path } as const)
        : ({ kind: "branch", name: branch } as const);
      const molecule = await convoyOf(context, stepIdIn(id));
      const { goes, extras = [], ...why } = await judge(context, worktree, molecule);
      if (!goes && !(force && why.forceable)) return result.kept.push({ ...item, ...why });
      if (lock) {
        const step = molecule?.index.get(stepIdIn(id));
        const failure =
          molecule && step && (await tearDown(new StepWorkspace(context, molecule, step, {}, id)).catch(expected));
        if (failure && !force) return result.kept.push({ ...item, reason: failure.message, forceable: true });
        if (failure) context.warn(failure.message);
        keepExtras(worktree, force ? [] : extras, context.warn);
        await worktree.remove(lock);
      }
      return result.removed.push({ ...item, reason: why.reason });
    };
    // A claim needs this lock to open a worktree, so no claim can come between the decision and the removal.
    await (dryRun ? visit() : repository.exclusively(visit));
  }
  const open = new Set((await context.store.reading((reader) => reader.roots("unfinished"))).map(({ id }) => id));
  cleanLogs(workspace, open, result);
  for (const mol of namesIn(secretsFolder(workspace)).filter((name) => isWellFormedId(name) && !open.has(name))) {
    const name = join(secretsFolder(workspace), mol);
    if (!dryRun) rmSync(name);
    result.removed.push({ kind: "secrets", name, reason: `${mol} is finished` });
  }
  for (const folder of dryRun
    ? []
    : [baseChecksFolder(workspace), inputsFolder(workspace), sessionsFolder(workspace, context.env)])
    for (const mol of namesIn(folder)) if (!open.has(mol)) rmSync(join(folder, mol), { recursive: true });
  return result;
}

async function cleanSetAside({ git, top }: Repository, force: boolean, result: Cleaned): Promise<void> {
  const refs = await git.lines(["for-each-ref", "--format=%(refname) %(subject)", SET_ASIDE_REFS]);
  const items = [
    ...refs.map((line) => ({ name: line.split(" ", 1).join(), reason: line.slice(line.indexOf(" ") + 1) })),
    ...namesIn(setAsideFolder(top))
      .map((name) => join(setAsideFolder(top), name))
      .map((name) => ({ name, reason: `it holds ${someOf(namesIn(name), 3)}` })),
  ];
  for (const item of items) {
    if (force && !result.dryRun && item.name.startsWith(SET_ASIDE_REFS)) await git.run(["update-ref", "-d", item.name]);
    else if (force && !result.dryRun) rmSync(item.name, { recursive: true, force: true });
    if (force) result.removed.push({ kind: "set-aside", ...item });
    else result.kept.push({ kind: "set-aside", ...item, forceable: true });
  }
}

async function convoyOf(context: Context, step: string): Promise<Molecule | undefined> {
  try {
    const { molecule } = await look({ ...context, warn: () => {} }, { step });
    return molecule.index.has(step) ? molecule : undefined;
  } catch (error) {
    if (isOfOneConvoy(error) || (error instanceof ConvoyError && error.code === "ambiguous")) return undefined;
    throw error;
  }
}

async function judge(context: Context, worktree: Worktree, molecule: Molecule | undefined): Promise<Judged> {
  const { repository, name } = worktree;
  const keep = (reason: string, forceable = true): Judged => ({ goes: false, reason, forceable });
  const { path, branch: own } = worktree.place;
  const step = molecule?.index.get(stepIdIn(name));
  if (step?.claim) return keep(`${step.claim.holder} is working in it`, false);
  if (`${context.cwd}${sep}`.startsWith(`${path}${sep}`)) return keep("you are in it", false);
  const elsewhere = !statIfPresent(path) && (await repository.checkedOutAt(own));
  if (elsewhere && statIfPresent(elsewhere)) return keep(`it is checked out in ${elsewhere}`, false);
  const branch = molecule && branchOf(molecule);
  if (!branch) return keep("its step is not in this workspace's store, so nothing tells whether it was merged");
  if (step?.bead.marks.offer?.stamp) return keep("its result has yet to be checked and merged");

  if (step && isLand(step) && !isFinished(step)) return keep("its landing has not ended");
  try {
    // A convoy's branch is often deleted once it is merged.
    const target = (await repository.tip(branch))
      ? branch
      : await repository.git.ask(["symbolic-ref", "--short", "HEAD"]);
    if (!target) return keep(`${branch} is gone`);
    if (worktree.exists) {
      const { why, extras } = await unmergedIn(worktree, target, context.env);
      return why ? keep(why) : { goes: true, extras, reason: `all of it is on ${target}` };
    }
    if (statIfPresent(path) && !worktree.notes.isNew) return keep("it is no longer a git worktree");
    const tip = await repository.tip(own);
    return !tip || (await repository.git.contains(target, tip))
      ? { goes: true, reason: `all of it is on ${target}` }
      : keep(`it has commits that are not on ${target}`);
  } catch (thrown) {
    return keep(expected(thrown).message);
  }
}

function cleanLogs(workspace: Workspace, open: Set<string>, result: Cleaned): void {
  const unstored = new Set(activeAttempts(workspace, "").map(({ run }) => run));
  let recent = 0;
  for (const run of allRuns(workspace)) {
    const item = { kind: "logs", name: runFolder(workspace, run.id) } as const;
    const unfinished = run.molecules.find(({ mol }) => open.has(mol));
    const isOver = ["ended", "died"].includes(stateOf(workspace, run));
    if (!isOver || Date.now() - Date.parse(run.endedAt ?? run.startedAt) < LOG_DAYS * 86_400_000) recent++;
    else if (unfinished) result.kept.push({ ...item, reason: `${unfinished.mol} is still open` });
    else if (unstored.has(run.id))
      result.kept.push({ ...item, reason: "a worker's outcome is not stored yet, which convoy stop does" });
    else {
      if (!result.dryRun) rmSync(item.name, { recursive: true, force: true });
      result.removed.push({ ...item, reason: `it ended over ${LOG_DAYS} days ago` });
    }
  }
  if (recent > 0)
    result.kept.push({
      kind: "logs",
      name: runsFolder(workspace),
      reason: `${count(recent, "run")} from the last ${LOG_DAYS} days`,
    });
}
