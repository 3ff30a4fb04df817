import * as z from "zod/mini";
import { sparseObject } from "../settings/schemas.ts";
import { settingsSchema } from "../settings/settings.ts";
import { once } from "../text/values.ts";

// What convoy keeps in an issue's metadata. Every object is strict: a key from a later release may ask for
// something that this one would not enforce, and rewriting the record would drop it.

export const FORMAT = 1;

/** Identifies a process well enough to tell later whether it still runs. */
export const processSchema = once(() =>
  z.strictObject({
    host: z.string(),
    machine: z.string(),
    boot: z.string(),
    namespace: z.string(),
    pid: z.int().check(z.positive()),
    start: z.string(),
  }),
);
export type ProcessRef = z.infer<ReturnType<typeof processSchema>>;

const awaitSchema = () => z.strictObject({ type: z.string(), id: z.string(), timeoutMs: z.number() });
const signed = () => ({ by: z.string(), at: z.string() });
const reasoned = () => z.strictObject({ reason: z.string(), ...signed() });
const reopening = once(() =>
  z.strictObject({
    id: z.string(),
    from: z.string(),
    /** The gate whose rejection caused it. */
    gate: z.optional(z.string()),
    reason: z.string(),
    via: z.string(),
    ...signed(),
  }),
);
export type Reopening = z.infer<ReturnType<typeof reopening>>;

/** The time, tokens and cost of some attempts. An absent figure is unknown. */
export const usageSchema = once(() =>
  z.strictObject({
    run: z.string(),
    agent: z.string(),
    model: z.optional(z.string()),
    attempts: z.int(),
    ms: z.number(),
    /** Excludes cached tokens. */
    inputTokens: z.optional(z.number()),
    cachedTokens: z.optional(z.number()),
    outputTokens: z.optional(z.number()),
    costUsd: z.optional(z.number()),
    estimated: z.optional(z.boolean()),
    /** How many of the attempts `costUsd` leaves out. */
    unpriced: z.optional(z.int()),
  }),
);
export type Usage = z.infer<ReturnType<typeof usageSchema>>;

/** The status `error` means that the check could not start, was stopped, or had its asset refused. */
export const checkResultSchema = once(() =>
  z.strictObject({
    name: z.string(),
    status: z.enum(["passed", "failed", "timeout", "error"]),
    blocking: z.boolean(),
    ms: z.number(),
  }),
);
export type CheckResult = z.infer<ReturnType<typeof checkResultSchema>>;

/** What a step put on its convoy's branch. `paths` names only the first few files. */
export const landedSchema = once(() =>
  z.strictObject({
    commit: z.string(),
    files: z.int(),
    insertions: z.int(),
    deletions: z.int(),
    paths: z.array(z.string()),
  }),
);
export type Landed = z.infer<ReturnType<typeof landedSchema>>;

/** A git checkout. `branch` is "HEAD" where none is checked out. */
const checkoutSchema = () =>
  z.strictObject({
    host: z.string(),
    path: z.string(),
    branch: z.string(),
    /** For a convoy that only reads: the commit that it began on. */
    commit: z.optional(z.string()),
    /** With worktrees: the commit at the pour, for when the branch is gone. */
    base: z.optional(z.string()),
  });
export type Checkout = z.infer<ReturnType<typeof checkoutSchema>>;

/** How a convoy lands, beyond its `land` setting. */
const landingSchema = () =>
  z.strictObject({
    /** The branch to land on, if that is not the base. */
    into: z.optional(z.string()),
    squash: z.optional(z.boolean()),
    draft: z.optional(z.boolean()),
    /** The pull request is merged once it is green and approved. */
    merge: z.optional(z.boolean()),
    /** The convoys that must land first. */
    after: z.optional(z.array(z.string())),
  });
export type Landing = z.infer<ReturnType<typeof landingSchema>>;

/** A review or a comment on a pull request. `text` says who wrote it and where. */
const remarkSchema = () => z.strictObject({ id: z.string(), text: z.string(), thread: z.optional(z.string()) });
export type StoredRemark = z.infer<ReturnType<typeof remarkSchema>>;

