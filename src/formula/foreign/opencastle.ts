import * as z from "zod/mini";
import type { Tier } from "../../core/settings/choice.ts";
import { MOST_CHECKS } from "../../core/settings/settings.ts";
import { joinProse } from "../../core/text/markdown.ts";
import { excerpt, freeName } from "../../core/text/wording.ts";
import { type Place, within } from "../syntax/problems.ts";
import { itemsOf } from "../syntax/table.ts";
import {
  ANYTHING,
  at,
  COUNT,
  LINES,
  PERMISSION_MODE,
  permissionOf,
  type Sourced,
  stemOf,
  TEXT,
  TEXTS,
  type Translation,
  type Translator,
  wordOf,
} from "./translation.ts";

// OpenCastle's *.convoy.yml: tasks side by side, each reviewed, then gates on the merged result.

interface Role {
  names: RegExp;
  tier: Tier;
  /** A sensitive role's work always gets a review, even under `auto`. */
  isSensitive?: boolean;
  instructions: string;
}

const ROLES: Role[] = [
  {
    names: /secur/,
    tier: "premium",
    isSensitive: true,
    instructions: "Work as a security engineer. Follow outside data to where it is used, and deny by default.",
  },
  {
    names: /architect|lead/,
    tier: "premium",
    instructions:
      "Work as an architect. Choose the simplest structure that fits the project, and say what you ruled out.",
  },
  {
    names: /^data/,
    tier: "standard",
    isSensitive: true,
    instructions: "Work as a data engineer. Lose no existing data, and make each migration safe to repeat and to undo.",
  },
  {
    names: /\b(?:ui|ux)\b/,
    tier: "standard",
    instructions:
      "Work as an interface engineer. Use the project's own components, and see to the keyboard, labels, and empty and error states.",
  },
  {
    names: /test/,
    tier: "standard",
    instructions: "Work as a test engineer. Test behaviour through the public interface, and see each test fail once.",
  },
  {
    names: /perf/,
    tier: "standard",
    instructions: "Work as a performance engineer. Measure before and after, and keep only what the figures bear out.",
  },
  {
    names: /devops|release/,
    tier: "standard",
    instructions: "Work as an operations engineer. Keep secrets out of files, and make each change easy to roll back.",
  },
  {
    names: /research/,
    tier: "standard",
    instructions:
      "Work as a researcher. Name the source of each finding, and keep what you saw apart from what you infer.",
  },
  {
    names: /writer/,
    tier: "economy",
    instructions: "Work as a writer. Be brief and exact, and check each statement against the code.",
  },
  {
    names: /review/,
    tier: "economy",
    instructions: "Work as a reviewer. Report only faults that you can point to, each with its file and line.",
  },
  {
    names: /^developer$/,
    tier: "standard",
    instructions: "Work as a developer. Follow the project's ways, and test what you change.",
  },
];

const roleOf = (name: string): Omit<Role, "names"> =>
  ROLES.find(({ names }) => names.test(name.toLowerCase())) ?? {
    tier: "standard",
    instructions: `Work as the project's ${name}.`,
  };

const agentOf = (adapter?: string): string | undefined =>
  adapter === "auto" ? undefined : adapter?.replace(/^claude-code$/, "claude");

const SHARED = {
  agent: TEXT,
  adapter: TEXT,
  model: TEXT,
  timeout: ANYTHING,
  max_retries: COUNT,
  review: wordOf("auto", "fast", "panel", "none"),
  gates: LINES,
};
const AS_A_STEP = "Import the file, and add a command step or a check for it.";
const LOST = { hooks: AS_A_STEP, browser_test: AS_A_STEP, detect_drift: "" };

