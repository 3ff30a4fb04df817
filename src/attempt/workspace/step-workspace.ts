import { whenLost } from "../../core/answers/conditions.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { isLand, type Step } from "../../core/model/step.ts";
import { gatesReliedOnBy, hasUnapprovedCommit } from "../../core/policy/approvals.ts";
import { branchOf, checksOf, pendingOffer, remoteOf } from "../../core/policy/checks.ts";
import { baseNames, commitsToRestore, lostSteps } from "../../core/policy/tip.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { gitFactsIn } from "../../git/facts.ts";
import { changedPaths } from "../../git/inspection/inspection.ts";
import { RemoteBranch } from "../../git/remote.ts";
import { headRef, type MergedWork, Repository } from "../../git/repository.ts";
import { gatherLeftovers } from "../../git/shared/leftovers.ts";
import { watched } from "../../git/shared/watch.ts";
import { Extras } from "../../git/worktree/extras.ts";
import type { Work } from "../../git/worktree/files.ts";
import { noteMessages } from "../../git/worktree/messages.ts";
import { reattach } from "../../git/worktree/reattach.ts";
import { Worktree } from "../../git/worktree/worktree.ts";
import { worktreeName } from "../../git/worktree-places.ts";
import { withScratch } from "../../system/files.ts";
import type { Lock } from "../../system/lock/lock.ts";
import type { Workspace } from "../../system/workspace.ts";
import { runChecksInTurn } from "./check-turns.ts";
import type { CheckRun } from "./checks.ts";
import { stepEnvironment, type Watch } from "./command.ts";
import { bringInNeeds } from "./needed-work.ts";
import { BrokenManifest, isUnprepared, MANIFEST, prepare } from "./preparation.ts";
import { stage, targetOf } from "./staging.ts";

/** Where one step's work is done, and the commands that are run there for it. */
export class StepWorkspace {
  readonly repository: Repository;
  /** `branch` and `worktree` are absent without isolation. */
  readonly branch: string | undefined;
  readonly worktree: Worktree | undefined;
  readonly remote: RemoteBranch | undefined;

  constructor(
    readonly where: { workspace: Workspace; env: NodeJS.ProcessEnv; warn(message: string): void },
    readonly molecule: Molecule,
    readonly step: Step,
    readonly watch: Watch = {},
    name = worktreeName(step),
  ) {
    this.repository = new Repository(where.workspace, where.env);
    this.branch = branchOf(molecule) ?? undefined;
    this.worktree = this.branch ? new Worktree(this.repository, name) : undefined;
    const remote = remoteOf(molecule);
    this.remote = this.branch && remote ? new RemoteBranch(this.repository, remote, this.branch) : undefined;
  }

  get cwd(): string {
    return this.worktree?.place.cwd ?? this.where.workspace.checkout;
  }

  /**
   * Prepares the worktree of a step that was just claimed, with all that has landed and the step's own earlier work.
   * Unless `isAttended`, nobody enters the worktree before this returns, so a half-made one can be thrown away.
   */
  async open(isAttended: boolean): Promise<void> {
    const { worktree, branch, repository } = this;
    if (!worktree || !branch) return;
    await this.resume(worktree);
    if (worktree.exists && worktree.notes.settingUp?.isFirst) await this.#discardHalfMade(worktree, branch);
    const isNew = !worktree.exists;
    await bringInNeeds(this, branch);
    const remoteTip = await this.remote?.fetch();
    const inherited = isNew ? await this.#workOfOusted(branch) : undefined;
    const isFresh = isNew && !inherited && !(await repository.tip(worktree.place.branch));
    const tip = await repository.exclusively(async (lock) => {
      const found = await this.#ensureBranch(branch, remoteTip, lock);
      this.requireIntact();
      if (isNew) await worktree.create(found, lock);
      return found;
    });
    worktree.note({ upstream: [headRef(branch), ...baseNames(this.molecule)], ...(isFresh && { base: tip }) });
    if (isLand(this.step) && !worktree.notes.staged) {
      const isMerge = this.molecule.root.frozen.settings?.land === "merge";
      await stage(this, worktree, { tip, base: isMerge ? (await targetOf(this)).base : undefined });
    } else if (inherited) await this.rebase(inherited, await this.merged(inherited, tip), tip);
    if (isAttended) worktree.note({ isNew: false });
    const isEmpty = isFresh && !worktree.notes.staged;
    const work = isEmpty ? { base: tip, tree: tip, changes: [] } : await this.#catchUp(worktree, branch, tip);
    // A manifest that this step has broken or has in conflict is for its agent to mend, so its agent must start.
    if (isUnprepared(this, worktree))
      await prepare(this, worktree, work, isFresh).catch((error: unknown) =>
        error instanceof BrokenManifest ? undefined : Promise.reject(error),
      );
    worktree.note({ isNew: false });
    this.#worktreeOfOusted()?.note({ isReplaced: true });
  }

  /** Finishes whatever a crash, a move of the repository or an agent left half done in the worktree. */
  async resume(worktree: Worktree): Promise<void> {
    const { warn } = this.where;
    await reattach(worktree);
    if (!worktree.exists) return;
    await worktree.clearLocks();
    await worktree.files.endSparseCheckout();
    const folder = new Extras(worktree).recover();
    if (folder)
      warn(
        `Some ignored files of ${this.step.key} were out of the way for checks that never ended. They are in ${folder}.`,
      );
    const { move } = worktree.notes;
    if (!move) return;
    const since = await worktree.files.against(move.tree);
    const ref =
      since.changes.length > 0 && (await worktree.setAside(since.tree, `The files of ${this.step.key} after a crash`));
    if (ref)
      warn(
        `After a crash, these were put back in the worktree of ${this.step.key}: ${changedPaths(since)}. They are kept at ${ref}.`,
      );
    await worktree.moveTo(move.tree, move.commit);
  }

