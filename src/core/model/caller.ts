import type { Checkout, ProcessRef } from "./records.ts";

export interface Caller {
  holder: string;
  /** The process whose death ends this caller's claims. A person has none. */
  process?: ProcessRef;
  host?: string;
  /** A digest of the host and the checkout that the request came from. */
  checkout?: string;
  /** For a caller with no name of its own, which shares `user@host` with every program that convoy does not know. */
  programs?: Programs;
  /** The surface that the request came through, for the record. */
  via: string;
  /** Set if a run started this process, or one of its ancestors. */
  worker?: WorkerRole;
}

export interface Programs {
  /** Those above the caller, nearest first. */
  own(): string[];
  /** Whether the caller runs under the first of these that is alive. Undefined if none is. */
  isUnder(programs: string[] | undefined): boolean | undefined;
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

export interface UncommittedFile {
  /** From the top of the checkout. */
  path: string;
  isTracked: boolean;
  madeAt: number;
  writtenAt: number;
}

/** What git says in the caller's repository. A question that it cannot answer gives undefined. */
export interface GitFacts {
  checkout(): Checkout | undefined;
  commitOf(ref: string): string | undefined;
  contains(commit: string, ancestor: string): boolean | undefined;
  /** Whether OWNER/REPO is one of the repository's remotes. */
  hasRemote(name: string): boolean;
  /** The files that differ from HEAD or are untracked. */
  uncommitted(): UncommittedFile[];
  /** A text that changes with what one of those holds. */
  contentOf(path: string): string;
  /** The steps, of those that landed in this order, whose work none of these refs has. */
  lacking(landed: { step: string; commit: string }[], refs: string[]): string[];
  /** The newest few commits that `tip` has beyond these refs and that no step made, a line each. */
  commitsOfNoStep(tip: string, refs: string[]): string[];
  /** For each commit after `from`, along the first parents of `to`: the step that made it, or "". */
  stepsBetween(from: string, to: string): string[] | undefined;
}

export interface WorkspaceFacts extends Facts {
  git: GitFacts;
  host?: string;
  /** Hides secrets in a text that bd gave, before convoy stores it again. */
  mask?(text: string): string;
  /** The id or key of the step that the caller is reporting on, perhaps with no claim. */
  reporting?: string;
}