const pullRequestSchema = () =>
  z.strictObject({
    id: z.string(),
    url: z.string(),
    /** The commit that passed the checks and was pushed. */
    head: z.string(),
    /** A later tip of the base, together with which it has passed them too. */
    checkedWith: z.optional(z.string()),
    /** The ids of the remarks that have gone to an agent. */
    heard: z.optional(z.array(z.string())),
    /** What it lacked for a merge, when a run last looked. */
    lacks: z.optional(z.string()),
    /** The rework that is under way. One with no `text` only takes in new commits. */
    round: z.optional(
      z.strictObject({
        id: z.string(),
        text: z.optional(z.string()),
        threads: z.array(z.string()),
        withBase: z.boolean(),
        isTrial: z.optional(z.boolean()),
      }),
    ),
  });
export type PullRequestMark = z.infer<ReturnType<typeof pullRequestSchema>>;

/** What decides whether a round has passed: the step's success, the first word of its result, or a value in that. */
const judgeSchema = () =>
  z.union([
    /** `isAdded`: the formula did not write it as a step. */
    z.strictObject({ by: z.enum(["outcome", "verdict"]), isAdded: z.optional(z.boolean()) }),
    z.strictObject({ by: z.literal("output"), path: z.array(z.string()), value: z.string(), isNegated: z.boolean() }),
  ]);
export type Judge = z.infer<ReturnType<typeof judgeSchema>>;

/** `path` leads to the list inside a JSON result. `vars` are the copies' own, and may have placeholders. */
const eachFields = () => ({
  path: z.optional(z.array(z.string())),
  vars: z.optional(z.record(z.string(), z.string())),
});

/** The steps of each copy, the copy itself first. `list` is the id of the step whose result has the items. */
const patternSchema = () =>
  z.strictObject({
    list: z.string(),
    ...eachFields(),
    steps: z.array(
      z.strictObject({
        ...{ key: z.string(), title: z.string(), description: z.string(), notes: z.string(), type: z.string() },
        ...{ priority: z.number(), labels: z.array(z.string()), assignee: z.optional(z.string()) },
        ...{ human: z.boolean(), parent: z.optional(z.string()), needs: z.array(z.string()) },
        ...{ holds: z.optional(z.string()), lists: z.optional(z.boolean()), judge: z.optional(judgeSchema()) },
        metadata: z.record(z.string(), z.unknown()),
        waitsFor: z.optional(z.strictObject({ spawner: z.string(), any: z.boolean() })),
        await: z.optional(awaitSchema()),
        each: z.optional(z.strictObject(eachFields())),
        settings: settingsSchema(),
      }),
    ),
  });
export type Pattern = z.infer<ReturnType<typeof patternSchema>>;

/** What an agent wants to do: a whole command if `tool` is "shell", and otherwise that tool's input. */
const requestSchema = () =>
  z.strictObject({
    tool: z.string(),
    text: z.string(),
    /** A secret is hidden in the text, so the same text may stand for another request. */
    masked: z.optional(z.boolean()),
  });
export type PermissionRequest = z.infer<ReturnType<typeof requestSchema>>;

export const spendingSchema = once(() =>
  z.pick(usageSchema(), { inputTokens: true, cachedTokens: true, outputTokens: true, costUsd: true }),
);
export type Spent = z.infer<ReturnType<typeof spendingSchema>>;

/** An id goes on a command line, so it must not look like a flag. */
export const isSessionId = (id: string): boolean => /^\w[\w.:-]{0,199}$/.test(id);

/** An agent's own record of its conversation, which is on one host. */
const sessionSchema = () =>
  z.strictObject({
    id: z.string().check(z.refine(isSessionId)),
    agent: z.string(),
    model: z.optional(z.string()),
    host: z.string(),
    /** These two decide where some CLIs keep a session. */
    isolated: z.boolean(),
    asks: z.boolean(),
    /** How its agent left it. `cut` is anything but a report of done or a failure. */
    ended: z.enum(["done", "failed", "cut"]),
    /** What its attempts have been charged, for a CLI that tells the figures of the whole session. */
    charged: spendingSchema(),
  });
