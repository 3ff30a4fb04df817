import type { CheckResult, Landed } from "../core/model/records.ts";
import { isReadonly } from "../core/model/scope.ts";
import { checksOf, type Verification } from "../core/policy/checks.ts";
import { headWithin, LIMITS } from "../core/text/limits.ts";
import { excerpt, shellWord } from "../core/text/wording.ts";
import { conflictBrief, markedIn } from "../git/conflicts.ts";
import { named, outOfScope, secretsIn, strandedIn } from "../git/inspection.ts";
import { headRef } from "../git/repository.ts";
import type { Worktree } from "../git/worktree.ts";
import type { Work } from "../git/worktree-files.ts";
import type { Lock } from "../system/lock/lock.ts";
import { maskFor } from "../system/secrets.ts";
import { judged } from "./checks.ts";
import { type Reviewers, review } from "./review.ts";
import type { StepWorkspace } from "./step-workspace.ts";

export interface LandingRequest {
  result: string;
  /** Nobody edits the files meanwhile, so they may be put back after a crash too. */
  unattended: boolean;
  /** Calls `advance` only if the step can still be closed, and keeps that true until it returns. */
  whileOwned(commit: string, advance: () => Promise<void>): Promise<boolean>;
  reviewers?: Reviewers;
}

const red = (reason: string): Verification => ({ is: "red", checks: [], reason });
const pathsOf = ({ changes }: Work): string => named(changes.map(({ path }) => path));

/** One step's way from its worktree to the branch. */
export class Landing {
  /** It stands however often the checks are run again. */
  #reviewed: CheckResult[] = [];

  constructor(
    private readonly place: StepWorkspace,
    private readonly worktree: Worktree,
    private readonly branch: string,
    private readonly request: LandingRequest,
  ) {}

