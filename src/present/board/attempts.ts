import { type AttemptEntry, entriesIn, ledgerPath } from "../../run/records/ledger.ts";
import { isRunId, runsFolder } from "../../run/records/run-record.ts";
import { namesIn, statIfPresent } from "../../system/files.ts";
import { Tail } from "../../system/tail.ts";
import type { Workspace } from "../../system/workspace.ts";

export interface LedgerAttempt {
  started: AttemptEntry<"attempt_started">;
  ended?: AttemptEntry<"attempt_ended">;
}

/** The attempts that this machine's runs have made. Each line of a ledger is read once. */
export class Attempts {
  readonly #ledgers = new Map<string, { tail: Tail; size: number }>();
  readonly #byConvoy = new Map<string, Map<string, LedgerAttempt>>();

  constructor(private readonly workspace: Workspace) {}

  /** A convoy's attempts, oldest first. */
  inConvoy(mol: string): LedgerAttempt[] {
    for (const run of namesIn(runsFolder(this.workspace)).filter(isRunId)) this.#catchUp(run);
    return [...(this.#byConvoy.get(mol)?.values() ?? [])].sort(
      (a, b) => Date.parse(a.started.at) - Date.parse(b.started.at),
    );
  }

  /** A step's attempts, including those of an agent that had the whole convoy. */
  atStep(mol: string, id: string): LedgerAttempt[] {
    return this.inConvoy(mol).filter(({ started }) => (started.step?.id ?? id) === id);
  }

  #catchUp(run: string): void {
    const path = ledgerPath(this.workspace, run);
    const size = statIfPresent(path)?.size ?? 0;
    const { tail, size: seen } = this.#ledgers.get(run) ?? { tail: new Tail(path), size: 0 };
    if (size === seen) return;
    this.#ledgers.set(run, { tail, size });
    for (let text = tail.read(); text !== ""; text = tail.read()) {
      for (const entry of entriesIn(text)) {
        if (entry.event !== "attempt_started" && entry.event !== "attempt_ended") continue;
        const attempts = this.#byConvoy.get(entry.mol) ?? new Map<string, LedgerAttempt>();
        this.#byConvoy.set(entry.mol, attempts);
        const name = `${run}/${entry.folder}`;
        const known = attempts.get(name);
        if (entry.event === "attempt_started") attempts.set(name, { started: entry });
        else if (known) known.ended = entry;
      }
    }
  }
}
