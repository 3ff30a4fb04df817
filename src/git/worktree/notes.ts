import * as z from "zod/mini";
import { checkResultSchema, FORMAT, landedSchema } from "../../core/model/records.ts";

const stamps = z.array(z.tuple([z.string(), z.string()]));

/** Notes are kept beside the worktree. A change of several git commands is noted first, so that it can be resumed. */
export const notesSchema = z.partial(
  z.object({
    v: z.literal(FORMAT),
    /** Nobody has worked in the worktree yet, so it can be thrown away. */
    isNew: z.boolean(),
    /** Its holder was put out and the next one has begun, so its files are not handed on again. */
    isReplaced: z.boolean(),
    needsSetup: z.boolean(),
    /** The blobs that `setup` wrote, keyed by "/" and the path. While unchanged, they are not the step's work. */
    fromSetup: z.record(z.string(), z.string()),
    /** The files that `.worktreeinclude` brought, and the caches that `setup` made. They are never work. */
    brought: z.array(z.string()),
    /** The extras that a clone would have too, since `.worktreeinclude` or `setup` gave them. */
    prepared: stamps,
    /** The extras that checks made. The stamp is empty where the agent had another version. */
    made: stamps,
    /** What `setup` and checks left inside submodules. */
    inSubmodules: stamps,
    /** The tree from before a `setup` that has not finished, and whether anyone had been given the worktree. */
    settingUp: z.object({ tree: z.string(), isFirst: z.boolean() }),
    /** A digest of the step's own changes to manifests, when `setup` last ran. */
    manifests: z.string(),
    /** A digest of the `setup` that last ran. */
    setup: z.string(),
    createdAt: z.number(),
    /** The refs of the convoy's branch and its base, on which the agent may build. */
    upstream: z.array(z.string()),
    /** When `setup` or a check last wrote to the installed packages, and a digest of the work that `setup` saw. */
    installed: z.object({ at: z.number(), tree: z.string() }),
    /** The user's checkout, as it was when the agent last began. */
    checkout: z.object({ head: z.optional(z.string()), stamps }),
    /** Files in the user's checkout that the agent has written. */
    strayed: z.array(z.string()),
    /** The other checkouts in which the agent ran git. */
    visited: z.array(z.string()),
    /** Stashes and commits of the agent's that were set aside, and that it has not been told of. */
    leftovers: z.array(z.object({ what: z.string(), ref: z.string(), base: z.string() })),
    /** The stashes that were looked at already. */
    stashes: z.array(z.string()),
    /** Stashes of the user's, and stashes and commits of other steps, whose changes the agent may have taken in. */
    foreign: z.array(z.string()),
    /** A digest of a result whose worktree was missing. */
    lostResult: z.string(),
    /** The messages of the agent's own commits, oldest first. */
    messages: z.array(z.object({ subject: z.string(), body: z.string(), trailers: z.array(z.string()) })),
    /** The commit of the convoy's branch that the worktree was last updated to. */
    base: z.string(),
    move: z.object({ commit: z.optional(z.string()), tree: z.string() }),
    /** The tree from before a check or review that has not finished. */
    checking: z.string(),
    /** `own` is a commit of the work as it was before. */
    conflict: z.object({ paths: z.array(z.string()), own: z.string(), isTold: z.boolean() }),
    /** For a landing, the commit that its agent's work is counted from: the convoy's `tip` merged with `base`, markers and all. */
    staged: z.object({ commit: z.string(), tip: z.string(), base: z.optional(z.string()) }),
    /** A commit of the user's branch that an agent merged in. */
    mergedIn: z.string(),
    /** The reviewers' votes so far on one diff, and a digest of the result that they voted on. */
    review: z.object({
      subject: z.string(),
      result: z.string(),
      isAppeal: z.boolean(),
      votes: z.array(z.nullable(z.object({ by: z.string(), passes: z.boolean(), findings: z.string() }))),
    }),
    /** The commit that has landed or is about to, and the checks that it passed. */
    proof: z.object({ round: z.string(), checks: z.array(checkResultSchema()), landed: landedSchema() }),
  }),
);
export type Notes = z.infer<typeof notesSchema>;
