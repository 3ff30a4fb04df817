import type { Flag, Verb } from "./input/verb.ts";

const flag = (flags: string, help: string, more?: Partial<Flag>): Flag => ({ flags, help, ...more });

const MOL = flag("--mol <id>", "the convoy, when several are open");
const TOKEN = flag("--token <token>", "refuse unless this is the token of the present claim");
const GATE_TOKEN = flag("--token <token>", "refuse if the work has changed since convoy gates gave this token");
const CLAIM_NEXT = flag("--claim", "also claim the next ready step");
const OPEN = flag("--open", "every open convoy");
const EVERY = flag("--every <duration>", "how often to ask a Dolt server (default: 5s) and GitHub (default: 30s)");
const VARS: Flag[] = [
  flag("--var <name=value>", "a variable's value", { repeats: true }),
  flag("--var-file <name=file>", "a variable's value from a file, or - for standard input", { repeats: true }),
];
const AGENT = flag("--agent <name>", "claude, codex, opencode, gemini, copilot, cursor or one from the config");
const OWN_CONFIG = flag("--no-config-isolation", "let workers have your own hooks, memory and MCP servers");
const ASKING = [
  flag("--ask", "put each command that allow does not list to a person, as a gate"),
  flag("--no-ask", "stop asking in a convoy whose last run asked"),
  flag("--smart", "the same, but a judge lets through what it finds safe"),
  flag("--smart-model <model>", "the judge: a model, an agent or AGENT:MODEL (default: the worker's, at economy)"),
];
const MODEL = flag("--model <model>", "a model, an alias, or economy, standard or premium");
const ATTEMPTS = flag("--attempts <n>", "how often an agent may fail at a step (default: 4)");
const BUDGET = flag("--budget <usd>", "the most that this run may spend");
const JOBS = flag("--jobs <n>", "how many workers at once (default: 4)");
const DETACH = flag("--detach", "go on in the background, and print the run's id");
const STRICT = flag("--strict", "exit 3 if gated, and 2 if parked, stopped, occupied or waiting");
const VERBOSE = flag("--verbose", "also show what workers say and do");
const QUIET = flag("--quiet", "show only the summary");
const LANDING = [
  flag("--land", "once the steps are done, merge the branch into its base, as convoy land does"),
  flag("--pr", "once the steps are done, push the branch and open a pull request"),
];
const UNTIL = [
  flag("--until <time>", "start nothing after this time of day, such as 07:00, and let workers finish"),
  flag("--for <duration>", "the same, after this long"),
];
const READY = [
  flag("--ready", "take the issues that bd ready offers, by priority and then age"),
  flag("--label <label>", "with --ready, only issues that have it", { repeats: true }),
  flag("--exclude-label <label>", "with --ready, none that has it", { repeats: true }),
  flag("--parent <id>", "with --ready, only issues inside this one"),
  flag("--type <type>", "with --ready, only issues of this type", { repeats: true }),
  flag("--priority <range>", "with --ready, only these priorities, as in 1 or 0-2", { repeats: true }),
];
const reason = (help: string): Flag => flag("--reason <text>", help, { required: true });

const POURING: Flag[] = [
  ...VARS,
  flag("--skip <key|label>", "leave steps out; those after them still wait for those before", { repeats: true }),
  flag("--human <key>", "make a step a gate for a person", { repeats: true }),
  flag("--title <text>", "the convoy's title"),
  flag("--isolation <kind>", "worktree gives each step a checkout of its own, and lands the work on one branch", {
    choices: ["none", "worktree"],
  }),
];

const formulas = () => import("./handlers/formulas.ts");
const loop = () => import("./handlers/loop.ts");
const gates = () => import("./handlers/gates.ts");
const inspect = () => import("./handlers/inspect.ts");
const live = () => import("./handlers/live.ts");
const mend = () => import("./handlers/mend.ts");
const runs = () => import("./handlers/runs.ts");
const talk = () => import("./handlers/talk.ts");
const setup = () => import("./handlers/setup.ts");

export const OVERVIEW: Verb = {
  usage: "convoy",
  summary: "where things stand",
  examples: [],
  load: async () => (await inspect()).overview,
};