export type SessionMark = z.infer<ReturnType<typeof sessionSchema>>;

export const VERDICTS = ["failed", "stuck", "parked", "stopped", "occupied", "waiting", "gated", "complete"] as const;

/** `metadata.convoy`: fixed when the issue is made. Only `set` and `land` change it. */
export const frozenSchema = once(() =>
  sparseObject({
    v: () => z.literal(FORMAT),
    settings: settingsSchema,

    // On a step.
    key: () => z.string(),
    order: () => z.number(),
    human: () => z.boolean(),
    /** Marks the step that comes after every other, and must pass the checks whose `when` is final. */
    final: () => z.boolean(),
    /** The step's part in the convoy's landing. */
    role: () => z.enum(["land", "pull-request", "remark"]),
    /** On a gate: what a yes admits. It is kept out of the description, which agents are given. */
    remark: remarkSchema,
    /** The formula's suggested assignee. In bd's own field it would bar everyone else's claim. */
    assignee: () => z.string(),
    /** The id of the step that this gate guards. */
    holds: () => z.string(),
    /** The steps that it needs and that have no bead, so that no edge can lead to them. */
    needs: () => z.array(z.string()),
    /** A copy of the edge's options, because bd's import drops an edge's metadata. */
    waitsFor: () => z.strictObject({ spawner: z.string(), any: z.boolean(), alsoBlocks: z.boolean() }),
    /** On a step with `for_each`. */
    pattern: patternSchema,
    /** On each step of a copy. The copy itself also has its item, and that item's place in the list. */
    copy: () =>
      z.strictObject({ of: z.string(), number: z.int(), item: z.optional(z.string()), place: z.optional(z.int()) }),
    /** Its result must be a list. */
    lists: () => z.boolean(),
    /** On a gate: the id of the step whose many items it asks about. */
    counts: () => z.string(),
    /** It ends each round, and sends one that has not passed back to its `rework`. */
    judge: judgeSchema,
    /** For a step made by `add`: the steps that must wait for it. */
    added: () =>
      z.strictObject({
        blocks: z.array(z.string()),
        question: z.optional(z.boolean()),
        /** The id of the secret scan's alarm that a yes lets through. */
        alarm: z.optional(z.string()),
        byWorker: z.optional(z.boolean()),
        /** On a gate: what a yes allows the step that it blocks. */
        request: z.optional(requestSchema()),
        /** On a message, which is closed from the start with its text: the id of the step or convoy that it is for. */
        told: z.optional(z.string()),
        ...signed(),
      }),

    // On the root.
    formula: () => z.string(),
    vars: () => z.record(z.string(), z.string()),
    /** The variables whose values are stored masked, by their names in the environment. */
    secrets: () => z.array(z.string()),
    /** The pour made ROOT.1 to ROOT.steps. */
    steps: () => z.int(),
    /** A digest of all that the pour made, which `set` and `add` leave as it is. */
    digest: () => z.string(),
    landing: landingSchema,
    /** When an issue or epic of the user's was adopted, and took the project's rules. */
    adoptedAt: () => z.string(),
  }),
);
export type Frozen = z.infer<ReturnType<typeof frozenSchema>>;

