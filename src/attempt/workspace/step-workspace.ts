import type { Molecule } from "../../core/model/molecule.ts";
import type { Step } from "../../core/model/step.ts";
import { gatesReliedOnBy, hasUnapprovedCommit } from "../../core/policy/approvals.ts";
import type { Ending } from "../../core/policy/attempts.ts";
import { branchOf, checksOf, pendingOffer, remoteOf } from "../../core/policy/checks.ts";
import { landedCommits } from "../../core/policy/tip.ts";
import { timeoutMsOf } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { gitFactsIn } from "../../git/facts.ts";
import { RemoteBranch } from "../../git/remote.ts";
import { headRef, Repository } from "../../git/repository.ts";
import { Worktree } from "../../git/worktree.ts";
import type { Work } from "../../git/worktree-files.ts";
import { worktreeName } from "../../git/worktree-places.ts";
import { withScratch } from "../../system/files.ts";
import type { Lock } from "../../system/lock/lock.ts";
import { Job } from "../../system/processes/job.ts";
import { shellLaunch } from "../../system/processes/shell.ts";
import type { Workspace } from "../../system/workspace.ts";
import { type CheckRun, runChecks } from "./checks.ts";
import { runCommand, stepEnvironment, type Watch } from "./command.ts";

/** A step's work merged onto another commit. `own` is a commit of the work before the merge. */
export interface MergedWork {
  tree: string;
  conflicts: string[];
  own: string;
}

const SETUP_TIMEOUT = "30m";
/** When a merge changes one of these, what `setup` installed may be out of date. */
const MANIFEST =
  /(?:^|\/)(?:package\.json|pyproject\.toml|requirements[\w.-]*\.txt|go\.(?:mod|sum)|Cargo\.toml|Gemfile|[\w.-]*[.-]lock(?:\.\w+|b)?)$/;

/** `setup` failed in a worktree whose step has changed a manifest. Any other failure of it is the environment's. */
export class BrokenManifest extends ConvoyError {}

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
  ) {
    this.repository = new Repository(where.workspace, where.env);
    this.branch = branchOf(molecule) ?? undefined;
    this.worktree = this.branch ? new Worktree(this.repository, worktreeName(step)) : undefined;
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
    const isNew = !worktree.exists;
    const remoteTip = await this.remote?.fetch();
    const inherited = isNew ? await this.#workOfOusted(branch) : undefined;
    const tip = await repository.exclusively(async (lock) => {
      const found = await this.#ensureBranch(branch, remoteTip, lock);
      if (isNew) await worktree.create(found, lock);
      return found;
    });
    this.#requireApproved();
    await worktree.clearLocks();
    // A fresh checkout differs from its own commit where line ends were never normalised.
    if (isNew) worktree.excludeFromWork((await worktree.files.against("HEAD", true)).changes);
    if (inherited) await this.rebase(inherited, await this.merged(inherited, tip), tip);
    if (isAttended) worktree.note({ isNew: false });
    const work = await worktree.work(branch);
    if (work.base === tip) worktree.note({ base: tip });
    else await this.rebase(work, await this.merged(work, tip), tip);
    // A manifest that this step has broken or has in conflict is for its agent to mend, so its agent must start.
    await this.setUp().catch((error: unknown) => (error instanceof BrokenManifest ? undefined : Promise.reject(error)));
    worktree.note({ isNew: false });
  }

  /** The files of the last holder who was put out, as they are now. What that holder writes later never lands. */
  async #workOfOusted(branch: string): Promise<Work | undefined> {
    const { worktreesLeft = 0, left } = this.step.bead.marks;
    // After a rework the step has no `left`, and that work is on the branch or was dropped.
    if (!left || worktreesLeft === 0) return undefined;
    const earlier = new Worktree(this.repository, worktreeName(this.step, worktreesLeft - 1));
    return earlier.exists && (await this.repository.tip(branch)) ? earlier.work(branch) : undefined;
  }

  /** The branch may have moved since the claim, here or on its remote. */
  #requireApproved(): void {
    const { molecule, step, where } = this;
    const git = gitFactsIn(where.workspace, where.env);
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
    const { root } = this.molecule;
    if (remoteTip) await this.remote?.follow(remoteTip, root.frozen.settings?.base, lock);
    return this.repository.ensureBranch(branch, root.frozen.settings?.base, landedCommits(this.molecule), lock);
  }

  async merged({ base, tree }: Work, onto: string): Promise<MergedWork> {
    const { repository, step } = this;
    const own = await repository.commit(tree, [base], `The work of ${step.key}`);
    // git takes the common ancestor for the base, which is another one if the branch was rewritten.
    const ours = (await repository.git.contains(onto, base))
      ? onto
      : await repository.commit(`${onto}^{tree}`, [base], "The branch");
    return { ...(await repository.merge(ours, own)), own };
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

  async setUp(): Promise<void> {
    const { worktree, branch } = this;
    const script = this.molecule.root.frozen.settings?.setup;
    if (!script || !branch || !worktree?.notes.needsSetup) return;
    const before = await worktree.work(branch);
    const run = async (env: NodeJS.ProcessEnv): Promise<Ending> => {
      const job = await Job.prepare(shellLaunch(script, env), this.cwd, this.watch.mark);
      return runCommand(job, timeoutMsOf(SETUP_TIMEOUT), this.watch, "setup");
    };
    const outcome = await worktree.withByproducts(() => this.#withEnvironment(run));
    const own = new Set(before.changes.map(({ path }) => path));
    worktree.excludeFromWork((await worktree.files.against(before.tree)).changes.filter(({ path }) => !own.has(path)));
    worktree.note({ needsSetup: outcome.is !== "done" });
    if (outcome.is === "stopped") throw new ConvoyError("interrupted", "setup was stopped.", "Repeat the command.");
    if (outcome.is !== "failed") return;
    const hint = advice`Mend the cause, or: ${command("set", this.molecule.id, "setup=COMMAND")}`;
    const isOwnFault = [...own].some((path) => MANIFEST.test(path));
    throw new (isOwnFault ? BrokenManifest : ConvoyError)("command_failed", outcome.reason, hint);
  }

  /** `between` is called before each check but the first. */
  check(between?: () => Promise<void>): Promise<CheckRun[]> {
    const options = { ...this.watch, cwd: this.cwd, workspace: this.where.workspace, between };
    return this.#withEnvironment((env) => runChecks(checksOf(this.molecule, this.step), { ...options, env }));
  }

  #withEnvironment<T>(use: (env: NodeJS.ProcessEnv) => Promise<T>): Promise<T> {
    return withScratch((scratch) => use(stepEnvironment(this.where, this.molecule, this.step, scratch)));
  }
}
