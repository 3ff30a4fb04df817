import * as z from "zod/mini";
import { type Choice, choiceOf } from "../../core/settings/choice.ts";
import { joinProse } from "../../core/text/markdown.ts";
import { once } from "../../core/text/values.ts";
import { excerpt, freeName } from "../../core/text/wording.ts";
import { isTable, type Table } from "../syntax/document.ts";
import { type Place, suggestionFor, within } from "../syntax/problems.ts";
import { itemsOf } from "../syntax/table.ts";
import { BUILT_IN_AGENTS, builtInAgent, namesOf } from "./pipeline-agents.ts";
import { at, COUNT, type Fields, type Sourced, SWITCH, TEXT, TEXTS, type Translation, wordOf } from "./translation.ts";

export const NO_ADVISOR = { advisor: "No second model is consulted.", advisorMaxCalls: "", advisorAuditPolicy: "" };
const STEP_RULES = {
  name: "a step",
  fields: {
    ...{ agent: TEXT, name: TEXT, description: TEXT, type: wordOf("human", "agent"), model: TEXT, models: TEXTS },
    ...{ runner: wordOf("opencode", "claude-code"), maxAttempts: COUNT, readOnly: SWITCH, diff: SWITCH },
    reports: z.union([TEXT, TEXTS], "previous, all, none or a list of steps"),
  },
  nested: ["parallel", "goal"] as const,
  cosmetic: ["description", "diff"],
  dropped: { ...NO_ADVISOR, prdHistory: "", verify: "A read-only step runs no tests. Checks do." },
};

/** A pipeline's models are opencode's, as PROVIDER/MODEL#VARIANT, unless the step's runner is Claude Code. */
export function targetOf(model: string | undefined, runner?: string): string | undefined {
  if (runner === "claude-code") return model ? `claude:${model.replace(/^anthropic\//, "")}` : "claude";
  return model ? `opencode:${model.replace(/#(?!(?:low|medium|high|xhigh|max)$).*/, "")}` : undefined;
}

export const settingsOf = (target: string | undefined): Choice => (target ? choiceOf(target, {}) : {});

const keywordIn = (reports: unknown): string | undefined =>
  ["previous", "all", "none"].find((word) => typeof reports === "string" && word === reports.toLowerCase());

function gateOf(name: string, question = `Go on past ${name}?`): Table {
  const title = excerpt(question, 200);
  return { title, type: "human", description: title === question.trim() ? undefined : question };
}

type Written = Fields<typeof STEP_RULES.fields, (typeof STEP_RULES.nested)[number]>;

interface ProjectAgent {
  description?: string;
  model?: string;
  readOnly?: boolean;
  instructions?: string;
}

interface PipelineOptions {
  /** The file's `agents`. */
  agents: unknown;
  agentsPlace: Place;
  /** The folder of the agents' instructions, relative to the file. */
  agentsFolder: string;
  /** The default model's effort, which does not apply to a step that names another model. */
  effort?: Choice["effort"];
  /** Text appended to every agent's instructions. */
  closing?: string;
}

/** Collects one pipeline's steps, each of which needs the one before. */
export class PipelineSteps {
  readonly steps: (Sourced | undefined)[] = [];
  writes = false;
  /** True if an agent builds from a spec, which makes the `spec` variable required. */
  builds = false;
  #previous: string[] = [];
  readonly #ids = new Set<string>();
  readonly #uses = new Map<string, number>();
  readonly #agents = new Map<string, ProjectAgent>();
  readonly #promptFiles;

