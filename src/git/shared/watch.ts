import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { processSchema } from "../../core/model/records.ts";
import { isoTime } from "../../core/text/duration.ts";
import { someOf } from "../../core/text/wording.ts";
import { namesIn, readJson, replaceFile } from "../../system/files.ts";
import { Lock } from "../../system/lock/lock.ts";
import { currentFacts, processRef } from "../../system/processes/liveness.ts";
import { setAsideCommit } from "../set-aside.ts";
import { reattach } from "../worktree/reattach.ts";
import { Worktree } from "../worktree/worktree.ts";
import { branchesWrittenBy, readRefs, restoreBranches, restoreTags } from "./branches.ts";
import { readConfig, restoreConfig } from "./config.ts";
import { readHooks, restoreHooks } from "./hooks.ts";
import { gatherLeftovers, noteLeftover } from "./leftovers.ts";
import { isOfStep, readStashes, restoreStashes } from "./stash.ts";
import { readTrace, type Trace, tracePath, watchFolder } from "./trace.ts";

// Worktrees share the user's config, hooks, stash and branches. What runs in one must leave those as they were.

const snapshotSchema = z.object({
  process: processSchema(),
  at: z.string(),
  /** The convoy's own branch, which has its own guard. */
  branch: z.string(),
  config: z.record(z.string(), z.array(z.string())),
  hooks: z.record(z.string(), z.object({ mode: z.number(), content: z.string() })),
  branches: z.array(z.tuple([z.string(), z.string()])),
  tags: z.array(z.tuple([z.string(), z.string()])),
  stashes: z.array(z.object({ commit: z.string(), message: z.string() })),
});
type Watched = z.infer<typeof snapshotSchema> & Trace & { name: string };
type Warn = (message: string) => void;

const snapshotPath = (top: string, name: string): string => join(watchFolder(top), `${name}.json`);

/** Runs something in a worktree, and then puts back what it changed for all the others. */
export async function watched<T>(worktree: Worktree, branch: string, warn: Warn, run: () => Promise<T>): Promise<T> {
  const { repository } = worktree;
  const inTurn = (use: () => Promise<unknown>) => Lock.holding(repository.lockFolder("watch"), 600_000, use);
  await inTurn(async () => takeSnapshot(worktree, branch, await putBack(worktree, warn)));
  try {
    return await run();
  } finally {
    await inTurn(() => putBack(worktree, warn));
  }
}

async function takeSnapshot({ repository, name }: Worktree, branch: string, others: Watched[]): Promise<void> {
  const { git, top } = repository;
  const [config, { branches, tags }, listed] = await Promise.all([readConfig(git), readRefs(git), readStashes(git)]);
  let stashes = listed.filter((stash) => !isOfStep(stash));
  // What a worker that is still at work has done is not the user's.
  for (const other of others) {
    const before = new Map(other.branches);
    for (const each of other.commands.flatMap(branchesWrittenBy)) {
      const commit = before.get(each);
      if (commit) branches.set(each, commit);
      else branches.delete(each);
    }
    if (other.commands.some(({ verb }) => verb === "stash")) stashes = other.stashes;
  }
  const owner = { process: processRef(process.pid), at: isoTime(Date.now()) };
  const snapshot = {
    ...owner,
    branch,
    config,
    hooks: readHooks(repository),
    branches: [...branches],
    tags: [...tags],
    stashes,
  };
  mkdirSync(watchFolder(top), { recursive: true, mode: 0o700 });
  writeFileSync(tracePath(top, name), "");
  replaceFile(snapshotPath(top, name), JSON.stringify(snapshot), { sync: false });
}

/** Ends the watch of this worktree and of any whose convoy was killed. Returns those that go on. */
async function putBack(own: Worktree, warn: Warn): Promise<Watched[]> {
  const { repository } = own;
  const { git, top } = repository;
  const all = namesIn(watchFolder(top)).flatMap((file): Watched[] => {
    const name = file.slice(0, -".json".length);
    const snapshot = file.endsWith(".json") ? readJson(snapshotPath(top, name), snapshotSchema) : undefined;
    return snapshot ? [{ ...snapshot, ...readTrace(top, name), name }] : [];
  });
  const live: Watched[] = [];
  for (const each of all) {
    // Another worker's change is put back at once too, since the next commit would be made under it.
    const keys = await restoreConfig(git, each.config, each.commands);
    if (keys.length > 0) warn(`A step changed your git config, which was put back: ${someOf(keys)}.`);
    const hooks = restoreHooks(repository, each.hooks);
    if (hooks) warn(hooks);
    if (each.name === own.name) await endWatch(own, each, warn);
    else if (currentFacts().isDead(each.process, each.at))
      await endWatch(new Worktree(repository, each.name), each, warn);
    else live.push(each);
  }
  return live;
}

async function endWatch(
  worktree: Worktree,
  { commands, checkouts, stashes, tags, branches, branch, name }: Watched,
  warn: Warn,
): Promise<void> {
  const { git, top } = worktree.repository;
  if (commands.length > 0) await reattach(worktree);
  const written = new Set(commands.flatMap(branchesWrittenBy).filter((each) => each !== branch));
  for (const moved of await restoreBranches(worktree, new Map(branches), written)) {
    const { commit } = moved;
    const isInHead = commit && (await git.contains(worktree.head, commit));
    const keep = (kept: string) =>
      !isInHead ? noteLeftover(worktree, `the branch ${moved.name}`, kept) : setAsideCommit(git, kept);
    const ref = commit && !(moved.isNew && isInHead) ? await keep(commit) : undefined;
    if (ref || !moved.isNew)
      warn(
        `A step ${moved.isNew ? "made the" : commit ? "moved your" : "deleted your"} branch ${moved.name}, which was undone.${ref ? ` Its commits are at ${ref}.` : ""}`,
      );
  }
  for (const tag of await restoreTags(git, tags, commands)) warn(`A step changed your tag ${tag}, which was put back.`);
  if ((await gatherLeftovers(worktree, commands, stashes)) && (await restoreStashes(git, stashes)) > 0)
    warn("A step took from your git stash, which was put back.");
  if (checkouts.length > 0)
    worktree.note({ visited: [...new Set([...(worktree.notes.visited ?? []), ...checkouts])].filter(existsSync) });
  for (const path of [snapshotPath(top, name), tracePath(top, name)]) rmSync(path, { force: true });
}