export const fromOpenCastle: Translator = (raw, top, translation) => {
  const { report } = translation;
  const { values, placeOf, from } = translation.read(raw, top, {
    name: "a convoy spec",
    fields: {
      name: TEXT,
      version: COUNT,
      branch: TEXT,
      concurrency: z.union([z.literal("auto"), z.int().check(z.positive())], "a whole number above 0, or auto"),
      on_failure: TEXT,
      adapter: TEXT,
      gates: LINES,
      gate_retries: COUNT,
    },
    nested: ["defaults", "tasks"],
    cosmetic: ["name", "version"],
    dropped: { hooks: AS_A_STEP, guard: "", watch: "" },
    limits: ["depends_on_convoy"],
  });
  if ((values.version ?? 1) > 2)
    report.error(placeOf("version"), `convoy does not know version ${values.version} of this format.`);
  const defaults = translation.read(values.defaults, placeOf("defaults"), {
    name: "the defaults",
    fields: {
      ...SHARED,
      permission_mode: PERMISSION_MODE,
      reviewer_model: TEXT,
      gate_timeout: ANYTHING,
      max_swarm_concurrency: COUNT,
    },
    dropped: {
      ...LOST,
      escalate_to: "It names a role. convoy's own escalate_to takes a model.",
      mcp_servers: "",
      mcp_approve_all: "",
      mcp_server_approval_timeout: "",
    },
    limits: ["circuit_breaker", "review_heuristics"],
  });
  const mode = defaults.values.permission_mode;

  const checks = new Map<string, { name: string; run: Sourced | undefined; timeout?: Sourced; when?: string }>();
  const names = new Set<string>();
  const define = (commands: string[] = [], place: Place, when?: "final"): string[] =>
    commands.map((run, index) => {
      const check = checks.get(`${when} ${run}`) ?? {
        name: freeName(run, names, 36),
        run: at(within(place, index), run),
        timeout: defaults.from("gate_timeout"),
        when,
      };
      checks.set(`${when} ${run}`, check);
      return check.name;
    });

  const items = itemsOf(values.tasks ?? [], placeOf("tasks"), report);
  translation.compilation.budget.require("steps", items.length, placeOf("tasks"));
  if (items.length === 0) report.giveUp(placeOf("tasks"), "This spec has no tasks.");
  const tasks = items.map(([item, place]) => readTask(item, place, translation));
  const steps = tasks.map((task) => {
    const {
      id,
      prompt,
      description,
      agent = "developer",
      max_retries = 1,
      review = "auto",
    } = { ...defaults.values, ...task.values };
    if (!prompt?.trim()) report.error(task.place, "This task has no prompt.");
    if (!id) return report.giveUp(task.place, "This task has no id.");
    const role = roleOf(agent);
    const gating = task.values.gates ? task : defaults;
    return at(task.place, {
      id: task.from("id"),
      title: excerpt(description || prompt || id, 120),
      needs: task.from("depends_on"),
      convoy: {
        agent: agentOf(task.values.adapter),
        model: task.from("model") ?? (defaults.values.model ? undefined : role.tier),
        timeout: task.from("timeout"),
        attempts: max_retries + 1,
        review: review === "auto" && role.isSensitive ? "fast" : review,
        readonly: mode === "plan" || undefined,
        files: task.from("files"),
        checks: define(gating.values.gates, gating.placeOf("gates")),
      },
      description: at(task.placeOf("prompt"), joinProse(role.instructions, prompt?.trim())),
    });
  });

  // Final checks always allow a repair, so gates with no retries become the checks of a command step instead.
  const { concurrency = 4 } = values;
  const repairs = mode === "plan" ? 0 : (values.gate_retries ?? 0);
  const gates = define(values.gates, placeOf("gates"), repairs > 0 ? "final" : undefined);
  if (gates.length > 0 && repairs === 0) {
    const ids = tasks.flatMap((task) => task.values.id ?? []);
    const convoy = { run: "echo The gates passed.", checks: gates };
    steps.push(
      at(placeOf("gates"), { id: freeName("gates", new Set(ids)), title: "Pass the gates", needs: ids, convoy }),
    );
  }
  if (checks.size > MOST_CHECKS)
    report.giveUp(
      placeOf("gates"),
      `With its tasks' own, it has ${checks.size} different gates, and a convoy can have ${MOST_CHECKS}.`,
      "Join some with &&.",
    );
  const convoy = {
    isolation: "worktree",
    branch: from("branch"),
    jobs:
      concurrency === "auto" ? (defaults.from("max_swarm_concurrency") ?? 4) : at(placeOf("concurrency"), concurrency),
    on_failure: from("on_failure") ?? "continue",
    agent: agentOf(defaults.values.adapter ?? values.adapter),
    model: defaults.from("model"),
    permission: permissionOf(mode),
    timeout: defaults.from("timeout") ?? "30m",
    attempts: gates.length > 0 && repairs > 0 ? repairs : undefined,
    reviewers: [defaults.from("reviewer_model") ?? "economy"],
    checks: at(placeOf("gates"), [...checks.values()]),
  };
  return { formula: values.name?.trim() ? from("name") : stemOf(top), convoy, steps };
};

function readTask(raw: unknown, place: Place, translation: Translation) {
  const handedOn = "A task is handed the results of those that it depends on.";
  const rules = {
    name: "a task",
    fields: { ...SHARED, id: TEXT, prompt: TEXT, description: TEXT, depends_on: TEXTS, files: LINES },
    cosmetic: ["description"],
    dropped: {
      ...LOST,
      inputs: handedOn,
      outputs: handedOn,
      persistent: "Each attempt has a fresh agent.",
      steps: "Only the task's prompt is used.",
    },
  };
  return { place, ...translation.read(raw, place, rules) };
}