  constructor(
    private readonly translation: Translation,
    private readonly options: PipelineOptions,
  ) {
    const { agentsFolder, agentsPlace } = options;
    this.#promptFiles = once(() => translation.compilation.loader.names(agentsFolder, agentsPlace.document.file));
    for (const name of Object.keys(isTable(options.agents) ? options.agents : {})) {
      if (BUILT_IN_AGENTS.includes(name) || this.#promptFiles().includes(`${name}.md`)) continue;
      const advice = suggestionFor(name, BUILT_IN_AGENTS);
      if (advice) translation.report.error(within(agentsPlace, name), `There is no agent "${name}".`, advice);
    }
  }

  addAll(raw: unknown, place: Place): void {
    for (const [item, where] of itemsOf(raw, place, this.translation.report))
      this.#previous = this.#add(item, where, false);
  }

  /** Returns the ids of what the next step must wait for. */
  #add(item: unknown, place: Place, isParallel: boolean): string[] {
    const { translation } = this;
    const { report, budget } = translation.compilation;
    budget.require("steps", this.steps.length + 1, place);
    const raw = item === "human-review" ? { type: "human" } : typeof item === "string" ? { agent: item } : item;
    const step = translation.read(raw, place, STEP_RULES);
    const { values, placeOf } = step;
    const isGate = values.type === "human" || values.agent === "human-review";
    if (isParallel && (isGate || values.parallel || values.goal)) {
      report.error(place, "Only agents can stand under parallel.");
      return [];
    }
    const kind = isGate
      ? "a gate"
      : values.parallel !== undefined
        ? "parallel"
        : values.goal !== undefined
          ? "goal"
          : undefined;
    const own = isGate
      ? ["type", "name", "description", "reports", ...(values.agent === "human-review" ? ["agent"] : [])]
      : [kind];
    for (const key of Object.keys(values).filter((each) => kind && !own.includes(each)))
      report[["readOnly", "maxAttempts"].includes(key) ? "error" : "warn"](
        within(place, key),
        `"${key}" does nothing on ${kind}.`,
      );
    if (values.parallel !== undefined) {
      const ids = itemsOf(values.parallel, placeOf("parallel"), report).flatMap(([each, where]) =>
        this.#add(each, where, true),
      );
      return ids.length > 0 ? ids : this.#previous;
    }
    if (values.goal !== undefined) {
      translation.drop(
        placeOf("goal"),
        "goal",
        "What it measures is reported once, with no score, and nothing is improved.",
      );
      const measure = isTable(values.goal) && isTable(values.goal.measure) ? values.goal.measure.steps : undefined;
      this.addAll(measure, within(placeOf("goal"), "measure", "steps"));
      return this.#previous;
    }

    const name = values.name ?? values.agent ?? "human-review";
    const needs = [...new Set([...this.#previous, ...this.#reportedOn(step)])];
    const uses = (this.#uses.get(name) ?? 0) + 1;
    this.#uses.set(name, uses);
    const wanted = uses > 1 ? `${name}-${uses}` : name;
    const id = /^\w[\w.-]*$/.test(wanted) && !this.#ids.has(wanted) ? wanted : freeName(wanted, this.#ids);
    this.#ids.add(id);
    const { title, ...rest } = isGate ? gateOf(name, values.description) : this.#agentStep(step, place, isParallel);
    this.steps.push(at(place, { id, title, needs, ...rest }));
    return [id];
  }

  #reportedOn({ values: { reports = "previous" }, placeOf }: Written): string[] {
    if (keywordIn(reports)) return [];
    return [reports].flat().flatMap((name) => {
      const id = [name, freeName(name, new Set())].find((each) => this.#ids.has(each));
      if (id === undefined)
        this.translation.report.error(placeOf("reports"), `No step "${name}" comes before this one.`);
      return id ?? [];
    });
  }

  #agentStep({ values, placeOf, from }: Written, place: Place, isParallel: boolean): Table {
    const { translation } = this;
    const { report, loader } = translation.compilation;
    const { agent: name = "", runner, models = [] } = values;
    if (name === "") report.error(place, "This step names no agent.", "For a gate, write type: human.");
    if (values.diff === false) translation.drop(placeOf("diff"), "diff", "Every agent can see the earlier commits.");
    const agent = this.#agents.get(name) ?? this.#readAgent(name, placeOf("agent"));
    this.#agents.set(name, agent);

    const mustRead = Boolean(
      isParallel || models.length > 0 || runner === "claude-code" || values.readOnly || agent.readOnly,
    );
    const known = builtInAgent(name, mustRead, loader);
    const reads = mustRead || (agent.readOnly ?? known?.reads);
    const instructions = agent.instructions ?? known?.instructions ?? "";
    this.writes ||= !reads;
    this.builds ||= !reads && known?.builds === true;

    const model = values.model ?? (runner === "claude-code" ? undefined : agent.model);
    if ([model, ...models].some((each) => each?.includes("#") && !targetOf(each)?.includes("#")))
      translation.drop(placeOf("model"), "#variant", "Only low, medium, high, xhigh and max are kept, as the effort.");
    const targets = models.map((each) => targetOf(each, runner));
    const choice =
      model || runner === "claude-code" ? settingsOf(targetOf(model, runner)) : { effort: this.options.effort };
    const who =
      models.length > 0 ? { fan_out: at(placeOf("models"), targets) } : { ...choice, readonly: reads || undefined };
    const keyword = keywordIn(values.reports);
    return {
      title: excerpt(values.description ?? agent.description ?? known?.title ?? name, 200),
      convoy: {
        ...who,
        inputs: keyword === "previous" ? undefined : keyword,
        checks: reads ? undefined : ["*"],
        attempts: from("maxAttempts"),
      },
      description: joinProse(
        instructions.includes("{{spec}}") ? undefined : "The request:\n\n{{spec}}",
        instructions,
        reads && !known?.reads
          ? "You may only read. Where this says to change something, report what you would change."
          : undefined,
        this.options.closing,
      ),
    };
  }

  /** What the project says of an agent. A file of instructions takes the place of the built-in ones. */
  #readAgent(name: string, place: Place): ProjectAgent {
    const { translation } = this;
    const { agents, agentsPlace, agentsFolder } = this.options;
    const key = namesOf(name).find((each) => isTable(agents) && Object.hasOwn(agents, each));
    const entry = key !== undefined && isTable(agents) ? agents[key] : undefined;
    const { values } = translation.read(entry, within(agentsPlace, key ?? name), {
      name: "an agent",
      fields: { description: TEXT, model: TEXT, readOnly: SWITCH },
      cosmetic: ["description"],
      dropped: { ...NO_ADVISOR, temperature: "" },
    });
    const file = namesOf(name)
      .map((each) => `${each}.md`)
      .find((each) => this.#promptFiles().includes(each));
    if (name !== "" && !file && !BUILT_IN_AGENTS.includes(name)) {
      const advice =
        (entry === undefined && suggestionFor(name, BUILT_IN_AGENTS)) ||
        `Put its instructions in ${agentsFolder}/${name}.md, from this file.`;
      translation.report.error(place, `The agent "${name}" is not built in, and has no instructions.`, advice);
    }
    return { ...values, instructions: file && translation.text(`${agentsFolder}/${file}`, place) };
  }
}
