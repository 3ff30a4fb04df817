import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Ending } from "../../core/policy/attempts.ts";
import { digest } from "../../core/text/digest.ts";
import { timeoutMsOf } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { named } from "../../git/inspection/inspection.ts";
import { Extras, isCache } from "../../git/worktree/extras.ts";
import type { Change, Work } from "../../git/worktree/files.ts";
import { copyIncluded, INCLUDE_FILE, ignoredIn } from "../../git/worktree/includes.ts";
import { updateSubmodules } from "../../git/worktree/submodules.ts";
import type { Worktree } from "../../git/worktree/worktree.ts";
import { fileStamp } from "../../system/files.ts";
import { Job } from "../../system/processes/job.ts";
import { shellLaunch } from "../../system/processes/shell.ts";
import { runCommand } from "./command.ts";
import type { StepWorkspace } from "./step-workspace.ts";

// What makes a worktree ready for work, beyond its tracked files: includes, submodules and `setup`.

const SCRIPT_TIMEOUT = "30m";
/** When one of these changes, what `setup` installed may be out of date. */
export const MANIFEST =
  /(?:^|\/)(?:package\.json|pyproject\.toml|requirements[\w.-]*\.txt|go\.(?:mod|sum)|Cargo\.toml|Gemfile|[\w.-]*[.-]lock(?:\.\w+|b)?)$/;

/** `setup` failed in a worktree whose step has changed a manifest. Any other failure of it is the environment's. */
export class BrokenManifest extends ConvoyError {}

const manifestsIn = ({ changes }: Work): Change[] => changes.filter(({ path }) => MANIFEST.test(path));
const digestOfManifests = (work: Work): string => digest(manifestsIn(work).map(({ path, newBlob }) => [path, newBlob]));

/** Whether the step has changed a manifest since `setup` last ran. */
export const hasNewManifests = ({ notes }: Worktree, work: Work): boolean =>
  digestOfManifests(work) !== (notes.manifests ?? digest([]));

/** `convoy set` may have given the convoy another `setup` since the worktree was made. */
export function isUnprepared({ molecule }: StepWorkspace, { notes }: Worktree): boolean {
  const { setup } = molecule.root.frozen.settings ?? {};
  return notes.needsSetup === true || (setup !== undefined && notes.setup !== digest(setup));
}

/**
 * Runs `setup` again unless all that it gave is as a clone of this work would get it. `isAltered`: some of that is gone.
 * A `setup` with a `teardown` holds more than files, so it is not repeated just because they may be out of date.
 */
export async function refresh(place: StepWorkspace, worktree: Worktree, work: Work, isAltered: boolean): Promise<void> {
  const { setup, teardown } = place.molecule.root.frozen.settings ?? {};
  const { installed, prepared = [], brought = [] } = worktree.notes;
  const extras = new Extras(worktree);
  const included = new Set(brought);
  const generated = prepared.flatMap(([path]) => (path.endsWith("/") || included.has(path) ? [] : path));
  const mayBeStale = setup && !teardown && generated.length > 0 && installed?.tree !== work.tree;
  const patched = setup && installed ? extras.dropPatchedPackages(installed.at) : undefined;
  if (patched?.kept)
    place.where.warn(
      `Installed packages were changed by hand, so setup made them again. The changed files are in ${patched.kept}.`,
    );
  if (mayBeStale) extras.dropPrepared();
  if (isAltered || isUnprepared(place, worktree) || mayBeStale || patched || hasNewManifests(worktree, work))
    await prepare(place, worktree, work);
}

/** Runs the convoy's `setup` or `teardown` in the worktree. */
export function runScript(place: StepWorkspace, name: "setup" | "teardown", script: string): Promise<Ending> {
  return place.withEnvironment(async (env) => {
    const job = await Job.prepare(shellLaunch(script, env), place.cwd, place.watch.mark);
    return runCommand(job, timeoutMsOf(SCRIPT_TIMEOUT), place.watch, name);
  });
}

