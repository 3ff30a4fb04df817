import { isRed, type Verification } from "../core/checks.ts";
import { ConvoyError } from "../core/errors.ts";
import { headWithin, LIMITS } from "../core/limits.ts";
import type { CheckResult, Landed } from "../core/records.ts";
import { isReadonly } from "../core/scope.ts";
import { excerpt, shellWord, someOf } from "../core/wording.ts";
import { explainFileError } from "../system/files.ts";
import type { Lock } from "../system/lock.ts";
import { maskFor } from "../system/secrets.ts";
import { type CheckRun, repairBrief, resultOf } from "./checks.ts";
import { outOfScope, secretsIn, unresolvedIn } from "./inspection.ts";
import { headRef } from "./repository.ts";
import type { Workbench } from "./workbench.ts";
import type { Work, Worktree } from "./worktree.ts";

export interface VerifyRequest {
  result: string;
  /** Nobody edits the files meanwhile, so they may be put back after a crash too. */
  unattended: boolean;
  /** Calls `advance` only if the step can still be closed, and keeps that true until it returns. */
  whileOwned(advance: () => Promise<void>): Promise<boolean>;
}

/** Checks a step's work and, with isolation, puts it on the branch. After a crash at any point it can be repeated. */
export async function verify(bench: Workbench, request: VerifyRequest): Promise<Verification> {
  const { worktree, branch, watch } = bench;
  try {
    const verification =
      worktree && branch ? await new Landing(bench, worktree, branch, request).verify() : judged(await bench.check());
    const isLanded = verification.is === "passed" && verification.landed;
    return watch.signal?.aborted && !isLanded ? { is: "interrupted", checks: [] } : fitted(verification);
  } catch (thrown) {
    if (watch.signal?.aborted) return { is: "interrupted", checks: [] };
    const error = explainFileError(thrown);
    if (!(error instanceof ConvoyError)) throw error;
    const reason = maskFor(bench.repository.env)(error.message);
    return fitted(
      error.code === "command_failed"
        ? { is: "red", reason, checks: [] }
        : { is: "held", reason, hint: error.hint.replace(/\.$/, ""), checks: [] },
    );
  }
}

function fitted(verification: Verification): Verification {
  return "reason" in verification
    ? { ...verification, reason: headWithin(verification.reason, LIMITS.reasonBytes) }
    : verification;
}

function judged(runs: CheckRun[], lead?: string): Verification {
  const checks = runs.map(resultOf);
  if (!runs.some(isRed)) return { is: "passed", checks };
  return { is: "red", checks, reason: repairBrief(runs, lead), hopeless: runs.some((run) => isRed(run) && run.unfit) };
}

class Landing {
  constructor(
    private readonly bench: Workbench,
    private readonly worktree: Worktree,
    private readonly branch: string,
    private readonly request: VerifyRequest,
  ) {}

