import { rmSync } from "node:fs";
import type { Molecule } from "../core/model/molecule.ts";
import type { Usage } from "../core/model/records.ts";
import type { Step } from "../core/model/step.ts";
import { branchOf, checksOf, pendingOffer, remoteOf } from "../core/policy/checks.ts";
import { parseDuration } from "../core/text/duration.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { RemoteBranch } from "../git/remote.ts";
import { headRef, Repository } from "../git/repository.ts";
import { Worktree } from "../git/worktree.ts";
import type { Work } from "../git/worktree-files.ts";
import { worktreesFolder } from "../git/worktree-places.ts";
import type { Lock } from "../system/lock/lock.ts";
import { runShell, type ShellOptions } from "../system/processes/shell.ts";
import type { Workspace } from "../system/workspace.ts";
import { type CheckRun, runChecks } from "./checks.ts";
import { commandOutcome, makeScratch, OUTPUT_KEPT, stepEnvironment } from "./command.ts";

export type Watch = Pick<ShellOptions, "signal" | "mark" | "onOutput">;

/** Work as it would be on another commit. `own` is a commit of it as it was. */
export interface MergedWork {
  tree: string;
  conflicts: string[];
  own: string;
}

const SETUP_TIMEOUT = "30m";
/** When a merge changes one of these, what `setup` installed may be out of date. */
const MANIFEST =
  /(?:^|\/)(?:package\.json|pyproject\.toml|requirements[\w.-]*\.txt|go\.(?:mod|sum)|Cargo\.toml|Gemfile|[\w.-]*[.-]lock(?:\.\w+|b)?)$/;

/** Where one step's work is done, and the commands that are run there for it. */
export class StepWorkspace {
  readonly repository: Repository;
  /** Both are absent without isolation. */
  readonly branch: string | undefined;
  readonly worktree: Worktree | undefined;
  readonly remote: RemoteBranch | undefined;
  /** What reviewers have spent here, however the finish ends. */
  readonly reviews: Usage[] = [];

  constructor(
    readonly where: { workspace: Workspace; env: NodeJS.ProcessEnv; warn(message: string): void },
    readonly molecule: Molecule,
    readonly step: Step,
    readonly watch: Watch = {},
  ) {
    this.repository = new Repository(where.workspace, where.env);
    this.branch = branchOf(molecule) ?? undefined;
    this.worktree = this.branch ? new Worktree(this.repository, step.id) : undefined;
    const remote = remoteOf(molecule);
    this.remote = this.branch && remote ? new RemoteBranch(this.repository, remote, this.branch) : undefined;
  }

  get cwd(): string {
    return this.worktree?.place.cwd ?? this.where.workspace.checkout;
  }

  /**
   * For whoever has just claimed the step: its worktree, with all that has landed so far and any earlier work of its
   * own. If `unattended`, nobody enters it before this returns, so one that was half made can be thrown away.
   */
  async open(unattended: boolean): Promise<void> {
    const { worktree, branch, repository } = this;
    if (!worktree || !branch) return;
    const isNew = !worktree.exists;
    const tip = await repository.exclusively(async (lock) => {
      const found = await this.ensureBranch(branch, lock);
      if (isNew) await worktree.create(found, lock);
      return found;
    });
    await worktree.clearLocks();
    // A fresh checkout differs from its own commit where line ends were never normalised.
    if (isNew) worktree.disown((await worktree.files.against("HEAD", true)).changes);
    if (!unattended) worktree.note({ isNew: false });
    const work = await worktree.work(branch);
    if (work.base === tip) worktree.note({ base: tip });
    else await this.rebase(work, await this.merged(work, tip), tip);
    await this.setUp();
    worktree.note({ isNew: false });
  }

  /** The result of an earlier holder, on any host, who pushed the step's work and could not close it. */
  async pushedResult(): Promise<string | undefined> {
    const { commit, result } = pendingOffer(this.molecule, this.step) ?? {};
    return commit && this.branch && (await this.repository.git.contains(headRef(this.branch), commit))
      ? result
      : undefined;
  }

  async ensureBranch(branch: string, lock: Lock): Promise<string> {
    const { steps, root } = this.molecule;
    await this.remote?.follow(root.frozen.settings?.base, lock);
    const closedAt = ({ bead }: Step): number => Date.parse(bead.closedAt ?? bead.updatedAt);
    const landed = steps
      .toSorted((a, b) => closedAt(a) - closedAt(b))
      .flatMap(({ bead }) => bead.marks.landed?.commit ?? []);
    return this.repository.ensureBranch(branch, root.frozen.settings?.base, landed, lock);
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
    const command = this.molecule.root.frozen.settings?.setup;
    if (!command || !branch || !worktree?.notes.needsSetup) return;
    const before = await worktree.work(branch);
    const timeoutMs = parseDuration(SETUP_TIMEOUT) ?? 0;
    const run = (env: NodeJS.ProcessEnv) =>
      runShell(command, { ...this.watch, cwd: this.cwd, env, timeoutMs, keep: OUTPUT_KEPT });
    const outcome = commandOutcome(await worktree.withByproducts(() => this.#withEnvironment(run)), timeoutMs);
    const own = new Set(before.changes.map(({ path }) => path));
    worktree.disown((await worktree.files.against(before.tree)).changes.filter(({ path }) => !own.has(path)));
    worktree.note({ needsSetup: outcome.is !== "done" });
    if (outcome.is === "interrupted") throw new ConvoyError("interrupted", "setup was stopped.", "Repeat the command.");
    if (outcome.is === "failed") {
      throw new ConvoyError(
        "command_failed",
        outcome.reason.replace("The command", "setup"),
        `Mend the cause, or: convoy set ${this.molecule.id} setup=COMMAND`,
      );
    }
  }

  /** `between` is called before each but the first. */
  check(between?: () => Promise<void>): Promise<CheckRun[]> {
    const { workspace, env: inherited } = this.where;
    const reach = [workspace.root, workspace.gitTop ?? workspace.checkout, worktreesFolder(workspace, inherited)];
    return this.#withEnvironment((env) =>
      runChecks(checksOf(this.molecule, this.step), {
        ...this.watch,
        cwd: this.cwd,
        env,
        root: workspace.root,
        reach,
        between,
      }),
    );
  }

  async #withEnvironment<T>(use: (env: NodeJS.ProcessEnv) => Promise<T>): Promise<T> {
    const scratch = makeScratch();
    try {
      return await use(stepEnvironment(this.where, this.molecule, this.step, scratch));
    } finally {
      rmSync(scratch, { recursive: true, force: true });
    }
  }
}
