import type { Context } from "../transactions/context.ts";
import type { Reviewers } from "./review.ts";

/** For `done`, which must not load the agents unless a step has a review. */
export const reviewersFor =
  (context: Context): Reviewers =>
  async (request, seat) =>
    (await import("./reviewer.ts")).reviewInLoop(context, request, seat);
