import { FORMAT } from "../core/model/records.ts";
import type { Lineup, RunOptions } from "../core/settings/run-options.ts";
import { isoTime } from "../core/text/duration.ts";
import { errnoOf } from "../system/files.ts";
import { processRef } from "../system/processes/liveness.ts";
import type { Context } from "../transactions/context.ts";
import type { ConvoyRun } from "./convoy-run.ts";
import { appendToLedger, type LedgerEntry, type RunEvent } from "./records/ledger.ts";
import { makeRunFolder, type RunRecord, saveRun } from "./records/run-record.ts";

/** Writes a run's own record and ledger. */
export class Journal {
  readonly #record: RunRecord;
  readonly #warned = new Set<string>();

  constructor(
    private readonly context: Context,
    id: string,
    private readonly onEntry?: (entry: LedgerEntry) => void,
  ) {
    this.#record = { v: FORMAT, id, process: processRef(process.pid), startedAt: isoTime(Date.now()), molecules: [] };
  }

  open(options: RunOptions, { named }: Lineup): void {
    const { workspace } = this.context;
    // A variable may be a secret, so a run that was given any cannot be resumed for further issues.
    const backlog = options.backlog?.vars?.length ? undefined : options.backlog;
    Object.assign(this.#record, { options: { ...options, backlog }, named });
    makeRunFolder(workspace, this.#record.id);
    saveRun(workspace, this.#record);
    this.log({ event: "run_started", pid: process.pid });
  }

  log(event: RunEvent): void {
    const entry = appendToLedger(this.context.workspace, this.#record.id, event);
    this.onEntry?.(entry);
  }

  warn(text: string): void {
    if (this.#warned.has(text)) return;
    this.#warned.add(text);
    const message = this.context.mask(text);
    this.context.warn(message);
    this.log({ event: "warning", message });
  }

  save(convoys: Map<string, ConvoyRun>): void {
    this.#record.molecules = [...convoys.values()].flatMap(({ recorded, state }) =>
      state.is === "queued" ? [] : recorded,
    );
    saveRun(this.context.workspace, this.#record);
  }

  close(convoys: Map<string, ConvoyRun>, error?: string): void {
    try {
      this.log({ event: "run_ended", error });
      Object.assign(this.#record, { endedAt: isoTime(Date.now()), error });
      this.save(convoys);
    } catch (failure) {
      // A disk error may be what ended the run, and that first error is the one to report.
      if (error === undefined || errnoOf(failure) === undefined) throw failure;
    }
  }
}
