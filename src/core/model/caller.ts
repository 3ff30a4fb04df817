import type { ProcessRef } from "./records.ts";

export interface Caller {
  holder: string;
  /** The process whose death ends this caller's claims. A person has none. */
  process?: ProcessRef;
  host?: string;
  /** The surface that the request came through, for the record. */
  via: string;
  /** Set if a run started this process, or one of its ancestors. */
  worker?: WorkerRole;
}

/** An agent with one step, an agent with a whole convoy, or a step's command. */
export type WorkerRole = "step" | "molecule" | "command";

/** The world outside the store, as a decision needs it. */
export interface Facts {
  now: number;
  /** Both tests are true only with proof. `seenAt` is a time at which the process was alive. */
  isDead(process: ProcessRef, seenAt: string): boolean;
  isAlive(process: ProcessRef, seenAt: string): boolean;
}
