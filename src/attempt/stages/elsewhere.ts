import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { logPath } from "../../agents/session/output-log.ts";
import { isConvoysOwn } from "../../core/model/step.ts";
import { isReadonly } from "../../core/model/step-settings.ts";
import { shortCommit, someOf } from "../../core/text/wording.ts";
import { Git, uncommittedFiles, uncommittedStamps } from "../../git/git.ts";
import { ignoredWork, looksWritten, named } from "../../git/inspection/inspection.ts";
import { changesIn } from "../../git/shared/leftovers.ts";
import { absentFrom } from "../../git/worktree/base.ts";
import type { Work } from "../../git/worktree/files.ts";
import { changedAt, isUnder, readIfPresent } from "../../system/files.ts";
import { commonGitFolder, mainTopOf } from "../../system/workspace.ts";
import type { StepWorkspace } from "../workspace/step-workspace.ts";
import type { Attempt, Candidate } from "./attempt.ts";

// Work that an agent put where no commit of its worktree would have it. It is kept and named, and the step goes back.

const writesAsAgent = ({ step }: Pick<Attempt, "step">): boolean =>
  step.kind === "agent" && !isReadonly(step) && !isConvoysOwn(step);

/** Notes the user's checkout as it is, before an agent begins. */
export async function noteCheckout(place: StepWorkspace): Promise<void> {
  const { worktree, repository } = place;
  if (!worktree || !writesAsAgent(place)) return;
  const top = mainTopOf(repository.workspace);
  const [head, stamps] = await Promise.all([
    repository.git.in(top).commitOf("HEAD"),
    uncommittedStamps(top, repository.env),
  ]);
  worktree.note({ checkout: { head, stamps } });
}

export async function workElsewhere(candidate: Candidate, work: Work): Promise<string | undefined> {
  const found = [
    await inUsersCheckout(candidate, work),
    await inGit(candidate, work),
    await inOtherCheckouts(candidate, work),
  ];
  return found.filter(Boolean).join("\n") || undefined;
}

/**
 * Nothing tells who wrote a file, and the user may be at work there too. So a change is the agent's only if the agent
 * names it, or has changed nothing of its own.
 */
