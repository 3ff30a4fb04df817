import type { Picked } from "../core/backlog/picking.ts";
import { type Bead, childrenByParent } from "../core/model/bead.ts";
import type { Molecule } from "../core/model/molecule.ts";
import { runIsDead } from "../core/pending/pending-writes.ts";
import { expiredRun, runOn } from "../core/policy/supervision.ts";
import type { BacklogOptions, RunOptions } from "../core/settings/run-options.ts";
import { digest } from "../core/text/digest.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { currentFacts } from "../system/processes/liveness.ts";
import { adoptIn } from "../transactions/adopt.ts";
import { isAsListed, pickFromBacklog } from "../transactions/backlog.ts";
import type { Context } from "../transactions/context.ts";
import { DEFAULT_POLL_MS } from "../transactions/watcher.ts";
import type { ConvoyRun } from "./convoy-run.ts";
import type { ConvoyRuns } from "./convoy-runs.ts";
import type { Parking } from "./parking.ts";
import { isAtHome, isWorthTaking } from "./shared-queue.ts";

/** Gives a run with `--ready` its next issues, as it has room for them. */
export class BacklogQueue {
  #taken = 0;
  /** The store and the run as they were at the last read that found nothing more. */
  #drained: { at: number; sign: string; wakesAt?: number } | undefined;
  /** The issues that were passed over, each as it then was. */
  readonly #passed = new Map<string, string>();

  constructor(
    private readonly context: Context,
    private readonly options: RunOptions & { backlog: BacklogOptions },
    private readonly convoys: Map<string, ConvoyRun>,
    private readonly runs: ConvoyRuns,
    private readonly parking: Parking,
  ) {}

  get #isClosed(): boolean {
    const { limit = Number.POSITIVE_INFINITY } = this.options.backlog;
    return this.runs.stopping !== undefined || this.parking.holdsUpAll || this.#taken >= limit;
  }

  get isOver(): boolean {
    return this.#isClosed || (!this.options.follow && this.#drained?.sign === this.#sign());
  }

  /** Takes issues for the places that are free. True if it took any. */
  async fill(room: number): Promise<boolean> {
    if (this.parking.holdsUpAll)
      this.context.warn(
        "No more issues are taken, since they would be parked. The budget is spent, or an agent or setup cannot work.",
      );
    if (room <= 0 || this.#isClosed || !this.#isDue()) return false;
    const [sign, taken] = [this.#sign(), this.#taken];
    const { picks, open, wakesAt } = await pickFromBacklog(this.context, this.options.backlog);
    const stampOf = stamping(open);
    for (const picked of picks) {
      const { id } = picked.bead;
      if (this.#taken - taken >= room || this.#isClosed) break;
      const isElsewhere =
        runOn(picked.bead) && !expiredRun(picked.bead) && !runIsDead({ root: picked.bead }, currentFacts());
      const convoy = this.convoys.get(id);
      if (isElsewhere || (convoy && !convoy.judgement) || this.#passed.get(id) === stampOf(picked.bead)) continue;
      if (await this.#take(picked)) this.#taken++;
      else this.#passed.set(id, stampOf(picked.bead));
    }
    this.#drained = this.#taken === taken ? { at: performance.now(), sign, wakesAt } : undefined;
    return this.#taken > taken;
  }

  /** When to look again if nothing happens, on the wall clock. */
  get wakeAt(): number {
    const { at = 0, wakesAt = Number.POSITIVE_INFINITY } = this.#drained ?? {};
    const polls = this.options.follow && this.context.store.fingerprint() === undefined;
    const due = Math.min(
      wakesAt,
      polls ? Date.now() + at + (this.options.everyMs ?? DEFAULT_POLL_MS) - performance.now() : wakesAt,
    );
    return this.#drained && !this.#isClosed ? due : Number.POSITIVE_INFINITY;
  }

  #isDue(): boolean {
    return this.#drained?.sign !== this.#sign() || this.wakeAt <= Date.now();
  }

  /**
   * A text that changes when the backlog may have. For a store with no fingerprint, it counts what the run has taken
   * and finished.
   */
  #sign(): string {
    const left = [...this.convoys.values()].filter(({ judgement }) => judgement).length;
    return this.context.store.fingerprint() ?? `${this.#taken} ${left}`;
  }

  async #take(picked: Picked): Promise<boolean> {
    const { context, options, convoys } = this;
    const { id } = picked.bead;
    const isFree = (molecule: Molecule): boolean =>
      isAsListed(molecule, picked) &&
      (!picked.isBegun ||
        ((molecule.index.any("work") || molecule.missing.length > 0) &&
          (!convoys.has(id) || isWorthTaking(molecule)) &&
          isAtHome(context.workspace, molecule)));
    try {
      return await this.runs.takeIf(id, async (transaction) => {
        await transaction.catchUp();
        if (!isFree(transaction.molecule)) return false;
        await adoptIn(context, transaction, options.backlog);
        return true;
      });
    } catch (error) {
      if (!(error instanceof ConvoyError) || error.code === "store_unavailable") throw error;
      context.warn(`${id} is left alone. ${error.message}`);
      return false;
    }
  }
}

/** An issue's stamp changes with the issue, its open children and what it waits for. */
function stamping(open: Bead[]): (bead: Bead) => string {
  const [beads, children] = [new Map(open.map((bead) => [bead.id, bead])), childrenByParent(open)];
  return (bead) =>
    digest([bead, children.get(bead.id), bead.edges.map(({ to }) => beads.get(to)?.marks.finished ?? beads.has(to))]);
}
