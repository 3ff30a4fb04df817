import { headlineOf, pullRequestBody, withOwnPart } from "../../core/landing/description.ts";
import { dropPullRequest, notePush } from "../../core/landing/pull-request.ts";
import { type Molecule, roundAt } from "../../core/model/molecule.ts";
import type { CheckResult } from "../../core/model/records.ts";
import type { Write } from "../../core/model/write.ts";
import { remoteOf, type Verification } from "../../core/policy/checks.ts";
import { baseNames } from "../../core/policy/tip.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { headWithin } from "../../core/text/limits.ts";
import { asQuote } from "../../core/text/markdown.ts";
import { shellWord, shortCommit } from "../../core/text/wording.ts";
import { githubOfCheckout } from "../../forge/github.ts";
import type { Forge } from "../../forge/port.ts";
import { holdsAll } from "../../git/landing/merged.ts";
import { type Remotes, remotesFor } from "../../git/landing/remotes.ts";
import { RemoteBranch } from "../../git/remote.ts";
import { headRef } from "../../git/repository.ts";
import type { Work } from "../../git/worktree/files.ts";
import { expected } from "../../system/files.ts";
import type { Lock } from "../../system/lock/lock.ts";
import type { Candidate } from "../stages/attempt.ts";
import { asPlainText } from "../stages/commit-message.ts";
import { type Staged, targetOf } from "../workspace/staging.ts";
import { commitOfLanding, settleAt } from "./commits.ts";
import { keptMoving, MOST_MOVES, requireOnlyOwnWork, whileOurs } from "./guards.ts";
import { judgeLanding } from "./judge.ts";

const REPLY_BYTES = 3000;

interface Destination {
  forge: Forge;
  remotes: Remotes;
  into: string;
  remote: RemoteBranch;
}

/** Pushes the branch once it has passed, and opens or updates its pull request. Each part can be repeated. */
export async function pushPullRequest(candidate: Candidate): Promise<Verification> {
  const { attempt, branch } = candidate;
  const { context, molecule, place, watch } = attempt;
  const { repository } = place;
  const { into } = await targetOf(place);
  const forge = await githubOfCheckout({ cwd: context.workspace.checkout, env: context.env });
  const remotes = await remotesFor(repository, forge.repository, into, remoteOf(molecule));
  const to = { forge, remotes, into, remote: new RemoteBranch(repository, remotes.push, branch) };
  return repository.merging(branch, (lock) => push(candidate, to, lock), watch.signal);
}

async function push(candidate: Candidate, to: Destination, lock: Lock): Promise<Verification> {
  const { attempt, branch, worktree } = candidate;
  const { molecule, step, place } = attempt;
  const { repository } = place;
  let passed: CheckResult[] | undefined;
  for (let moves = 0; moves < MOST_MOVES; moves++) {
    const tip = await followRemote(candidate, to);
    const hasWork = (await worktree.work(branch)).changes.length > 0;
    const { id } = molecule.root.marks.pullRequest ?? {};
    const [known] = id ? await to.forge.look([id]) : [];
    if (known?.state === "closed") {
      const reason = `${known.url} was closed without a merge. To open another: ${command("land", molecule.id, "--pr")}`;
      return { is: "red", checks: [], reason, hopeless: true };
    }
    if (known?.state === "merged" && !hasWork && (await repository.git.contains(known.head, tip)))
      return { is: "passed", checks: [], summary: `${known.url} has all of its work already.` };
    const base = await baseOnRemote(candidate, to, tip);
    if (await holdsAll(repository, base, tip)) return hasArrived(candidate, to);
    const judged = await judgeLanding(candidate, {
      tip,
      base: roundAt(molecule, step)?.withBase ? base : undefined,
      into: to.into,
      passed,
    });
    if (judged.is !== "fit") return judged;

    const { checks, work, staged } = judged;
    passed = checks;
    const isAsPushed =
      molecule.root.marks.pullRequest?.head === tip && work.changes.length === 0 && !worktree.notes.conflict;
    if (known && isAsPushed && roundAt(molecule, step)?.isTrial) {
      await settleAt(candidate, staged.commit);
      return notePassed(candidate, { id: known.id, url: known.url, head: tip, checkedWith: base }, checks);
    }
    const commit = await commitOnBranch(candidate, work, staged, to.into);
    if (!(await whileOurs(candidate, async () => true))) return { is: "interrupted", checks };
    if (
      !(await to.remote
        .push(commit, lock)
        .catch((thrown: unknown) => Promise.reject(refusedPush(candidate, to, thrown))))
    )
      continue;
    await followRemote(candidate, to);
    await settleAt(candidate, commit);
    return publish(candidate, to, commit, checks);
  }
  return keptMoving(`${branch} on ${to.remotes.push}`);
}

