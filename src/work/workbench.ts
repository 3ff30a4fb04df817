import { rmSync } from "node:fs";
import { branchOf, checksOf } from "../core/checks.ts";
import { parseDuration } from "../core/duration.ts";
import { ConvoyError } from "../core/errors.ts";
import type { Molecule } from "../core/molecule.ts";
import type { Step } from "../core/step.ts";
import { runShell, type ShellOptions } from "../system/shell.ts";
import type { Workspace } from "../system/workspace.ts";
import { type CheckRun, runChecks } from "./checks.ts";
import { commandOutcome, makeScratch, OUTPUT_KEPT, stepEnvironment } from "./command.ts";
import { Repository } from "./repository.ts";
import { type Work, Worktree } from "./worktree.ts";
import { worktreesFolder } from "./worktree-places.ts";

export type Watch = Pick<ShellOptions, "signal" | "mark" | "onOutput">;

const SETUP_TIMEOUT = "30m";
/** When a merge changes one of these, what `setup` installed may be out of date. */
const MANIFEST =
  /(?:^|\/)(?:package\.json|pyproject\.toml|requirements[\w.-]*\.txt|go\.(?:mod|sum)|Cargo\.toml|Gemfile|[\w.-]*[.-]lock(?:\.\w+|b)?)$/;

/** Where one step's work is done, and the commands that are run there for it. */
export class Workbench {
  readonly repository: Repository;
  /** Both are absent without isolation. */
  readonly branch: string | undefined;
  readonly worktree: Worktree | undefined;

  constructor(
    private readonly where: { workspace: Workspace; env: NodeJS.ProcessEnv },
    readonly molecule: Molecule,
    readonly step: Step,
    readonly watch: Watch = {},
  ) {
    this.repository = new Repository(where.workspace, where.env);
    this.branch = branchOf(molecule) ?? undefined;
    this.worktree = this.branch ? new Worktree(this.repository, step.id) : undefined;
  }

  get cwd(): string {
    return this.worktree?.place.cwd ?? this.where.workspace.checkout;
  }

  /** For whoever has just claimed the step: its worktree, with all that has landed so far and any earlier work of its own. */
  async open(): Promise<void> {
    const { worktree, branch, repository, molecule } = this;
    if (!worktree || !branch) return;
    const closedAt = ({ bead }: Step): number => Date.parse(bead.closedAt ?? bead.updatedAt);
    const landed = molecule.steps.filter(({ bead }) => bead.marks.landed).sort((a, b) => closedAt(a) - closedAt(b));
    const tip = await repository.exclusively(async (lock) => {
      const found = await repository.ensureBranch(
        branch,
        molecule.root.frozen.settings?.base,
        landed.flatMap(({ bead }) => bead.marks.landed?.commit ?? []),
        lock,
      );
      if (!worktree.exists) await worktree.create(found, lock);
      return found;
    });
    await worktree.clearLocks();
    const work = await worktree.work(branch);
    if (work.base !== tip) await this.rebase(work, await this.merged(work, tip), tip);
    await this.setUp();
    worktree.note({ isNew: false });
  }

  /** The work as it would be on another commit of the branch. */
  async merged({ base, tree }: Work, onto: string): Promise<{ tree: string; conflicts: string[] }> {
    return this.repository.merge(onto, await this.repository.commit(tree, base, `Work on ${this.step.key}`));
  }

  async rebase(
    { base }: Work,
    { tree, conflicts }: { tree: string; conflicts: string[] },
    onto: string,
  ): Promise<void> {
    const { worktree } = this;
    if (!worktree) return;
    const isStale = (await worktree.changesBetween(base, onto)).some(({ path }) => MANIFEST.test(path));
    worktree.note({
      conflicts: [...new Set([...(worktree.notes.conflicts ?? []), ...conflicts])],
      needsSetup: worktree.notes.needsSetup || isStale,
    });
    await worktree.moveTo(tree, onto);
  }

  async setUp(): Promise<void> {
    const { worktree, branch } = this;
    const command = this.molecule.root.frozen.settings?.setup;
    if (!command || !branch || !worktree?.notes.needsSetup) return;
    const before = await worktree.work(branch);
    const timeoutMs = parseDuration(SETUP_TIMEOUT) ?? 0;
    const outcome = await this.#withEnvironment(async (env) =>
      commandOutcome(
        await runShell(command, { ...this.watch, cwd: this.cwd, env, timeoutMs, keep: OUTPUT_KEPT }),
        timeoutMs,
      ),
    );
    const own = new Set(before.changes.map(({ path }) => path));
    const made = (await worktree.changesBetween(before.tree, (await worktree.work(branch)).tree)).filter(
      ({ path }) => !own.has(path),
    );
    const fromSetup = new Map([
      ...(worktree.notes.fromSetup ?? []),
      ...made.map(({ path, newBlob = "" }): [string, string] => [path, newBlob]),
    ]);
    worktree.note({ fromSetup: [...fromSetup], needsSetup: outcome.is !== "done" });
    if (outcome.is === "interrupted") throw new ConvoyError("interrupted", "setup was stopped.", "Repeat the command.");
    if (outcome.is === "failed") {
      throw new ConvoyError(
        "command_failed",
        outcome.reason.replace("The command", "setup"),
        `Mend the cause, or: convoy set ${this.molecule.id} setup=COMMAND`,
      );
    }
  }

  check(): Promise<CheckRun[]> {
    const { workspace, env: inherited } = this.where;
    const reach = [workspace.root, workspace.gitTop ?? workspace.checkout, worktreesFolder(workspace, inherited)];
    return this.#withEnvironment((env) =>
      runChecks(checksOf(this.molecule, this.step), { ...this.watch, cwd: this.cwd, env, root: workspace.root, reach }),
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