/** The verbs under their headings in the help. */
export const GROUPS: Record<string, Verb[]> = {
  "Start:": [
    {
      usage: "plan [request...]",
      starts: true,
      summary: "have a read-only agent plan a request as a formula, and offer to run it",
      details: "The formula is saved in .convoy/formulas. With no terminal and no --yes, nothing is run.",
      flags: [
        flag("--file <file>", "the request from a file, or - for standard input"),
        flag("--yes", "run it without asking"),
        flag("--dry-run", "plan and save it, and do not ask"),
        AGENT,
        flag("--model <model>", "the planner's model; the steps have their tiers"),
        flag("--budget <usd>", "the most that planning and the run may spend together"),
        ...[...LANDING, ...UNTIL, JOBS, ...ASKING, OWN_CONFIG, DETACH, STRICT, VERBOSE, QUIET],
      ],
      examples: ['convoy plan "Export a report as CSV"', "convoy plan --file prd.md --yes --budget 20"],
      load: async () => (await import("./handlers/plan.ts")).plan,
    },
    {
      usage: "pour <formula>",
      starts: true,
      summary: "make a convoy from a formula's name or file, and print its id",
      flags: [...POURING, flag("--dry-run", "show the order, the gates and the commands, and write nothing")],
      examples: ["convoy pour tour", 'convoy pour feature --var request="Export a report as CSV" --dry-run'],
      load: async () => (await formulas()).pour,
    },
    {
      usage: "formulas",
      summary: "list the formulas that can be poured by name",
      examples: ["convoy formulas"],
      load: async () => (await formulas()).formulas,
    },
    {
      usage: "validate <formula...>",
      summary: "report every problem in formulas, with its line",
      flags: [...VARS, flag("--strict", "fail on warnings too")],
      examples: ["convoy validate .convoy/formulas/*.toml --strict"],
      load: async () => (await formulas()).validate,
    },
    {
      usage: "import <file>",
      summary: "print the formula that another tool's file stands for",
      details:
        "It reads series.toml, *.convoy.yml, .convoy/config.yaml:PIPELINE and .convoys/NAME.md. validate, pour and run take them as they are.",
      flags: [flag("--lossy", "drop limits that convoy cannot keep, with a warning")],
      examples: ["convoy import search.convoy.yml > search.formula.toml"],
      load: async () => (await formulas()).importing,
    },
  ],
  "Run unattended:": [
    {
      usage: "run [mol|issue|formula...]",
      starts: true,
      summary: "start agents and commands until nothing more can be done",
      details:
        "A formula is poured first, unless the same convoy is open. Running it again resumes.\nExits 1 failed, 2 stuck, 130 interrupted, and otherwise 0.",
      flags: [
        MOL,
        OPEN,
        ...READY,
        flag("--limit <n>", "with --ready, take at most this many"),
        flag("--discovered", "with --ready, also take the issues that this run's workers file"),
        flag("--yes", "with --ready, do not ask first"),
        flag("--formula <name>", "take each issue through this formula"),
        ...UNTIL,
        AGENT,
        MODEL,
        flag("--allow <rule>", 'lift a built-in denial, such as "git push", or under --ask let a command run', {
          repeats: true,
        }),
        flag("--agent-per <what>", "a fresh agent for each step (default), or one for a whole convoy", {
          choices: ["step", "molecule"],
        }),
        ...ASKING,
        OWN_CONFIG,
        JOBS,
        ATTEMPTS,
        flag("--retry-delay <duration>", "the pause after a first failure, which then doubles (default: 30s)"),
        BUDGET,
        flag("--follow", "stay at gates and with pull requests, and with --open or --ready take new work"),
        ...LANDING,
        EVERY,
        DETACH,
        flag("--dry-run", "show who would do what, and start nothing"),
        STRICT,
        VERBOSE,
        QUIET,
        flag("--new", "pour the formula even if the same convoy is open"),
        ...POURING,
      ],
      examples: [
        "convoy run tour",
        "convoy run app-a1b --land",
        'convoy run feature --var request="Export a report as CSV" --budget 20',
        "convoy run --ready --until 07:00 --budget 30",
        "convoy run --open --follow --detach",
      ],
      load: async () => (await import("./handlers/run.ts")).run,
    },
    {
      usage: "resume [mol|run]",
      starts: true,
      summary: "go on with the newest unfinished run, with its flags and what is left of its budget",
      details: "Its failed steps are requeued. It exits as run does.",
      flags: [
        MOL,
        flag("--budget <usd>", "the most to spend from now on, in place of what is left"),
        flag("--dry-run", "show how it would go on, and start nothing"),
        ...[...UNTIL, DETACH, STRICT, VERBOSE, QUIET],
      ],
      examples: ["convoy resume --dry-run"],
      load: async () => (await import("./handlers/run.ts")).resume,
    },
    {
      usage: "land [mol...]",
      summary: "merge finished convoys into their base once all checks pass there, or open pull requests",
      details:
        "A conflict or a red check goes to an agent. Repeating the command is safe.\nExits 0 landed or opened, 1 failed, 2 held up, 3 gated.",
      flags: [
        flag("--all", "every finished convoy whose work its base lacks"),
        flag("--squash", "land each as one commit"),
        flag("--into <branch>", "the branch to land on (default: the convoy's base)"),
        flag("--pr", "push the branch and open a pull request, or update it"),
        flag("--draft", "with --pr, open it as a draft"),
        flag("--follow", "stay, and send red CI, reviews and conflicts to an agent"),
        flag("--merge", "with --pr, follow it, and merge it once it is green and approved"),
        flag("--dry-run", "show what would land and what conflicts, and change nothing"),
        ...[
          AGENT,
          MODEL,
          ATTEMPTS,
          BUDGET,
          ...UNTIL,
          ...ASKING,
          OWN_CONFIG,
          EVERY,
          DETACH,
          VERBOSE,
          QUIET,
          { ...MOL, help: "one more convoy" },
        ],
      ],
      examples: ["convoy land --all --dry-run", "convoy land cv-mol-k3f9x --pr --follow"],
      load: async () => (await import("./handlers/run.ts")).land,
    },
    {
      usage: "runs",
      summary: "list live and past runs",
      flags: [flag("--all", "more than the last 20")],
      examples: ["convoy runs"],
      load: async () => (await runs()).runs,
    },
    {
      usage: "stop [run|mol]",
      summary: "stop a run, or its work on one convoy; its steps are given back at no cost",
      flags: [
        flag("--drain", "start nothing new, and let its workers finish"),
        flag("--force", "take the convoy from a run that cannot be reached from here"),
      ],
      examples: ["convoy stop", "convoy stop cv-mol-k3f9x"],
      load: async () => (await runs()).stop,
    },
    {
      usage: "takeover <host>",
      summary: "put all that a dead host holds back in the queue",
      details:
        "Other hosts go on by themselves once its lease is out, where they can reach its work. This is for the rest. If it comes back, it stops its workers, and their results go to the history.",
      examples: ["convoy takeover build-2"],
      load: async () => (await runs()).takeover,
    },
    {
      usage: "logs [step|mol|run]",
      summary: "show what workers said and did (default: in the newest run)",
      flags: [
        flag("-f, --follow", "go on until the step or the run ends"),
        flag("--raw", "the workers' own output"),
        MOL,
      ],
      examples: ["convoy logs build -f"],
      load: async () => (await runs()).logs,
    },
    {
      usage: "report [mol|run]",
      summary: "total time, tokens and cost by step, model and run; with --since, sum up a night",
      flags: [
        flag("--since <duration>", "what needs you, what can land, and what all convoys have spent in that time"),
        flag("--markdown", "with --since, print Markdown"),
        ...[flag("--csv", "print CSV"), OPEN, MOL],
      ],
      examples: ["convoy report --since 12h", "convoy report run-k3f9x2 --csv"],
      load: async () => (await runs()).report,
    },
  ],
  "The loop:": [
    {
      usage: "next [mol]",
      summary: "say what to do now",
      details: 'The answer\'s "state" is step, gate, blocked or complete, and its "hint" is what to type.',
      flags: [flag("--claim", "claim that step at once, so that parallel callers get different ones"), MOL, ...READY],
      examples: ["convoy next", "convoy next --ready --claim", "convoy next cv-mol-k3f9x --claim"],
      alwaysJson: true,
      load: async () => (await loop()).next,
    },
    {
      usage: "claim <step>",
      summary: "take a ready step, so that nobody else does",
      flags: [MOL],
      examples: ["convoy claim cv-mol-k3f9x.2", "convoy claim build --as reviewer-1"],
      alwaysJson: true,
      load: async () => (await loop()).claim,
    },
    {
      usage: "done [step]",
      summary: "close a step with its result, and say what is next",
      details:
        "The result is handed to the steps that need this one. Repeating the command with the same text is safe.\nIts checks run first. A red one exits 6, and the step stays yours.",
      flags: [
        flag("--result <text>", "what the next steps need to know"),
        flag("--result-file <file>", "the result from a file, or - for standard input"),
        flag("--open <point>", "something that the user should look at, for convoy report --since", { repeats: true }),
        flag("--found <issue>", "other work, to file in beads: a title, and details on further lines", {
          repeats: true,
        }),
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
      summary: "run a command step, and close or fail it by its exit code",
      details: "Its output goes to standard error, and the end of it becomes the result.",
      flags: [CLAIM_NEXT, TOKEN, MOL],
      examples: ["convoy exec test"],
      alwaysJson: true,
      load: async () => (await import("./handlers/exec.ts")).exec,
    },
  ],
  "Gates:": [
    {
      usage: "gates [mol]",
      summary: "list every waiting gate, with its question and inputs",
      flags: [MOL],
      examples: ["convoy gates"],
      load: async () => (await gates()).gates,
    },
    {
      usage: "approve [gate]",
      summary: "answer a gate with yes",
      details: "On a terminal, leave out the gate to pick one.",
      flags: [
        flag("--note <text>", "your answer, handed to the steps after the gate"),
        flag("--always", "for a worker's request: allow exactly this from now on"),
        GATE_TOKEN,
        MOL,
      ],
      examples: ['convoy approve ship --note "Go, but announce it first"'],
      load: async () => (await gates()).approve,
    },
    {
      usage: "reject [gate]",
      summary: "answer a gate with no, and perhaps send the work back",
      details: "On a terminal, leave out the gate to pick one.",
      flags: [
        flag("--reason <text>", "why; the steps that are done again get it as an input"),
        flag("--rework <step>", "do this step and all after it again (default: the gate's convoy.rework)"),
        flag("--no-rework", "fail the gate even if it has convoy.rework"),
        GATE_TOKEN,
        MOL,
      ],
      examples: ['convoy reject ship --reason "Dates are in the wrong zone" --rework build'],
      load: async () => (await gates()).reject,
    },
    {
      usage: "ask <question>",
      summary: "put a gate before your own step; the answer comes back as an input",
      details: "The step is given back, and offered again once there is an answer. It costs no attempt.",
      flags: [flag("--step <step>", "the step that needs the answer (default: the one you hold)"), MOL],
      examples: ['convoy ask "May I drop the legacy table?"'],
      load: async () => (await mend()).ask,
    },
  ],
  "Look and wait:": [
    {
      usage: "list",
      summary: "list the open convoys, and finished ones that have yet to land",
      flags: [flag("--all", "finished and cancelled ones too")],
      examples: ["convoy list --all"],
      load: async () => (await inspect()).list,
    },
    {
      usage: "status [mol]",
      summary: "show a convoy's steps",
      details: "✓ done  ▸ ready  ◐ claimed  · blocked  ✗ failed  ↷ skipped  ⊘ cancelled",
      flags: [flag("--format <format>", "draw the graph", { choices: ["mermaid", "dot"] }), MOL],
      examples: ["convoy status", "convoy status --format dot | dot -Tsvg > convoy.svg"],
      load: async () => (await inspect()).status,
    },
    {
      usage: "show <step>",
      summary: "show one step's instructions, inputs, result and history",
      flags: [MOL],
      examples: ["convoy show build"],
      load: async () => (await inspect()).show,
    },
    {
      usage: "check [name...]",
      summary: "run the convoy's checks, or the project's, and change no step",
      details:
        "Exits 6 if a blocking one is red. If the first name is a file, such as a gate.toml, the checks are that file's.",
      flags: [
        flag("--init", "propose checks from the project's files, and add them to its config if it has none"),
        flag("--dry-run", "with --init, only print them"),
        MOL,
      ],
      examples: ["convoy check --init", "convoy check test"],
      load: async () => (await import("./handlers/work.ts")).check,
    },
    {
      usage: "wait [mol...]",
      summary: "sleep until convoys settle; the exit code says how",
      details: "Exits 0 complete (or ready), 2 stuck, 3 gated, 4 timeout.",
      flags: [
        flag("--until <what>", "ready: also wake when a step can be claimed; complete: sleep through gates", {
          choices: ["settled", "ready", "complete"],
        }),
        flag("--seen <gate>", "a gate that need not wake you again", { repeats: true }),
        flag("--any", "wake when the first convoy settles, not the last"),
        flag("--timeout <duration>", "give up after this long (default: never)"),
        flag("--idle <duration>", "call it stuck when ready steps lie this long untouched (default: 15m; 0 is never)"),
        EVERY,
        OPEN,
        { ...MOL, help: "one more convoy" },
      ],
      examples: ["convoy wait cv-mol-k3f9x", "convoy wait --open --any --timeout 8h"],
      load: async () => (await import("./handlers/wait.ts")).wait,
    },
    {
      usage: "ui",
      summary: "serve a local web page that shows every convoy live and answers gates",
      details: "The first line is its address, with a token that is new at each start.",
      flags: [flag("--port <port>", "on 127.0.0.1 (default: a free one)"), EVERY],
      examples: ["convoy ui"],
      load: async () => (await live()).ui,
    },
    {
      usage: "watch [mol|run]",
      summary: "the same in the terminal, with the selected step's log",
      details: "Leaving it stops no run.",
      flags: [EVERY, MOL],
      examples: ["convoy watch", "convoy watch run-k3f9x2"],
      load: async () => (await live()).watch,
    },
  ],
  "Change course:": [
    {
      usage: "tell <step|mol> <text...>",
      summary: "give a step's agent a message, or every agent of a convoy",
      details: "It is stored first. The answer says when each agent will read it.",
      flags: [MOL],
      examples: ['convoy tell build "Keep the old flag working"'],
      load: async () => (await talk()).tell,
    },
    {
      usage: "attach <step|gate>",
      summary: "open a step's session in its agent's own program",
      details:
        "At a gate it is the session of the work before it. Edits go through the checks, and the gate is asked again.",
      flags: [MOL],
      examples: ["convoy attach ship"],
      load: async () => (await talk()).attach,
    },
    {
      usage: "unclaim <step>",
      summary: "give a claimed step back",
      flags: [flag("--force", "end someone else's claim"), TOKEN, MOL],
      examples: ["convoy unclaim build"],
      load: async () => (await mend()).unclaim,
    },
    {
      usage: "fail [step]",
      summary: "say that a step cannot be done; nothing after it starts",
      flags: [reason("why; the next attempt gets it as an input"), TOKEN, MOL],
      examples: ['convoy fail build --reason "The API needs a key that I do not have"'],
      load: async () => (await mend()).fail,
    },
    {
      usage: "retry [mol|step]",
      summary: "put failed steps back on offer (a rejected gate only by name)",
      flags: [OPEN, MOL],
      examples: ["convoy retry build", "convoy retry --open"],
      load: async () => (await mend()).retry,
    },
    {
      usage: "skip <step>",
      summary: "pass over a step whose turn has come (never a gate)",
      flags: [reason("why, for the record"), MOL],
      examples: ['convoy skip docs --reason "Nothing that users see has changed"'],
      load: async () => (await mend()).skip,
    },
    {
      usage: "reopen <step>",
      summary: "do a step and all after it again",
      details: "Earlier results stay in each step's history.",
      flags: [reason("why; the reopened steps get it as an input"), MOL],
      examples: ['convoy reopen design --reason "It must work offline too"'],
      load: async () => (await mend()).reopen,
    },
    {
      usage: "add <title>",
      summary: "add a step that was found along the way, and print its id",
      flags: [
        flag("--key <key>", "its short name (default: from the title)"),
        flag("--description <text>", "its instructions"),
        flag("--needs <step>", "a step that comes before it", { repeats: true }),
        flag("--blocks <step>", "a step that must wait for it", { repeats: true }),
        flag("--files <path>", "a path or pattern that it may change", { repeats: true }),
        flag("--human", "make it a gate for a person"),
        MOL,
      ],
      examples: ['convoy add "Migrate the old exports" --needs build --blocks ship'],
      load: async () => (await mend()).add,
    },
    {
      usage: "set <step|mol> <key=value...>",
      summary: "mend a setting that was frozen at the pour, on record",
      details: 'KEY= removes one. A list is one value, or JSON: deny=\'["rm", "curl"]\'.',
      flags: [MOL],
      examples: ['convoy set test run="npm test" timeout=1h'],
      load: async () => (await mend()).set,
    },
    {
      usage: "cancel [mol]",
      summary: "end a convoy for good",
      flags: [reason("why, for the record"), MOL],
      examples: ['convoy cancel cv-mol-k3f9x --reason "The feature was dropped"'],
      load: async () => (await mend()).cancel,
    },
  ],
  "Set up:": [
    {
      usage: "config [action] [key] [value...]",
      summary: "list the settings and where each comes from, or get, set, unset or edit them",
      details:
        "The actions are list, get KEY, set KEY VALUE, unset KEY and edit. With none, a terminal gets a small editor.",
      flags: [flag("--global", "your own config, for every project, and not this project's")],
      examples: [
        "convoy config set jobs 2",
        'convoy config set checks.test "npm test"',
        "convoy config set agent codex --global",
      ],
      load: async () => (await setup()).config,
    },
    {
      usage: "init",
      summary: "write a commented config, and give agents the skill, MCP tools and hooks (optional)",
      flags: [
        flag("--agent <name>", "claude, codex, opencode, gemini, copilot or cursor", { repeats: true }),
        flag("--skill-only", "leave out the MCP server and the hooks"),
      ],
      examples: ["convoy init --agent claude --agent codex"],
      load: async () => (await setup()).init,
    },
    {
      usage: "mcp",
      summary: "serve the loop, gates, checks and runs as MCP tools on standard input and output",
      examples: ["claude mcp add convoy -- convoy mcp"],
      load: async () => (await live()).mcp,
    },
    {
      usage: "hook",
      summary: "answer an agent's hook, whose event is JSON on standard input",
      details: "It tells an agent which step it holds, and sends it back once if it stops with unfinished work.",
      flags: [
        flag("--agent <name>", "whose hook it is (default: claude)", {
          choices: ["claude", "codex", "gemini", "copilot", "cursor"],
        }),
      ],
      examples: ["convoy hook --agent codex < event.json"],
      load: async () => (await import("./handlers/hook.ts")).hook,
    },
    {
      usage: "completion <shell> [words...]",
      summary: "print the completion script for bash, zsh or fish",
      details: "The script calls it with the words typed so far.",
      examples: [
        'eval "$(convoy completion bash)"',
        'eval "$(convoy completion zsh)"',
        "convoy completion fish | source",
      ],
      load: async () => (await import("./completion.ts")).completion,
    },
    {
      usage: "trust [mol]",
      summary: "read the commands of the project's config, or of a convoy from elsewhere, and let them run here",
      flags: [flag("--yes", "do not ask"), OPEN, MOL],
      examples: ["convoy trust app-mol-k3f9x"],
      load: async () => (await setup()).trust,
    },
    {
      usage: "clean",
      summary: "remove merged worktrees and old logs, and say what is kept and why",
      flags: [flag("--dry-run", "remove nothing"), flag("--force", "also remove work that is not merged")],
      examples: ["convoy clean --dry-run"],
      load: async () => (await import("./handlers/work.ts")).clean,
    },
    {
      usage: "migrate",
      summary: "move the local store's convoys into beads",
      examples: ["bd init && convoy migrate"],
      load: async () => (await setup()).migrate,
    },
    {
      usage: "doctor",
      flags: [
        flag("--agents", "also make one small real call to each configured agent, and see whether it can report"),
      ],
      summary: "check the tools, the store, its lock and the claims",
      examples: ["convoy doctor"],
      load: async () => (await setup()).doctor,
    },
  ],
};

export const VERBS = Object.values(GROUPS).flat();