/** Takes in what others have pushed to the branch, and returns its tip. */
async function followRemote(
  { attempt: { place, molecule }, branch }: Candidate,
  { remote }: Destination,
): Promise<string> {
  const theirs = await remote.fetch();
  if (theirs) await place.repository.exclusively((lock) => remote.follow(theirs, baseNames(molecule), lock));
  await place.ensureBranch(branch);
  return place.repository.git.run(["rev-parse", headRef(branch)]);
}

/**
 * The base's tip on the remote. Throws if pushing the branch would publish commits of the base that the user has not
 * pushed.
 */
async function baseOnRemote(candidate: Candidate, { remotes, into }: Destination, tip: string): Promise<string> {
  const { repository } = candidate.attempt.place;
  const theirs = await new RemoteBranch(repository, remotes.base, into).fetch();
  const fork = await repository.git.ask(["merge-base", headRef(into), tip]);
  if (theirs && (!fork || (await repository.git.contains(theirs, fork)))) {
    await requireOnlyOwnWork(candidate, { from: theirs, to: tip }, into);
    return theirs;
  }
  const message = `${candidate.branch} holds commits of ${into} that ${remotes.base} lacks, so nothing was pushed.`;
  throw new ConvoyError("wrong_state", message, `git push ${shellWord(remotes.base)} ${shellWord(into)}`);
}

async function commitOnBranch(
  candidate: Candidate,
  work: Work,
  { commit, tip, base }: Staged,
  into: string,
): Promise<string> {
  const { attempt, branch } = candidate;
  const isMerge = commit !== tip && base;
  if (!isMerge && work.changes.length === 0) return tip;
  const checkout = await attempt.place.repository.checkedOutAt(branch);
  if (checkout)
    throw new ConvoyError(
      "held",
      `${branch} is checked out in ${checkout}, and a commit would change that checkout under you.`,
      `git -C ${shellWord(checkout)} switch --detach`,
    );
  return isMerge
    ? commitOfLanding(candidate, work.tree, [tip, base], `Merge ${into} into ${branch}`)
    : commitOfLanding(candidate, work.tree, [tip], "Mend what the pull request found");
}

function refusedPush({ branch, attempt }: Candidate, { remotes }: Destination, thrown: unknown): ConvoyError {
  const message = `${remotes.push} did not take ${branch}, and the work is kept here. ${expected(thrown).message}`;
  return new ConvoyError(
    "git_failed",
    message,
    advice`To merge it here instead, ${command("land", attempt.molecule.id)}. Or mend what it names`,
  );
}

/** The base has the work by some other way, so there is no pull request to wait for. */
async function hasArrived(candidate: Candidate, { into, remotes }: Destination): Promise<Verification> {
  const isOurs = await writeIfOurs(candidate, dropPullRequest);
  return isOurs
    ? { is: "passed", checks: [], summary: `${into} on ${remotes.base} has all of its work already.` }
    : { is: "interrupted", checks: [] };
}

async function publish(
  candidate: Candidate,
  { forge, remotes, into }: Destination,
  head: string,
  checks: CheckResult[],
): Promise<Verification> {
  const { attempt, branch, result } = candidate;
  const { context, molecule, step } = attempt;
  const { id, url } = await forge.propose({
    head: `${remotes.owner}:${branch}`,
    base: into,
    title: context.mask(asPlainText(headlineOf(molecule))),
    body: (present) => withOwnPart(present, pullRequestBody(molecule, checks, context.mask)),
    draft: molecule.root.frozen.landing?.draft === true,
  });
  const round = roundAt(molecule, step);
  const isNew = head !== molecule.root.marks.pullRequest?.head;
  const reply = `${isNew ? `An agent has worked on this in ${head}.` : "An agent has read this, and changed nothing."} It says:\n\n${asQuote(headWithin(result, REPLY_BYTES))}`;
  for (const thread of round?.threads ?? []) await forge.reply(thread, round?.id ?? "", reply);
  return notePassed(candidate, { id, url, head }, checks);
}

async function notePassed(
  candidate: Candidate,
  pushed: Parameters<typeof notePush>[1],
  checks: CheckResult[],
): Promise<Verification> {
  const isOurs = await writeIfOurs(candidate, (current) => notePush(current, pushed));
  return isOurs
    ? { is: "passed", checks, summary: `Pushed ${shortCommit(pushed.head)} to ${pushed.url}` }
    : { is: "interrupted", checks };
}

const writeIfOurs = (candidate: Candidate, decide: (current: Molecule) => Write[]) =>
  whileOurs(candidate, (transaction) => transaction.apply((current) => ({ writes: decide(current) })));
