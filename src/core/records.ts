import * as z from "zod/mini";
import { settingsSchema } from "./settings.ts";

// What convoy keeps in an issue's metadata. Every object is strict: a key from a later release may ask for
// something that this one would not enforce, and rewriting the record would drop it.

export const FORMAT = 1;

/** Enough to tell later whether this very process still runs. */
export const processSchema = z.strictObject({
  host: z.string(),
  machine: z.string(),
  boot: z.string(),
  namespace: z.string(),
  pid: z.int().check(z.positive()),
  start: z.string(),
});
export type ProcessRef = z.infer<typeof processSchema>;

const signed = { by: z.string(), at: z.string() };
const reasoned = z.strictObject({ reason: z.string(), ...signed });
const reopening = z.strictObject({
  id: z.string(),
  from: z.string(),
  /** The gate whose rejection caused it. */
  gate: z.optional(z.string()),
  reason: z.string(),
  via: z.string(),
  ...signed,
});
export type Reopening = z.infer<typeof reopening>;

/** `metadata.convoy`: fixed when the issue is made. Only `set` changes it. */
export const frozenSchema = z.partial(
  z.strictObject({
    v: z.literal(FORMAT),
    settings: settingsSchema,

    // On a step.
    key: z.string(),
    order: z.number(),
    human: z.boolean(),
    /** The formula's advice. In bd's own field it would bar everyone else's claim. */
    assignee: z.string(),
    /** The step that this gate stands before. */
    holds: z.string(),
    /** bd's import drops an edge's own metadata. */
    waitsFor: z.strictObject({ spawner: z.string(), any: z.boolean(), alsoBlocks: z.boolean() }),
    /** For a step made by `add`: the steps that must wait for it. */
    added: z.strictObject({ blocks: z.array(z.string()), ...signed }),

    // On the root.
    formula: z.string(),
    vars: z.record(z.string(), z.string()),
    /** The pour made ROOT.1 to ROOT.steps. */
    steps: z.int(),
  }),
);
export type Frozen = z.infer<typeof frozenSchema>;

/** `metadata.convoy_state`: what bd's own fields cannot say about the work. */
export const marksSchema = z.partial(
  z.strictObject({
    v: z.literal(FORMAT),

    // On a step.
    /** Counts only while the assignee carries the same token. */
    claim: z.strictObject({
      token: z.string(),
      at: z.string(),
      process: z.optional(processSchema),
      exec: z.optional(processSchema),
    }),
    /** The assignee whose inputs were reopened while it worked. */
    outdated: z.string(),
    left: z.strictObject({ holder: z.string(), why: z.enum(["died", "forced", "outdated"]), at: z.string() }),
    failure: reasoned,
    reopened: reopening,
    reworks: z.int(),
    /** Counts only while the close reason begins with `opening`: bd stores the two in separate writes. */
    ended: z.strictObject({
      how: z.enum(["done", "approved", "skipped"]),
      opening: z.string(),
      via: z.string(),
      ...signed,
    }),

    // On the root.
    /** A rework that is decided but not yet written to every step. */
    reopening,
    cancelled: reasoned,
    added: z.array(z.string()),
    /** For a molecule that bd poured: the formula that its lost marks came from, and [id, key] in order. */
    adopted: z.strictObject({ formula: z.string(), keys: z.array(z.tuple([z.string(), z.string()])) }),
  }),
);
export type Marks = z.infer<typeof marksSchema>;
