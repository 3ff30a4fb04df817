import { closest, shellWord } from "../../core/text/wording.ts";
import { isTable, type Table } from "../syntax/document.ts";
import { type Place, within } from "../syntax/problems.ts";
import { NO_ADVISOR, PipelineSteps, settingsOf, targetOf } from "./pipeline-steps.ts";
import {
  ANYTHING,
  at,
  COUNT,
  LINES,
  SWITCH,
  stemOf,
  TEXT,
  TEXTS,
  type Translation,
  type Translator,
} from "./translation.ts";

// The pipelines of .convoy/config.yaml: agents one after another on one spec, with a commit each.

const HOOKS = "Import the file, and add a command step for each.";
const GUARDS = ["identicalCalls", "sameToolFailures", "maxSteps"];

export const fromPipeline: Translator = (raw, top, translation) => {
  const isAlone = "steps" in raw;
  const file = translation.read(isAlone ? {} : raw, top, {
    name: "a file of pipelines",
    fields: { version: COUNT, attachments: TEXTS },
    nested: ["defaults", "agents", "pipelines", "permissions", "loopGuard"],
    cosmetic: ["version"],
    dropped: { hooks: HOOKS, modelRouting: "", notifications: "convoy's config has notify.", features: "" },
  });
  const { values, placeOf } = file;
  if ((values.version ?? 1) !== 1)
    translation.report.error(placeOf("version"), `convoy does not know version ${values.version} of this format.`);
  const defaults = translation.read(values.defaults, placeOf("defaults"), {
    name: "the defaults",
    fields: {
      model: TEXT,
      baseRef: TEXT,
      pipeline: TEXT,
      worktree: SWITCH,
      maxAttempts: COUNT,
      maxConcurrentAgents: COUNT,
    },
    dropped: { ...NO_ADVISOR, autoAcceptJudgeModel: "", branchNameModel: "", commitMessageModel: "", prdHistory: "" },
  });
  const chosen = isAlone
    ? { raw, place: top }
    : choose(values.pipelines, placeOf("pipelines"), defaults.values.pipeline, translation);
  const pipeline = translation.read(chosen.raw, chosen.place, {
    name: "a pipeline",
    fields: { name: TEXT, description: TEXT, defaultPrompt: TEXT, maxConcurrentAgents: COUNT },
    nested: ["steps"],
    cosmetic: ["name", "description", "defaultPrompt"],
    dropped: {
      suggestedPrompts: "",
      hooks: HOOKS,
      goal: "The pipeline runs once.",
      goalMaxIterations: "",
      goalPlateau: "",
    },
  });
  const permissions = translation.read(values.permissions, placeOf("permissions"), {
    name: "the permissions",
    fields: { deny: LINES },
    dropped: { allow: "A worker may run whatever is not denied." },
  });
  const isGuarded = !isTable(values.loopGuard) || values.loopGuard.enabled !== false;
  const guard = translation.read(isGuarded ? values.loopGuard : {}, placeOf("loopGuard"), {
    name: "the loopGuard",
    fields: { enabled: SWITCH, maxPhaseCost: ANYTHING },
    limits: GUARDS,
  });

  const { effort, ...choice } = settingsOf(targetOf(defaults.values.model));
  const made = new PipelineSteps(translation, {
    effort,
    agents: values.agents,
    agentsPlace: placeOf("agents"),
    agentsFolder: isAlone ? "../agents" : "agents",
    closing: values.attachments?.length ? `Read these first: ${values.attachments.join(", ")}` : undefined,
  });
  if (!Array.isArray(pipeline.values.steps) || pipeline.values.steps.length === 0)
    translation.report.giveUp(pipeline.placeOf("steps"), "This pipeline has no list of steps.");
  made.addAll(pipeline.values.steps, pipeline.placeOf("steps"));
  const { baseRef = "the project's main branch", worktree = made.writes } = defaults.values;
  const spec = pipeline.values.defaultPrompt ?? (made.builds ? undefined : "No more than this step says.");
  return {
    formula: pipeline.from("name") ?? chosen.place.path.at(-1) ?? stemOf(top),
    description: pipeline.from("description"),
    vars: {
      spec: {
        description: "What to do. --var-file spec=FILE reads it from a file",
        default: spec,
        required: spec ? undefined : true,
      },
      scope: { description: "What audits look at", default: `what HEAD adds to ${baseRef}, committed or not` },
    },
    convoy: {
      isolation: worktree && made.writes ? "worktree" : "none",
      ...choice,
      attempts: defaults.from("maxAttempts"),
      jobs: pipeline.from("maxConcurrentAgents") ?? defaults.from("maxConcurrentAgents"),
      deny: permissions.from("deny"),
      attempt_budget: guard.values.maxPhaseCost === false ? undefined : guard.from("maxPhaseCost"),
    },
    steps: at(pipeline.placeOf("steps"), made.steps),
  };
};

/** Picks the pipeline that was asked for, else the file's default, else its only one, else `implement`. */
function choose(
  all: unknown,
  place: Place,
  fallback: string | undefined,
  { part, compilation }: Translation,
): { raw: unknown; place: Place } {
  const pipelines: Table = isTable(all) ? all : {};
  const names = Object.keys(pipelines);
  const name = part ?? fallback ?? (names.length === 1 ? names[0] : "implement");
  if (name !== undefined && names.includes(name)) return { raw: pipelines[name], place: within(place, name) };
  if (names.length === 0)
    compilation.report.giveUp(
      place,
      "This file defines no pipeline.",
      "convoy has its own implement, refine and review: convoy formulas",
    );
  const example = shellWord(`${place.document.file}:${closest(part ?? "", names) ?? names[0]}`);
  const message = `${part === undefined ? "Say which pipeline is meant" : `There is no pipeline "${part}"`}. This file has ${names.join(", ")}.`;
  return compilation.report.giveUp(place, message, `Name one after a colon, as in ${example}`);
}