  get #round(): string {
    return this.place.step.bead.marks.reopened?.id ?? "";
  }

  async verify(): Promise<Verification> {
    const { place, worktree, branch } = this;
    const { repository, watch } = place;
    if (!worktree.exists) {
      await place.open(this.request.unattended);
      return red(`Its worktree was missing, so no work of it was found. Do the step in ${worktree.place.cwd}.`);
    }
    await repository.exclusively((lock) => place.ensureBranch(branch, lock));
    const work = await worktree.work(branch);
    const early = (await this.#landedBefore(work)) ?? (await this.#objection(work));
    if (early) return early;

    await this.#noteMergedIn(work);
    await place.setUp();
    const alone = await this.#check(work.tree);
    if (alone.is !== "passed" || watch.signal?.aborted) return alone;
    const reviewed = await this.#review(work);
    this.#reviewed = reviewed.checks;
    const checks = [...alone.checks, ...reviewed.checks];
    if (reviewed.is !== "passed" || work.changes.length === 0 || watch.signal?.aborted) return { ...reviewed, checks };
    return repository.merging(branch, (lock) => this.#merge(work, checks, lock), watch.signal);
  }

  async #landedBefore({ base, changes }: Work): Promise<Verification | undefined> {
    const { step, repository } = this.place;
    const { proof } = this.worktree.notes;
    if (changes.length > 0) return undefined;
    if (proof?.round !== this.#round) return this.#pushedBefore(base);
    // The final checks vouch for all that is on the branch.
    const holds = step.bead.frozen.final
      ? base === proof.landed.commit
      : await repository.git.contains(base, proof.landed.commit);
    return holds ? { is: "passed", checks: proof.checks, landed: proof.landed } : undefined;
  }

  /** It passed its checks on the host that pushed it. */
  async #pushedBefore(tip: string): Promise<Verification | undefined> {
    const { bead } = this.place.step;
    const { commit } = bead.marks.offer ?? {};
    if (!commit || (bead.frozen.final && commit !== tip) || (await this.place.pushedResult()) === undefined)
      return undefined;
    return { is: "passed", checks: [], landed: await this.#statOf(`${commit}^`, commit) };
  }

  /** Whatever is wrong before any check has run. Some are raised once, and then left to the agent's judgement. */
  async #objection(work: Work): Promise<Verification | undefined> {
    const { place, worktree, branch } = this;
    const { step, where } = place;
    const { checking, conflict, base = work.base } = worktree.notes;
    const undo = `git branch -f ${shellWord(branch)} ${base}`;
    if ((await worktree.git.ask(["symbolic-ref", "--quiet", "HEAD"])) === headRef(branch)) {
      const hint = `git -C ${shellWord(worktree.place.path)} switch -C ${worktree.place.branch}, and to take them off: ${undo}`;
      return {
        is: "held",
        checks: [],
        reason: `Its agent switched to ${branch} itself, so any commits that it made there were never checked.`,
        hint,
      };
    }
    if (await worktree.madeAnyOf(base, work.base)) {
      const reason = `Its agent put commits on ${branch} itself, so they were never checked.`;
      return { is: "held", checks: [], reason, hint: `Take them off, as with ${undo}` };
    }
    if (checking) {
      worktree.note({ checking: undefined });
      const since = await worktree.files.against(checking);
      if (since.changes.length > 0)
        return red(
          `Its checks were cut short, and these have changed since they began: ${pathsOf(since)}. Undo what the checks did there.`,
        );
    }
    if (conflict && (!conflict.isTold || markedIn(worktree).length > 0)) return this.#conflict(work);
    if (conflict && work.changes.length === 0) {
      worktree.note({ conflict: undefined });
      return red(
        `Since its conflict, none of its work is left. If that is not meant, it is in the commit ${conflict.own}.`,
      );
    }
    const fault =
      outOfScope(step, worktree, work) ??
      (await strandedIn(worktree, work, where.env)) ??
      (await secretsIn(worktree, work));
    if (fault && isReadonly(step)) await worktree.moveTo(work.base, work.base);
    return fault ? red(fault) : undefined;
  }

  /** If its one commit hid that the user's branch was merged in, the user would meet the same conflicts again. */
  async #noteMergedIn({ base }: Work): Promise<void> {
    const { place, worktree } = this;
    const { repository, molecule } = place;
    if (!(await worktree.git.ask(["rev-list", "--merges", "--max-count=1", `${base}..HEAD`]))) return;
    const theirs = await repository.baseCommit(molecule.root.frozen.settings?.base);
    const common = theirs && (await worktree.git.ask(["merge-base", "HEAD", theirs]));
    if (common && !(await repository.git.contains(base, common))) worktree.note({ mergedIn: common });
  }

  /** Each check is given the files that would land, even if the one before it rewrote some. What they leave is not work. */
  async #check(tree: string, lead?: string): Promise<Verification> {
    const { place, worktree } = this;
    if (checksOf(place.molecule, place.step).length === 0) return { is: "passed", checks: this.#reviewed };
    this.#guard(tree);
    const runs = await worktree.withByproducts(() => place.check(() => worktree.files.restore(tree)));
    await this.#putBack(tree, "the checks");
    this.#guard(undefined);
    const verification = judged(runs, lead);
    return { ...verification, checks: [...verification.checks, ...this.#reviewed] };
  }

  #review(work: Work): Promise<Verification> {
    const { place, worktree } = this;
    const { result, reviewers } = this.request;
    const putBack = () => this.#putBack(work.tree, "the review");
    const guarded: Reviewers | undefined =
      reviewers &&
      (async (request, seat) => {
        this.#guard(work.tree);
        const answer = await reviewers(request, seat);
        this.#guard(undefined);
        return answer;
      });
    return review({ place, worktree, work, result, putBack }, guarded);
  }

  /** While it is set, what is changed here is not the step's work, also after a crash. */
  #guard(tree: string | undefined): void {
    const { unattended } = this.request;
    this.worktree.note({ move: tree && unattended ? { tree } : undefined, checking: unattended ? undefined : tree });
  }

  async #putBack(tree: string, what: string): Promise<boolean> {
    const after = await this.worktree.files.against(tree);
    if (after.changes.length === 0) return false;
    if (!this.request.unattended)
      this.place.where.warn(
        `These changed while ${what} ran, and were put back: ${pathsOf(after)}. git diff ${tree} ${after.tree} shows how.`,
      );
    await this.worktree.moveTo(tree);
    return true;
  }

  async #merge(work: Work, checks: CheckResult[], lock: Lock): Promise<Verification> {
    const { place, worktree, branch } = this;
    const { repository, watch } = place;
    const since = this.request.unattended ? undefined : await worktree.files.against(work.tree);
    if (since?.changes.length)
      return red(`These changed after its checks, while it waited to merge: ${pathsOf(since)}. Nothing landed.`);
    const tip = await repository.git.run(["rev-parse", "--verify", headRef(branch)]);
    if (tip === work.base) return this.#land(work, checks, lock);

    const merged = await place.merged(work, tip);
    if (merged.conflicts.length > 0 && place.step.bead.marks.conflicted) return this.#giveUp(work, merged.conflicts);
    await place.rebase(work, merged, tip);
    if (merged.conflicts.length > 0) return this.#conflict(work);
    await place.setUp();
    const lead = `It passed alone, and fails together with what has since landed on ${branch}. That is now merged into its worktree.\n`;
    const together = await this.#check(merged.tree, lead);
    if (together.is !== "passed" || watch.signal?.aborted) return together;
    const moved = await worktree.work(branch);
    return moved.changes.length === 0 ? together : this.#merge(moved, together.checks, lock);
  }

  async #conflict(work: Work): Promise<Verification> {
    const { place, worktree, branch } = this;
    const { conflict } = worktree.notes;
    if (place.step.bead.marks.conflicted) return this.#giveUp(work, conflict?.paths ?? []);
    worktree.note({ conflict: conflict && { ...conflict, isTold: true } });
    return { is: "conflict", checks: [], reason: conflictBrief(worktree, branch) };
  }

  async #giveUp(work: Work, paths: string[]): Promise<Verification> {
    const { place, worktree, branch } = this;
    const { branch: kept, path } = worktree.place;
    // Where markers could not show the conflict, the step's own side is only in that earlier commit.
    const parents = [work.base, ...(worktree.notes.conflict ? [worktree.notes.conflict.own] : [])];
    if (!(await secretsIn(worktree, work)))
      await worktree.moveTo(work.tree, await place.repository.commit(work.tree, parents, this.#message()));
    const reason = `Its work conflicts with ${branch} in ${named(paths)}. It has been sent back for that once already. The work is kept on the branch ${kept}, in ${path}.`;
    return { is: "conflict", checks: [], reason };
  }

  async #land({ base, tree }: Work, checks: CheckResult[], lock: Lock): Promise<Verification> {
    const { place, worktree, branch } = this;
    const { repository, step } = place;
    const checkout = await repository.exclusively(() => repository.checkedOutAt(branch));
    if (checkout) {
      const reason = `${branch} is checked out in ${checkout}, and a merge would change that checkout under you.`;
      return { is: "held", checks, reason, hint: `git -C ${shellWord(checkout)} switch --detach` };
    }
    const { mergedIn } = worktree.notes;
    const parents = mergedIn && !(await repository.git.contains(base, mergedIn)) ? [base, mergedIn] : [base];
    const landed = await this.#statOf(base, await repository.commit(tree, parents, this.#message()));
    // In this order, a crash leaves either work that is still to land, or a proof that it has.
    worktree.note({ proof: { round: this.#round, checks, landed }, conflict: undefined });
    await worktree.moveTo(tree, landed.commit);
    const { remote } = place;
    let isOnBranch = true;
    const isOwned = await this.request.whileOwned(landed.commit, async () => {
      if (remote) isOnBranch = await remote.push(landed.commit, lock);
      else
        await repository.git.run(["update-ref", "-m", `convoy: ${step.id}`, headRef(branch), landed.commit, base], {
          lock,
        });
    });
    if (!isOwned) return { is: "interrupted", checks };
    if (remote) await repository.exclusively((gitLock) => place.ensureBranch(branch, gitLock));
    if (isOnBranch) return { is: "passed", checks, landed };
    return this.#merge(await worktree.work(branch), checks, lock);
  }

  #message(): string {
    const { step, where } = this.place;
    return maskFor(where.env)(
      `${step.key}: ${excerpt(step.title, 100)}\n\n${this.request.result.trim()}\n\nConvoy-Step: ${step.id}`,
    );
  }

  async #statOf(base: string, commit: string): Promise<Landed> {
    const files = await this.worktree.files.lineCounts(base, commit);
    const sum = (key: "added" | "removed"): number => files.reduce((total, file) => total + file[key], 0);
    const paths = files.slice(0, LIMITS.pathsNamed).map(({ path }) => headWithin(path, 100));
    return { commit, files: files.length, insertions: sum("added"), deletions: sum("removed"), paths };
  }
}
