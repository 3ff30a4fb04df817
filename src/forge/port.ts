import type { PullRequest } from "../core/landing/pull-request.ts";
import type { Remark } from "../core/landing/remarks.ts";

export interface Proposal {
  /** The branch, as OWNER:BRANCH. */
  head: string;
  base: string;
  title: string;
  /** Gives the new body from the present one. */
  body(present: string): string;
  draft: boolean;
}

/** One repository's pull requests. Every call that changes something can be repeated. */
export interface Forge {
  /** OWNER/NAME. */
  readonly repository: string;
  /** Updates the open pull request of the branch, or opens one. */
  propose(proposal: Proposal): Promise<Pick<PullRequest, "id" | "url">>;
  /** One call, for any number. Those that are gone are left out. */
  look(ids: string[]): Promise<PullRequest[]>;
  /** `bots` are those that may send work back. */
  remarks(request: PullRequest, bots: string[]): Promise<Remark[]>;
  /** The checks that are red on its head, each with what it printed. */
  failures(request: PullRequest): Promise<{ name: string; log: string }[]>;
  /** A thread gets one reply for each `round`. */
  reply(thread: string, round: string, text: string): Promise<void>;
  /** Merges its `head`, and no later commit. */
  merge(request: PullRequest, squash: boolean): Promise<void>;
}
