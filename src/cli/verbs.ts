import type { Flag, Verb } from "./verb.ts";

const MOL: Flag = { flags: "--mol <id>", help: "the convoy, when several are open" };
const TOKEN: Flag = { flags: "--token <token>", help: "refuse unless this is the token of the present claim" };
const SAW: Flag = {
  flags: "--token <token>",
  help: "refuse if the work has changed since convoy gates gave this token",
};
const CLAIM_NEXT: Flag = { flags: "--claim", help: "also claim the next ready step" };
const OPEN: Flag = { flags: "--open", help: "every open convoy" };
const VAR: Flag = { flags: "--var <name=value>", help: "a variable's value", repeats: true };
const reason = (help: string): Flag => ({ flags: "--reason <text>", help, required: true });

const [START, LOOP, PEOPLE, LOOK, MEND, SETUP] = [
  "Start:",
  "The loop, for agents (prints JSON):",
  "Gates, for people:",
  "Look and wait:",
  "Change course:",
  "Set up:",
];
const formulas = () => import("./handlers/formulas.ts");
const loop = () => import("./handlers/loop.ts");
const gates = () => import("./handlers/gates.ts");
const inspect = () => import("./handlers/inspect.ts");
const mend = () => import("./handlers/mend.ts");
const setup = () => import("./handlers/setup.ts");

export const OVERVIEW: Verb = {
  usage: "convoy",
  group: LOOK,
  summary: "where things stand",
  examples: [],
  load: async () => (await inspect()).overview,
};

