import { type Agent, findAgent } from "../../agents/registry.ts";
import type { Spender } from "../../agents/session/budget.ts";
import { type Assignment, checkEnforceable, checkFitsOneAgent } from "../../agents/session/enforcement.ts";
import { withSampleCopies } from "../../core/growth/copies.ts";
import { type Molecule, requestsOf } from "../../core/model/molecule.ts";
import type { SessionMark } from "../../core/model/records.ts";
import { isFinished, isWork, type Step } from "../../core/model/step.ts";
import { settingsFor, startsWithoutAgent } from "../../core/model/step-settings.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { ownReport } from "../../core/policy/handoffs.ts";
import { reviewOf } from "../../core/policy/review.ts";
import { AGENTS_OWN, choiceOf, TIERS } from "../../core/settings/choice.ts";
import { NETWORK, rulesOf } from "../../core/settings/rules.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import { mergeSettings, type Resolved } from "../../core/settings/settings.ts";
import { sessionToResume } from "../../core/talk/sessions.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { entryOf } from "../../core/text/values.ts";
import { expected } from "../../system/files.ts";
import { here } from "../../system/processes/liveness.ts";
import type { Context } from "../../transactions/context.ts";
import { pendingResult } from "../workspace/phase.ts";

/** A possible attempt. With no step it covers the whole convoy, and with no assignment it needs no agent. */
export interface Task extends Spender {
  assignment?: Assignment;
  /** A result that needs no work, only its checks and its merge. */
  result?: string;
  /** The reviewers of the work, who are asked in turn before the merge. */
  reviewers?: Assignment[];
  /** Under `--smart`: who sees the worker's requests before a person does. */
  judge?: Assignment;
  /** The session that the agent goes on with. */
  resume?: SessionMark;
}

/** A list of tools is all that a worker gets, so it leaves nothing to ask for. */
function accessOf({ readonly, permission = "restricted", tools }: Resolved): Assignment["access"] {
  return readonly ? "readonly" : permission === "ask" && tools ? "restricted" : permission;
}

/** Decides who does a step, and refuses what could not be done as the user asked. */
export class AgentSelector {
  readonly #agents = new Map<string | undefined, Agent>();

  constructor(
    private readonly context: Context,
    private readonly options: RunOptions,
  ) {}

  /** The first and the escalated task of each open step, so that they can be checked before a run starts. */
  tasksIn(stored: Molecule): Task[] {
    const molecule = withSampleCopies(stored);
    const open = molecule.steps.filter((step) => isWork(step) && !isFinished(step) && step.state !== "cancelled");
    if (open.length === 0) return [];
    return (this.options.agentPer === "molecule" ? [undefined] : open).flatMap((step) => {
      // Whether such a step will need a repair, and so an agent, is not known yet.
      if (step && startsWithoutAgent(molecule, step)) return [];
      const first = this.task(molecule, step, 1);
      const { escalate_to, attempts } = first.settings;
      return escalate_to && attempts > 1 ? [first, this.task(molecule, step, attempts)] : first;
    });
  }

  task(
    molecule: Molecule,
    step: Step | undefined,
    attempt = ((step?.bead ?? molecule.root).marks.attempts?.used ?? 0) + 1,
  ): Task {
    const settings = settingsFor(molecule, step, this.context.config, this.options.settings);
    if (!step) checkFitsOneAgent(molecule, this.context.warn);
    const task = { molecule, step, settings, attempt };
    const pending = step && pendingResult(this.context, molecule, step);
    const isFirstTry = step && startsWithoutAgent(molecule, step) && attempt === 1 && !step.bead.marks.conflicted;
    if (pending === undefined && isFirstTry) return { ...task, result: ownReport(step) };
    const reviewers = step && this.#reviewersOf(molecule, step, settings);
    if (pending !== undefined || step?.kind === "command") return { ...task, result: pending, reviewers };
    const { escalate_to: target, attempts } = settings;
    const [reviewer] = step?.bead.frozen.judge?.by === "verdict" ? (settings.reviewers ?? []) : [];
    const chosen = {
      ...settings,
      ...(reviewer && choiceOf(reviewer, settings)),
      ...(target && attempt > 1 && attempt >= attempts && choiceOf(target, settings)),
      ...(step &&
        this.#keepsAsking(molecule, step) &&
        settings.permission !== "full" && { permission: "ask" as const }),
    };
    const assignment = this.assign(chosen, step?.key ?? "the convoy", isIsolated(molecule));
    const resume =
      step && sessionToResume(step, { agent: assignment.agent.name, model: assignment.model, host: here().host });
    return { ...task, reviewers, assignment, resume, judge: this.#judgeOf(assignment, chosen) };
  }

  /** A plain run, as most hints name it, must not do unasked what an earlier one would have asked for. */
  #keepsAsking(molecule: Molecule, step: Step): boolean {
    return this.options.asks ?? (molecule.root.marks.run?.asks === true || requestsOf(molecule, step).length > 0);
  }

