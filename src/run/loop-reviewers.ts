import type { Context } from "../operations/context.ts";
import type { Reviewers } from "../work/review.ts";

/** For `done`, which must not load the agents unless a step has a review. */
export const reviewersFor =
  (context: Context): Reviewers =>
  async (docket, seat) =>
    (await import("./review.ts")).reviewInLoop(context, docket, seat);