export const VERBS: Verb[] = [
  {
    usage: "pour <formula>",
    group: START,
    summary: "make a convoy from a formula's name or file, and print its id",
    flags: [
      VAR,
      {
        flags: "--skip <key|label>",
        help: "leave steps out; those after them still wait for those before",
        repeats: true,
      },
      { flags: "--human <key>", help: "make a step a gate for a person", repeats: true },
      { flags: "--title <text>", help: "the convoy's title" },
      { flags: "--dry-run", help: "show the order, the gates and the commands, and write nothing" },
    ],
    examples: ["convoy pour tour", 'convoy pour feature --var request="Export a report as CSV" --dry-run'],
    load: async () => (await formulas()).pour,
  },
  {
    usage: "formulas",
    group: START,
    summary: "list the formulas that can be poured by name",
    examples: ["convoy formulas"],
    load: async () => (await formulas()).formulas,
  },
  {
    usage: "validate <formula...>",
    group: START,
    summary: "report every problem in formulas, with its line",
    flags: [VAR, { flags: "--strict", help: "fail on warnings too" }],
    examples: ["convoy validate .convoy/formulas/*.toml --strict"],
    load: async () => (await formulas()).validate,
  },
  {
    usage: "next [mol]",
    group: LOOP,
    summary: "say what to do now",
    details: 'The answer\'s "state" is step, gate, blocked or complete, and its "hint" is what to type.',
    flags: [{ flags: "--claim", help: "claim that step at once, so that parallel callers get different ones" }, MOL],
    examples: ["convoy next", "convoy next cv-mol-k3f9x --claim"],
    alwaysJson: true,
    load: async () => (await loop()).next,
  },
  {
    usage: "claim <step>",
    group: LOOP,
    summary: "take a ready step, so that nobody else does",
    flags: [MOL],
    examples: ["convoy claim cv-mol-k3f9x.2", "convoy claim build --as reviewer-1"],
    alwaysJson: true,
    load: async () => (await loop()).claim,
  },
  {
    usage: "done <step>",
    group: LOOP,
    summary: "close a step with its result, and say what is next",
    details: "The result is handed to the steps that need this one. Repeating the command with the same text is safe.",
    flags: [
      { flags: "--result <text>", help: "what the next steps need to know" },
      { flags: "--result-file <file>", help: "the result from a file, or - for standard input" },
      CLAIM_NEXT,
      TOKEN,
      MOL,
    ],
    examples: [
      'convoy done build --result "Added src/csv.ts; npm test passes"',
      "convoy done build --result-file notes.md --claim",
    ],
    alwaysJson: true,
    load: async () => (await loop()).done,
  },
  {
    usage: "exec <step>",
    group: LOOP,
    summary: "run a command step, and close or fail it by its exit code",
    details: "Its output goes to standard error, and the end of it becomes the result.",
    flags: [CLAIM_NEXT, TOKEN, MOL],
    examples: ["convoy exec test"],
    alwaysJson: true,
    load: async () => (await import("./handlers/exec.ts")).exec,
  },
  {
    usage: "gates [mol]",
    group: PEOPLE,
    summary: "list every waiting gate, with its question and inputs",
    flags: [MOL],
    examples: ["convoy gates"],
    load: async () => (await gates()).gates,
  },
  {
    usage: "approve [gate]",
    group: PEOPLE,
    summary: "answer a gate with yes",
    details: "On a terminal, leave out the gate to pick one.",
    flags: [{ flags: "--note <text>", help: "your answer, handed to the steps after the gate" }, SAW, MOL],
    examples: ['convoy approve ship --note "Go, but announce it first"'],
    load: async () => (await gates()).approve,
  },
  {
    usage: "reject [gate]",
    group: PEOPLE,
    summary: "answer a gate with no, and perhaps send the work back",
    details: "On a terminal, leave out the gate to pick one.",
    flags: [
      { flags: "--reason <text>", help: "why; the steps that are done again get it as an input" },
      { flags: "--rework <step>", help: "do this step and all after it again (default: the gate's convoy.rework)" },
      { flags: "--no-rework", help: "fail the gate even if it has convoy.rework" },
      SAW,
      MOL,
    ],
    examples: ['convoy reject ship --reason "Dates are in the wrong zone" --rework build'],
    load: async () => (await gates()).reject,
  },
  {
    usage: "list",
    group: LOOK,
    summary: "list the open convoys",
    flags: [{ flags: "--all", help: "finished and cancelled ones too" }],
    examples: ["convoy list --all"],
    load: async () => (await inspect()).list,
  },
  {
    usage: "status [mol]",
    group: LOOK,
    summary: "show a convoy's steps",
    details: "✓ done  ▸ ready  ◐ claimed  · blocked  ✗ failed  ↷ skipped  ⊘ cancelled",
    flags: [{ flags: "--format <format>", help: "draw the graph", choices: ["mermaid", "dot"] }, MOL],
    examples: ["convoy status", "convoy status --format dot | dot -Tsvg > convoy.svg"],
    load: async () => (await inspect()).status,
  },
  {
    usage: "show <step>",
    group: LOOK,
    summary: "show one step's instructions, inputs, result and history",
    flags: [MOL],
    examples: ["convoy show build"],
    load: async () => (await inspect()).show,
  },
  {
    usage: "wait [mol...]",
    group: LOOK,
    summary: "sleep until convoys settle; the exit code says how",
    details: "Exits 0 complete (or ready), 2 stuck, 3 gated, 4 timeout.",
    flags: [
      {
        flags: "--until <what>",
        help: "ready: also wake when a step can be claimed; complete: sleep through gates",
        choices: ["settled", "ready", "complete"],
      },
      { flags: "--seen <gate>", help: "a gate that need not wake you again", repeats: true },
      { flags: "--any", help: "wake when the first convoy settles, not the last" },
      { flags: "--timeout <duration>", help: "give up after this long (default: never)" },
      {
        flags: "--idle <duration>",
        help: "call it stuck when ready steps lie this long untouched (default: 15m; 0 is never)",
      },
      { flags: "--every <duration>", help: "how often to ask a Dolt server (default: 5s) and GitHub (default: 30s)" },
      OPEN,
      { ...MOL, help: "one more convoy" },
    ],
    examples: ["convoy wait cv-mol-k3f9x", "convoy wait --open --any --timeout 8h"],
    load: async () => (await import("./handlers/wait.ts")).wait,
  },
  {
    usage: "unclaim <step>",
    group: MEND,
    summary: "give a claimed step back",
    flags: [{ flags: "--force", help: "end someone else's claim" }, TOKEN, MOL],
    examples: ["convoy unclaim build"],
    load: async () => (await mend()).unclaim,
  },
  {
    usage: "fail <step>",
    group: MEND,
    summary: "say that a step cannot be done; nothing after it starts",
    flags: [reason("why; the next attempt gets it as an input"), TOKEN, MOL],
    examples: ['convoy fail build --reason "The API needs a key that I do not have"'],
    load: async () => (await mend()).fail,
  },
  {
    usage: "retry [mol|step]",
    group: MEND,
    summary: "put failed steps back on offer (a rejected gate only by name)",
    flags: [OPEN, MOL],
    examples: ["convoy retry build", "convoy retry --open"],
    load: async () => (await mend()).retry,
  },
  {
    usage: "skip <step>",
    group: MEND,
    summary: "pass over a step whose turn has come (never a gate)",
    flags: [reason("why, for the record"), MOL],
    examples: ['convoy skip docs --reason "Nothing that users see has changed"'],
    load: async () => (await mend()).skip,
  },
  {
    usage: "reopen <step>",
    group: MEND,
    summary: "do a step and all after it again",
    details: "Earlier results stay in each step's history.",
    flags: [reason("why; the reopened steps get it as an input"), MOL],
    examples: ['convoy reopen design --reason "It must work offline too"'],
    load: async () => (await mend()).reopen,
  },
  {
    usage: "add <title>",
    group: MEND,
    summary: "add a step that was found along the way, and print its id",
    flags: [
      { flags: "--key <key>", help: "its short name (default: from the title)" },
      { flags: "--description <text>", help: "its instructions" },
      { flags: "--needs <step>", help: "a step that comes before it", repeats: true },
      { flags: "--blocks <step>", help: "a step that must wait for it", repeats: true },
      { flags: "--human", help: "make it a gate for a person" },
      MOL,
    ],
    examples: ['convoy add "Migrate the old exports" --needs build --blocks ship'],
    load: async () => (await mend()).add,
  },
  {
    usage: "set <step|mol> <key=value...>",
    group: MEND,
    summary: "mend a setting that was frozen at the pour, on record",
    details: "A step has run, rework, timeout and max_rework; a convoy, the last two. KEY= removes one.",
    flags: [MOL],
    examples: ['convoy set test run="npm test" timeout=1h'],
    load: async () => (await mend()).set,
  },
  {
    usage: "cancel [mol]",
    group: MEND,
    summary: "end a convoy for good",
    flags: [reason("why, for the record"), MOL],
    examples: ['convoy cancel cv-mol-k3f9x --reason "The feature was dropped"'],
    load: async () => (await mend()).cancel,
  },
  {
    usage: "init",
    group: SETUP,
    summary: "write a commented config, and give agents the skill (optional)",
    flags: [{ flags: "--agent <name>", help: "claude, codex, opencode, gemini, copilot or cursor", repeats: true }],
    examples: ["convoy init --agent claude --agent codex"],
    load: async () => (await setup()).init,
  },
  {
    usage: "trust [mol]",
    group: SETUP,
    summary: "read the commands of a convoy that was poured elsewhere, and let them run here",
    flags: [{ flags: "--yes", help: "do not ask" }, MOL],
    examples: ["convoy trust app-mol-k3f9x"],
    load: async () => (await setup()).trust,
  },
  {
    usage: "migrate",
    group: SETUP,
    summary: "move the local store's convoys into beads",
    examples: ["bd init && convoy migrate"],
    load: async () => (await setup()).migrate,
  },
  {
    usage: "doctor",
    group: SETUP,
    summary: "check the tools, the store, its lock and the claims",
    examples: ["convoy doctor"],
    load: async () => (await setup()).doctor,
  },
];