/** `metadata.convoy_state`: what bd's own fields cannot say about the work. */
export const marksSchema = once(() =>
  sparseObject({
    v: () => z.literal(FORMAT),

    // On a step.
    /** The claim counts only while the assignee carries the same token. */
    claim: () =>
      z.strictObject({
        token: z.string(),
        at: z.string(),
        process: z.optional(processSchema()),
        /** The host of a claim that has no process. */
        host: z.optional(z.string()),
        /** The command or worker that does the step. The claim outlasts `process` for as long as this one runs. */
        exec: z.optional(processSchema()),
        /** The holder. convoy removes this when it takes the claim away, so a claim that bd ended still has it. */
        by: z.optional(z.string()),
        /** A digest of the host and checkout in which the claim was made. */
        checkout: z.optional(z.string()),
        /** For a holder with no name of its own: the programs above it, nearest first, each as PID:START. */
        programs: z.optional(z.array(z.string())),
        /** The same of a holder of that name who was put out, and still runs. */
        oustedPrograms: z.optional(z.array(z.string())),
      }),
    /** The assignee whose inputs were reopened while it worked. */
    outdated: () => z.string(),
    left: () =>
      z.strictObject({
        holder: z.string(),
        why: z.enum(["died", "forced", "outdated", "stopped"]),
        at: z.string(),
      }),
    /** The last few holders before `left` who were put out of the step and have not claimed it since. */
    ousted: () => z.array(z.string()),
    /** How many of the step's worktrees were left to holders who were put out, and may still write in them. */
    worktreesLeft: () => z.int(),
    /** The step has been begun, and only convoy's own close counts. */
    unproven: () => z.boolean(),
    /** The reason of a close in bd that was taken back. It is the holder's report. */
    reported: () => z.string(),
    /** Digests of the last few results that a rework took away. */
    undone: () => z.array(z.string()),
    /** On a gate: the work that was approved, or that GitHub passed. `steps` and the uncommitted `edits` are digests. */
    shown: () =>
      z.strictObject({
        steps: z.string(),
        commit: z.optional(z.string()),
        edits: z.optional(z.string()),
        /** How those edits have changed since, other than by a step that the gate let go ahead. */
        edited: z.optional(z.string()),
        /** The branch that its pull request was merged into. */
        base: z.optional(z.string()),
      }),
    /** On a gate: its last few earlier waits for a person, and how each ended. */
    waits: () => z.array(z.strictObject({ from: z.string(), to: z.string(), how: z.string() })),
    /** On a step with `for_each`: its copies, of `size` steps each. `list` is a digest of the result that they are for. */
    grown: () =>
      z.strictObject({
        list: z.optional(z.string()),
        first: z.int(),
        count: z.int(),
        size: z.int(),
        /** Until every copy is stored: that result, and who makes the copies. */
        making: z.optional(z.strictObject({ result: z.string(), host: z.string(), at: z.string() })),
      }),
    /** On a GitHub step: the commit that its pull request became. */
    merged: () => z.string(),
    /** When a wait began again: the clock was set back, or a rejected gate was asked again. On a root: after a cancel. */
    restarted: () => z.string(),
    failure: reasoned,
    reopened: reopening,
    reworks: () => z.int(),
    /** A result that has not passed yet. `stamp` is a digest of its inputs, and is set until the result is verified. */
    offer: () =>
      z.strictObject({
        result: z.string(),
        stamp: z.optional(z.string()),
        /** The host that has the result's files. */
        host: z.optional(z.string()),
        /** The commit that was about to be pushed for the result. */
        commit: z.optional(z.string().check(z.regex(/^[0-9a-f]{40,64}$/))),
      }),
    /** What the secret scan found in the last result. */
    alarm: () => z.strictObject({ id: z.string(), where: z.string() }),
    checked: () => z.array(checkResultSchema()),
    landed: landedSchema,
    /** What its agent left for a person to look at. */
    open: () => z.array(z.string()),
    /** What its last holder was shown of the issue: digests of its text and its notes, and the number of its comments. */
    seen: () => z.strictObject({ text: z.string(), notes: z.string(), comments: z.int() }),
    /** The session of its last attempt under a run. */
    session: sessionSchema,
    /** On a finished step: a person has its session open, or left it without its edits being looked for. */
    attached: () => z.strictObject(signed()),
    /** How many of its messages its last holder has been given. */
    heard: () => z.int(),
    /** On a request that was approved: whether that holds for every time, or has been used for its one. */
    allowed: () => z.enum(["always", "used"]),
    /** The step's work has been sent back once for a merge conflict. */
    conflicted: () => z.boolean(),
    /** This mark counts only while the close reason begins with `opening`, because bd stores the two separately. */
    ended: () =>
      z.strictObject({
        how: z.enum(["done", "approved", "skipped"]),
        opening: z.string(),
        via: z.string(),
        ...signed(),
      }),

    // On a step, or on the root where one agent takes the whole convoy.
    attempts: () =>
      z.strictObject({
        used: z.int(),
        notBefore: z.optional(z.string()),
        /** When the pause began. */
        pausedAt: z.optional(z.string()),
        /** The agent whose rate limit `notBefore` waits out, and how many such waits there have been in a row. */
        limit: z.optional(z.strictObject({ agent: z.string(), waits: z.int() })),
      }),
    /** `last` is the token of the attempt that was added last, so that none is added twice. */
    spent: () => z.strictObject({ last: z.string(), usage: z.array(usageSchema()) }),

    /** On an issue whose work is finished: where that is, and whether it has reached the base. */
    finished: () =>
      z.strictObject({ branch: z.string(), commit: z.optional(z.string()), isMerged: z.optional(z.boolean()) }),

    // On the root.
    /** The latest run. It holds the convoy while the root is in progress with its id as the assignee. */
    run: () =>
      z.strictObject({
        id: z.string(),
        at: z.string(),
        process: processSchema(),
        /** The run has `--open`, so it takes any open convoy that it has room for. */
        open: z.optional(z.boolean()),
        /** The run has an agent, a model, rights or a budget of its own, which only `resume` keeps. */
        hasFlags: z.optional(z.boolean()),
        /** This run or an earlier one had `--ask`, which then holds until a run has `--no-ask`. */
        asks: z.optional(z.boolean()),
        /** The root's status and assignee from before the run, which are restored when it leaves. */
        was: z.optional(z.strictObject({ inProgress: z.boolean(), assignee: z.string() })),
        ended: z.optional(
          z.strictObject({
            verdict: z.enum([...VERDICTS, "died"]),
            detail: z.string(),
            hint: z.string(),
            /** A digest of the steps as the run left them. */
            steps: z.string(),
            /** Who took the convoy over from the run's host. */
            takenBy: z.optional(z.string()),
          }),
        ),
      }),
    /** What `plan` spent on its formula. */
    planned: () => z.array(usageSchema()),
    /** Where the work is done, or with worktrees where it started from. */
    checkout: checkoutSchema,
    /** On one issue: it has children of the user's, so a read must look for closed ones too. */
    hasChildren: () => z.boolean(),
    /** A rework that is decided but not yet written to every step. */
    reopening,
    cancelled: reasoned,
    pullRequest: pullRequestSchema,
    added: () => z.array(z.string()),
    /** For a molecule that bd poured: the formula that its lost marks came from, and [id, key] in order. */
    adopted: () =>
      z.strictObject({
        formula: z.string(),
        keys: z.array(z.tuple([z.string(), z.string()])),
        /** The formula's guards that bd dropped, until a person accepts that. */
        dropped: z.optional(z.array(z.string())),
      }),
  }),
);
export type Marks = z.infer<ReturnType<typeof marksSchema>>;