  get #round(): string {
    return this.bench.step.bead.marks.reopened?.id ?? "";
  }

  async verify(): Promise<Verification> {
    const { bench, worktree, branch } = this;
    const { step, repository, watch } = bench;
    if (!worktree.exists) {
      await bench.open();
      return {
        is: "red",
        checks: [],
        reason: `Its worktree was missing, so no work of it was found. Do the step in ${worktree.place.cwd}.`,
      };
    }
    const work = await worktree.work(branch);
    const { proof } = worktree.notes;
    if (
      work.changes.length === 0 &&
      proof?.round === this.#round &&
      (await repository.git.contains(work.base, proof.landed.commit))
    ) {
      return { is: "passed", checks: proof.checks, landed: proof.landed };
    }

    const unresolved = unresolvedIn(worktree);
    if (unresolved.length > 0) return this.#conflict(work, unresolved);
    const fault = outOfScope(step, worktree, work) ?? (await secretsIn(worktree, work));
    if (fault && isReadonly(step)) await worktree.moveTo(work.base, work.base);
    if (fault) return { is: "red", checks: [], reason: fault };

    await bench.setUp();
    const alone = await this.#check(work.tree);
    if (alone.is !== "passed" || work.changes.length === 0 || watch.signal?.aborted) return alone;
    return repository.merging(branch, (lock) => this.#merge(work, alone.checks, lock), watch.signal);
  }

  /** What the checks themselves leave in the files is not the step's work. */
  async #check(tree: string, lead?: string): Promise<Verification> {
    if (this.request.unattended) this.worktree.note({ move: { tree } });
    const runs = await this.bench.check();
    if (runs.length > 0) await this.worktree.moveTo(tree);
    else this.worktree.note({ move: undefined });
    return judged(runs, lead);
  }

  async #merge(work: Work, checks: CheckResult[], lock: Lock): Promise<Verification> {
    const { bench, worktree, branch } = this;
    const { repository, watch } = bench;
    const tip = await repository.git.run(["rev-parse", "--verify", headRef(branch)]);
    if (tip === work.base) return this.#land(work, checks, lock);

    const merged = await bench.merged(work, tip);
    if (merged.conflicts.length > 0 && bench.step.bead.marks.conflicted) return this.#conflict(work, merged.conflicts);
    await bench.rebase(work, merged, tip);
    if (merged.conflicts.length > 0) return this.#conflict(work, merged.conflicts);
    await bench.setUp();
    const together = await this.#check(
      merged.tree,
      `It passed alone, and fails together with what has since landed on ${branch}. That is now merged into its worktree.\n`,
    );
    if (together.is !== "passed" || watch.signal?.aborted) return together;
    const moved = await worktree.work(branch);
    return moved.changes.length === 0 ? together : this.#merge(moved, together.checks, lock);
  }

  async #conflict({ base, tree }: Work, paths: string[]): Promise<Verification> {
    const { bench, worktree, branch } = this;
    const lead = `Its work conflicts with ${branch} in ${someOf(paths, 10)}.`;
    if (!bench.step.bead.marks.conflicted) {
      const reason = `${lead} The branch is now merged into its worktree, with conflict markers in those files. Resolve them, keeping what both sides meant.`;
      return { is: "conflict", checks: [], reason };
    }
    if (!(await secretsIn(worktree, await worktree.work(branch))))
      await worktree.moveTo(tree, await bench.repository.commit(tree, base, this.#message()));
    const { branch: kept, path } = worktree.place;
    return {
      is: "conflict",
      checks: [],
      reason: `${lead} It has been sent back for that once already. The work is kept on the branch ${kept}, in ${path}.`,
    };
  }

  async #land({ base, tree }: Work, checks: CheckResult[], lock: Lock): Promise<Verification> {
    const { bench, worktree, branch } = this;
    const { repository } = bench;
    const checkout = await repository.checkedOutAt(branch);
    if (checkout) {
      const reason = `${branch} is checked out in ${checkout}, and a merge would change that checkout under you.`;
      return { is: "held", checks, reason, hint: `git -C ${shellWord(checkout)} switch --detach` };
    }
    const landed = await this.#statOf(base, await repository.commit(tree, base, this.#message()));
    // In this order, a crash leaves either work that is still to land, or a proof that it has.
    worktree.note({ proof: { round: this.#round, checks, landed }, conflicts: undefined });
    await worktree.moveTo(tree, landed.commit);
    const advance = async (): Promise<void> =>
      void (await repository.git.run(
        ["update-ref", "-m", `convoy: ${bench.step.id}`, headRef(branch), landed.commit, base],
        { lock },
      ));
    return (await this.request.whileOwned(advance)) ? { is: "passed", checks, landed } : { is: "interrupted", checks };
  }

  #message(): string {
    const { step, repository } = this.bench;
    return maskFor(repository.env)(
      `${step.key}: ${excerpt(step.title, 100)}\n\n${this.request.result.trim()}\n\nConvoy-Step: ${step.id}`,
    );
  }

  async #statOf(base: string, commit: string): Promise<Landed> {
    const listing = await this.worktree.git.run(["diff-tree", "-r", "-z", "--numstat", "--no-renames", base, commit]);
    const rows = listing
      .split("\0")
      .filter(Boolean)
      .map((row) => row.split("\t"));
    const sum = (column: number): number => rows.reduce((total, row) => total + (Number(row[column]) || 0), 0);
    const paths = rows.slice(0, LIMITS.pathsNamed).map((row) => headWithin(row.slice(2).join("\t"), 100));
    return { commit, files: rows.length, insertions: sum(0), deletions: sum(1), paths };
  }
}