/** `work` is what the worktree holds. `isFirst`: nobody has been given the worktree yet. */
export async function prepare(place: StepWorkspace, worktree: Worktree, work: Work, isFirst = false): Promise<void> {
  const { repository, where, molecule } = place;
  const script = molecule.root.frozen.settings?.setup;
  for (const failure of await updateSubmodules(worktree.git, repository.top, where.env, true)) where.warn(failure);
  const extras = new Extras(worktree);
  const mayAddFiles =
    script !== undefined ||
    [repository.top, where.workspace.checkout].some((folder) => existsSync(join(folder, INCLUDE_FILE)));
  if (!mayAddFiles) return worktree.note({ needsSetup: false, prepared: [], manifests: digestOfManifests(work) });

  const before = await extras.all(work.tree);
  const included = await copyIncluded(repository, worktree.place.path);
  worktree.note({ brought: [...new Set([...(worktree.notes.brought ?? []), ...included])] });
  const outcome = script === undefined ? undefined : await runSetup(place, worktree, work, { script, isFirst });
  extras.notePrepared(before, await extras.all(outcome?.work.tree ?? work.tree));
  const ending = outcome?.ending;
  const installed = { at: Date.now(), tree: outcome?.work.tree ?? work.tree };
  worktree.note({
    needsSetup: (ending?.is ?? "done") !== "done",
    manifests: digestOfManifests(outcome?.work ?? work),
    setup: script && digest(script),
    installed,
  });
  if (ending?.is === "stopped") throw new ConvoyError("interrupted", "setup was stopped.", "Repeat the command.");
  if (ending?.is !== "failed") return;
  const hint = advice`Mend the cause, or: ${command("set", molecule.id, "setup=COMMAND")}`;
  const isOwnFault = manifestsIn(work).length > 0 || worktree.notes.conflict?.paths.some((path) => MANIFEST.test(path));
  const reason = [ending.reason, !isOwnFault && (await whatItLacks(worktree))].filter(Boolean).join("\n");
  throw new (isOwnFault ? BrokenManifest : ConvoyError)("command_failed", reason, hint);
}

/** Keeps what `setup` writes out of the step's work. Returns that work as it is afterwards. */
async function runSetup(
  place: StepWorkspace,
  worktree: Worktree,
  work: Work,
  { script, isFirst }: { script: string; isFirst: boolean },
): Promise<{ ending: Ending; work: Work }> {
  const { files, notes } = worktree;
  const stamp = ({ path }: Change): string => fileStamp(join(worktree.place.path, path));
  // Of the files that appeared since a setup that was cut short, those that it writes again are its own.
  const doubtful = notes.settingUp ? await files.changesBetween(notes.settingUp.tree, work.tree) : [];
  const stamps = doubtful.map(stamp);
  worktree.note({ settingUp: { tree: notes.settingUp?.tree ?? work.tree, isFirst } });
  const ending = await runScript(place, "setup", script);

  const rewritten = new Set(doubtful.flatMap((change, index) => (stamp(change) === stamps[index] ? [] : change.path)));
  const own = new Set(work.changes.flatMap(({ path }) => (rewritten.has(path) ? [] : path)));
  const untracked = await files.outside(work.tree);
  const caches = untracked.filter((path) => path.endsWith("/") && isCache(join(worktree.place.path, path)));
  worktree.note({ brought: [...new Set([...(worktree.notes.brought ?? []), ...caches])] });
  const after = await files.against(work.base);
  // A lock file that follows the step's own change of a manifest belongs with that change.
  const follows = ({ path, oldBlob }: Change): unknown =>
    oldBlob && MANIFEST.test(path) && manifestsIn(work).length > 0;
  const made = after.changes.filter((change) => !own.has(change.path) && !follows(change));
  worktree.excludeFromWork(made);
  worktree.note({ settingUp: undefined });
  return { ending, work: made.length > 0 ? await files.against(work.base) : after };
}

/** Names the ignored files that the user's checkout has and the worktree lacks, since one may be why a command fails. */
export async function whatItLacks({ repository, place }: Worktree): Promise<string | undefined> {
  const isNoise = /(?:^|\/)(?:__pycache__\/|\.\w+_cache\/|\.DS_Store$|\.idea\/|\.vscode\/)|\.log$/;
  const lacking = (await ignoredIn(repository.git.in(repository.top))).filter(
    (path) => !isNoise.test(path) && !existsSync(join(place.path, path)),
  );
  if (lacking.length === 0) return undefined;
  return `The user's checkout has ignored files that worktrees lack: ${named(lacking)}. ${INCLUDE_FILE} can list them, or setup can make them.`;
}