  /** For a worktree whose first `setup` was cut short, so that no claim ever answered with it. */
  async #discardHalfMade(worktree: Worktree, branch: string): Promise<void> {
    const work = await worktree.work(branch);
    const ref =
      work.changes.length > 0 && (await worktree.setAside(work.tree, `What the setup of ${this.step.key} left`));
    if (ref)
      this.where.warn(
        `The last setup of ${this.step.key} was cut short. What it left is at ${ref}: ${changedPaths(work)}.`,
      );
    worktree.note({ isNew: true });
  }

  /** Brings earlier work of the step up to the branch's tip. */
  async #catchUp(worktree: Worktree, branch: string, tip: string): Promise<Work> {
    const work = await worktree.work(branch);
    if (worktree.notes.staged) return work;
    if (work.base === tip) {
      worktree.note({ base: tip });
      return work;
    }
    await gatherLeftovers(worktree);
    await noteMessages(worktree);
    await this.rebase(work, await this.merged(work, tip), tip);
    return worktree.work(branch);
  }

  /** The files of the last holder who was put out, as they are now. What that holder writes later never lands. */
  async #workOfOusted(branch: string): Promise<Work | undefined> {
    // After a rework the step has no `left`, and that work is on the branch or was dropped.
    const earlier = this.step.bead.marks.left && this.#worktreeOfOusted();
    return earlier && (await this.repository.tip(branch)) ? earlier.work(branch) : undefined;
  }

  #worktreeOfOusted(): Worktree | undefined {
    const { worktreesLeft = 0 } = this.step.bead.marks;
    if (worktreesLeft === 0) return undefined;
    const earlier = new Worktree(this.repository, worktreeName(this.step, worktreesLeft - 1));
    return earlier.exists && !earlier.notes.isReplaced ? earlier : undefined;
  }

  /** The branch may have moved since the claim, here or on its remote. */
  requireIntact(): void {
    const { molecule, step, where } = this;
    const git = gitFactsIn(where.workspace, where.env);
    const lost = whenLost(molecule, lostSteps(molecule, git));
    if (lost) throw new ConvoyError("git_failed", `${step.key} cannot start, since ${lost.detail}.`, lost.hint);
    const gate = gatesReliedOnBy(molecule, [step]).find((each) => hasUnapprovedCommit(molecule, each, git));
    if (gate)
      throw new ConvoyError(
        "outdated",
        `${this.branch} has changed since ${gate.key} was approved.`,
        command("gates", molecule.id),
      );
  }

  /** The result of an earlier holder, on any host, who pushed the step's work and could not close it. */
  async pushedResult(): Promise<string | undefined> {
    const { commit, result } = pendingOffer(this.molecule, this.step) ?? {};
    return commit && this.branch && (await this.repository.git.contains(headRef(this.branch), commit))
      ? result
      : undefined;
  }

  /** The remote is asked outside the repository's lock, so that a slow one holds up no other convoy. */
  async ensureBranch(branch: string): Promise<void> {
    const remoteTip = await this.remote?.fetch();
    await this.repository.exclusively((lock) => this.#ensureBranch(branch, remoteTip, lock));
  }

  async #ensureBranch(branch: string, remoteTip: string | undefined, lock: Lock): Promise<string> {
    const base = baseNames(this.molecule);
    if (remoteTip) await this.remote?.follow(remoteTip, base, lock);
    const tip = await this.repository.tip(branch);
    return (
      tip ??
      this.repository.makeBranch(
        branch,
        base,
        commitsToRestore(this.molecule, gitFactsIn(this.where.workspace, this.where.env)),
        lock,
      )
    );
  }

  merged(work: Work, onto: string): Promise<MergedWork> {
    return this.repository.mergeOnto(onto, work, `The work of ${this.step.key}`);
  }

  async rebase({ base }: Work, { tree, conflicts, own }: MergedWork, onto: string): Promise<void> {
    const { worktree } = this;
    if (!worktree) return;
    const { conflict, needsSetup } = worktree.notes;
    const isStale = (await worktree.files.changesBetween(base, onto)).some(({ path }) => MANIFEST.test(path));
    worktree.note({
      conflict:
        conflicts.length > 0
          ? { paths: [...new Set([...(conflict?.paths ?? []), ...conflicts])], own, isTold: false }
          : conflict,
      needsSetup: needsSetup || isStale,
      base: onto,
      move: { tree, commit: onto },
    });
    await worktree.moveTo(tree, onto);
  }

  /** Runs the step's checks. `between` is called before each but the first. */
  check(between?: () => Promise<void>): Promise<CheckRun[]> {
    const options = { ...this.watch, cwd: this.cwd, workspace: this.where.workspace, between };
    return this.withEnvironment((env) => runChecksInTurn(checksOf(this.molecule, this.step), { ...options, env }));
  }

  withEnvironment<T>(use: (env: NodeJS.ProcessEnv) => Promise<T>): Promise<T> {
    const { where, molecule, step, worktree } = this;
    const run = () => withScratch((scratch) => use(stepEnvironment(where, molecule, step, scratch, worktree?.name)));
    return this.watching(() => worktree?.notingSubmodules(run) ?? run());
  }

  /** Whatever runs in a worktree does so inside this. */
  watching<T>(run: () => Promise<T>): Promise<T> {
    const { worktree, branch, where } = this;
    return worktree && branch ? watched(worktree, branch, where.warn, run) : run();
  }
}