const workShape = () => ({
  status: z.string(),
  assignee: z.string(),
  closeReason: z.string(),
  closedAt: z.optional(z.string()),
});

/** `metadata.convoy_issue`, on an issue of the user's: where convoy has it, apart from what bd shows. */
export const trackingSchema = once(() =>
  z.strictObject({
    v: z.literal(FORMAT),
    /** The convoy that it is the root or a step of, and how often that has started afresh. */
    mol: z.string(),
    round: z.int(),
    /** The assignee that it gets back when a claim ends. */
    owner: z.string(),
    /** What convoy left in bd. Anything else there is a person's change. */
    wrote: z.strictObject({ status: z.string(), assignee: z.string() }),
    work: z.strictObject(workShape()),
    /** On a root: the steps that have no issue of their own. */
    steps: z.optional(
      z.array(
        z.strictObject({
          id: z.string(),
          title: z.string(),
          description: z.string(),
          ...workShape(),
          createdAt: z.string(),
          updatedAt: z.string(),
          edges: z.array(z.strictObject({ to: z.string(), type: z.string() })),
          await: z.optional(awaitSchema()),
          frozen: frozenSchema(),
          marks: marksSchema(),
        }),
      ),
    ),
  }),
);
export type Tracking = z.infer<ReturnType<typeof trackingSchema>>;