  /** The judge is the worker's agent on its cheapest model, unless another is named. */
  #judgeOf({ access, agent }: Assignment, settings: Resolved): Assignment | undefined {
    const { smart } = this.options;
    if (!smart || access !== "ask") return undefined;
    const usual = agent.adapter.tiers ? { model: "economy" } : {};
    const rights = { allow: undefined, deny: undefined, tools: undefined, permission: undefined, effort: undefined };
    const choice = smart.model ? choiceOf(smart.model, settings) : usual;
    try {
      return this.assign({ ...settings, ...rights, ...choice }, "the judge", false, "none");
    } catch (thrown) {
      const { code, message, hint } = expected(thrown);
      throw new ConvoyError(
        code,
        message,
        code === "agent_unavailable" ? "Install it, or name another with --smart-model." : hint,
      );
    }
  }

  /** A task for the review alone, of work that was done in the loop. */
  reviewing(molecule: Molecule, step: Step): Task {
    const settings = settingsFor(molecule, step, this.context.config);
    return { molecule, step, settings, attempt: 1, reviewers: this.#reviewersOf(molecule, step, settings) };
  }

  /** `isInspected` says that the agent works in a worktree, whose changes convoy checks afterwards. */
  assign(settings: Resolved, subject: string, isInspected: boolean, access = accessOf(settings)): Assignment {
    const { config, env, workspace, warn } = this.context;
    const agent = this.#agents.get(settings.agent) ?? findAgent(settings.agent, { config, env, cwd: workspace.root });
    this.#agents.set(settings.agent, agent);
    const model = this.#modelFor(agent, settings);
    const assignment: Assignment = {
      agent,
      model,
      effort: settings.effort,
      rules: rulesOf(this.#needsServer(agent) ? mergeSettings(settings, { allow: [NETWORK] }) : settings),
      access,
      price: entryOf(settings.prices, model ?? "") ?? entryOf(settings.prices, agent.name),
    };
    checkEnforceable({ ...assignment, isInspected }, settings, this.options, subject, warn);
    return assignment;
  }

  /** Reviewers are read-only. They keep the step's denials, and get none of its extra rights. */
  #reviewersOf(molecule: Molecule, step: Step, settings: Resolved): Assignment[] | undefined {
    const kind = reviewOf(molecule, step);
    if (!kind) return undefined;
    const reading = { ...settings, readonly: true, allow: undefined, tools: undefined, permission: undefined };
    const named = settings.reviewers?.slice(0, kind === "panel" ? 3 : 1) ?? [];
    const choices = named.length > 0 ? named.map((written) => choiceOf(written, settings)) : [{}];
    return choices.map((choice) => this.assign({ ...reading, ...choice }, `the review of ${step.key}`, true));
  }

  /** An agent with a whole convoy reaches the store itself, also from inside its sandbox. */
  #needsServer({ adapter }: Agent): boolean {
    return this.options.agentPer === "molecule" && adapter.can.network && this.context.store.isShared();
  }

  #modelFor({ name, kind, adapter }: Agent, { model, models }: Resolved): string | undefined {
    if (model === undefined) return undefined;
    const alias = entryOf(models, model);
    if (model === AGENTS_OWN && !alias) return undefined;
    const meant = typeof alias === "object" ? (entryOf(alias, name) ?? entryOf(alias, kind ?? "")) : alias;
    const tier = TIERS.find((each) => each === (meant ?? model));
    const found = tier ? adapter.tiers?.[tier] : (meant ?? (alias ? undefined : model));
    if (!found)
      this.context.warn(
        `${name} has no model for "${model}", and uses its default. Name one in the config: models.${model}.${name} = "MODEL"`,
      );
    return found;
  }
}