async function inUsersCheckout({ attempt, worktree, result }: Candidate, work: Work): Promise<string | undefined> {
  const { checkout: before, strayed = [] } = worktree.notes;
  if (!before) return undefined;
  await noteCheckout(attempt.place);
  const { head, stamps } = worktree.notes.checkout ?? before;
  const [known, own] = [new Map(before.stamps), new Set(work.changes.map(({ path }) => path))];
  const committed =
    before.head && head && head !== before.head ? await worktree.files.changesBetween(before.head, head) : [];
  const written = stamps.flatMap(([path, stamp]) =>
    known.get(path) !== stamp || (own.size === 0 && strayed.includes(path)) ? path : [],
  );
  const changed = [
    ...new Set([...written, ...committed.map(({ path }) => path).filter((path) => !known.has(path))]),
  ].filter((path) => !own.has(path) && !path.includes(".convoy/"));
  if (changed.length === 0) return undefined;

  const { doer, supervision, context } = attempt;
  const top = mainTopOf(context.workspace);
  const log = (supervision && readIfPresent(logPath(supervision.folder))) ?? "";
  const words = new Set(result.split(/[\s`'"(),:;]+/).map((word) => word.replace(/\.$/, "")));
  const isNamed = (path: string): boolean =>
    words.has(path) || words.has(join(top, path)) || log.includes(join(top, path));
  const admitted = changed.slice(0, 1000).filter(isNamed);
  // The log of an agent that convoy knows has each of its commands.
  const isInnocent =
    doer.is === "agent" && supervision?.speaker.kind && !log.includes(top) && !log.includes("CONVOY_WORKSPACE");
  const blamed = isInnocent ? [] : own.size === 0 && written.length > 0 ? changed : admitted;
  worktree.note({ strayed: admitted });
  if (blamed.length > 0)
    return `It wrote to the user's own checkout, ${top}, from which nothing lands: ${named(blamed)}. Those are left as they are. Make the change in ${worktree.place.cwd}, and take your own edits out of the checkout. If they are not yours, leave them, and report again.`;
  if (!isInnocent && supervision && written.length > 0)
    context.warn(
      `These changed in your checkout while an agent worked, and are no part of its step: ${named(changed)}.`,
    );
  return undefined;
}

async function inGit({ worktree, attempt }: Candidate, { tree }: Work): Promise<string | undefined> {
  const { leftovers = [] } = worktree.notes;
  const found: string[] = [];
  for (const { what, ref, base } of leftovers) {
    if (!(await worktree.git.commitOf(ref))) continue;
    const touched = new Set((await worktree.files.changesBetween(base, tree)).map(({ path }) => path));
    const changes = await changesIn(worktree, base, ref);
    const absent = changes.flatMap(({ path }) => (touched.has(path) ? [] : path));
    const back = what === "a stash" ? `git stash apply ${ref}` : `git merge ${ref}`;
    if (absent.length === 0) continue;
    const left = `left work in ${what}, and its files lack that: ${named(absent)}. ${back} brings it back.`;
    if (writesAsAgent(attempt)) found.push(`It ${left} If it is not wanted, report again.`);
    else attempt.context.warn(`A step ${left}`);
  }
  if (leftovers.length > 0) worktree.note({ leftovers: undefined });
  return found.join("\n") || undefined;
}

/** Another worktree of this repository counts always. Any other repository counts if the step has nothing to land. */
async function inOtherCheckouts({ worktree, attempt }: Candidate, work: Work): Promise<string | undefined> {
  const { repository, place, notes } = worktree;
  const { visited = [], createdAt = 0 } = notes;
  const found: string[] = [];
  const [own, main] = [realpathSync(place.path), mainTopOf(repository.workspace)];
  for (const top of writesAsAgent(attempt) ? visited : []) {
    if (!existsSync(join(top, ".git")) || isUnder(own, top) || top === main || existsSync(`${top}.json`)) continue;
    const isRelated = realpathSync(commonGitFolder(top)) === realpathSync(repository.folder);
    if (!isRelated && work.changes.length > 0) continue;
    const git = new Git(top, repository.env);
    const edits = (await uncommittedFiles(top, repository.env)).filter(
      (path) => changedAt(join(top, path)) >= createdAt,
    );
    const [commit] = await git.lines([
      "log",
      "--walk-reflogs",
      "-1",
      "--grep-reflog=^commit",
      `--since=${Math.floor(createdAt / 1000)}`,
      "--format=%H",
      "HEAD",
      "--",
    ]);
    const isApart = commit && (!isRelated || (await absentFrom(worktree, work.tree, `${commit}^`, commit)).length > 0);
    const absent = edits.filter((path) => !work.changes.some((change) => change.path === path));
    if (absent.length > 0 || isApart)
      found.push(`${top} (${named(isApart ? [`the commit ${shortCommit(commit)}`, ...absent] : absent)})`);
  }
  if (visited.length > 0) worktree.note({ visited: undefined });
  if (found.length === 0) return undefined;
  return `It left work in another checkout, from which nothing lands: ${someOf(found, 3)}. That is left as it is. Bring what belongs to the step into ${place.cwd}, and report again.`;
}

/** Source in an ignored path. It is looked for after the checks, which show what is only generated. */
export async function inIgnoredPaths({ worktree, attempt }: Candidate, work: Work): Promise<string | undefined> {
  const written = writesAsAgent(attempt)
    ? (await ignoredWork(worktree, work)).filter((path) => looksWritten(worktree, path, work.changes.length === 0))
    : [];
  if (written.length === 0) return undefined;
  return `It wrote files that git ignores, so they would not land: ${named(written)}. If they are part of the work, git add -f them, or mend .gitignore. If not, delete them.`;
}
