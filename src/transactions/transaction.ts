import { setTimeout as sleep } from "node:timers/promises";
import type { Bead, Snapshot } from "../core/model/bead.ts";
import type { WorkspaceFacts } from "../core/model/caller.ts";
import type { CurrentMolecule } from "../core/model/molecule.ts";
import type { Step } from "../core/model/step.ts";
import { applyWrites, type Write } from "../core/model/write.ts";
import { type Recognition, withPendingWrites } from "../core/pending/pending-writes.ts";
import type { Occupant } from "../core/policy/checkout.ts";
import { isPouredByBd } from "../core/policy/poured-by-bd.ts";
import { isoTime } from "../core/text/duration.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { command } from "../core/text/hint.ts";
import { requireSameClaims } from "../core/transitions/guards.ts";
import { StaleRead, type StoreWriter } from "../store/port.ts";
import { expected } from "../system/files.ts";
import { type Context, factsIn } from "./context.ts";
import { locate, type Target } from "./locate.ts";
import { noteClaims, noteUnderWay, occupantsElsewhere } from "./under-way.ts";

// Each round follows someone else's write, or stores what was pending.
const MOST_ROUNDS = 50;
const MOST_PAUSE_MS = 1000;

/** Read, decide, write, under the store's lock. `quick` suits the loop, where every call of bd counts. */
export async function transact<T>(
  context: Context,
  target: Target,
  use: (transaction: Transaction) => Promise<T>,
  depth?: "quick",
): Promise<T> {
  const { store } = context;
  // This read throws unless a pour has just made the store, so that a mistyped command leaves no store behind.
  if (!store.exists()) await store.reading((reader) => locate(context, reader, target));
  return store.writing(async (writer) => {
    const { snapshot, fallback } = await locate(context, writer, target, depth);
    const facts = factsIn(context, target.report && target.step);
    const transaction = new Transaction(
      context,
      writer,
      snapshot,
      fallback,
      await recognitionFor(context, snapshot),
      facts,
    );
    return use(transaction).finally(() => transaction.end());
  });
}

/** A transaction of one decision. */
export function change<D extends Decision>(
  context: Context,
  target: Target,
  decide: (molecule: CurrentMolecule) => D,
): Promise<D & { molecule: CurrentMolecule }> {
  return transact(context, target, async (transaction) => ({
    ...(await transaction.apply(decide)),
    molecule: transaction.molecule,
  }));
}

export interface Decision {
  writes: Write[];
}

export class Transaction {
  molecule: CurrentMolecule;
  #collisions = 0;
  /** A write that failed may still have been stored. */
  #isInDoubt = false;

  constructor(
    private readonly context: Context,
    private readonly writer: StoreWriter,
    private stored: Snapshot,
    readonly fallback: boolean,
    private readonly recognition: Recognition | undefined,
    private readonly facts: () => WorkspaceFacts,
  ) {
    this.molecule = withPendingWrites(stored, facts(), recognition);
  }

  /** `decide` is pure, and is called again if what it saw turns out to be stale. */
  async apply<D extends Decision>(decide: (molecule: CurrentMolecule) => D): Promise<D> {
    const first = this.molecule;
    for (let round = 0; round < MOST_ROUNDS; round++) {
      await this.catchUp();
      const decision = decide(this.molecule);
      requireSameClaims(first, this.molecule, decision.writes);
      if (this.stored.partial && !this.#leavesWork(decision.writes)) await this.#reload();
      else if (await this.#commit(decision.writes)) {
        await this.#followThrough();
        return decision;
      }
    }
    throw this.#contended();
  }

  /** Who else uses the checkout that these steps need, or the ready ones. The lock keeps that true until this transaction ends. */
  occupantsElsewhere(steps?: Step[]): Promise<Occupant[]> {
    return occupantsElsewhere(this.context, this.molecule, this.writer, steps);
  }

  end(): void {
    if (!this.#isInDoubt) noteUnderWay(this.context.store, this.molecule);
  }

  /** Stores steps that the root already lists. */
  async create(beads: Bead[]): Promise<void> {
    await this.writer.create(beads);
    await this.#reload();
    await this.catchUp();
  }

  /** Stores the pending writes, which readers already treat as done. */
  async catchUp(): Promise<void> {
    for (let round = 0; this.molecule.pending.length > 0; round++) {
      if (round === MOST_ROUNDS) throw this.#contended();
      if (this.stored.partial) await this.#reload();
      else await this.#commit(this.molecule.pending);
    }
  }

  /** The decision is already stored, so a failure to write its consequences is only a warning. */
  async #followThrough(): Promise<void> {
    try {
      await this.catchUp();
    } catch (thrown) {
      const error = expected(thrown);
      this.context.warn(`The change is stored, and the next command will write what follows from it. ${error.message}`);
    }
  }

  /** A partial read may have missed a step. That matters only before saying that there is nothing to do. */
  #leavesWork(writes: Write[]): boolean {
    if (writes.some((write) => write.op === "update" && write.status === "in_progress")) return true;
    const after = withPendingWrites(applyWrites(this.stored, writes, isoTime(Date.now())), this.facts());
    return after.steps.some(({ state }) => state === "ready");
  }

  /** False if someone else wrote first. */
  async #commit(writes: Write[]): Promise<boolean> {
    if (writes.length === 0) return true;
    noteClaims(this.context, this.molecule, writes);
    this.#isInDoubt = true;
    try {
      this.#hold(await this.writer.commit(this.stored, writes));
      return true;
    } catch (error) {
      if (!(error instanceof StaleRead)) throw error;
      // The pause is random, so that hosts that collided do not collide again.
      await sleep(Math.random() * Math.min(MOST_PAUSE_MS, this.#collisions++ * 100));
      await this.#reload();
      return false;
    }
  }

  async #reload(): Promise<void> {
    const { id } = this.molecule;
    const snapshot = await this.writer.read(id);
    if (!snapshot) {
      throw new ConvoyError("not_found", `${id} has just been deleted from the store.`, command("list", "--all"));
    }
    this.#hold(snapshot);
  }

  #hold(snapshot: Snapshot): void {
    this.stored = snapshot;
    this.#isInDoubt = false;
    this.molecule = withPendingWrites(snapshot, this.facts(), this.recognition);
  }

  #contended(): ConvoyError {
    return new ConvoyError(
      "store_unavailable",
      `${this.molecule.id} kept changing under this command.`,
      "Repeat the command.",
    );
  }
}

/** bd's pour drops `type = "human"`. Only the formula can tell which steps those were. */
export async function recognitionFor(context: Context, snapshot: Snapshot): Promise<Recognition | undefined> {
  const { root, steps } = snapshot;
  if (!isPouredByBd(root) || root.marks.adopted || steps.every(({ status }) => status === "closed")) return undefined;
  return (await import("../project/formulas/recognition.ts")).findRecognition(context, snapshot);
}
