import { TIERS } from "../agents/adapter.ts";
import { type Agent, agentNames, findAgent } from "../agents/registry.ts";
import { isIsolated } from "../core/checks.ts";
import { ConvoyError } from "../core/errors.ts";
import type { Molecule } from "../core/molecule.ts";
import { NETWORK, rulesOf } from "../core/rules.ts";
import { settingsFor } from "../core/schedule.ts";
import { entryOf, mergeSettings, type Resolved } from "../core/settings.ts";
import { isFinished, isWork, nameOf, type Step } from "../core/step.ts";
import type { Context } from "../operations/context.ts";
import { pendingHere } from "../work/pending.ts";
import { configIsPinned, unpinned } from "../work/trust.ts";
import { type Assignment, checkEnforceable, checkFitsOneAgent } from "./enforcement.ts";
import type { RunOptions } from "./options.ts";

/** One attempt that could be made. With no step, it is at the whole convoy. With no assignment, it needs no agent. */
export interface Task {
  molecule: Molecule;
  step?: Step;
  settings: Resolved;
  /** From 1, counting only those that failed before it. */
  attempt: number;
  assignment?: Assignment;
  /** A result that needs no work, only its checks and its merge. */
  result?: string;
}

/** Decides who does a step, and refuses what could not be done as the user asked. */
export class Staff {
  readonly #agents = new Map<string | undefined, Agent>();

  constructor(
    private readonly context: Context,
    private readonly options: RunOptions,
  ) {}

  /** Every attempt that a convoy may come to, in one of each kind. */
  tasksIn(molecule: Molecule): Task[] {
    const open = molecule.steps.filter((step) => isWork(step) && !isFinished(step) && step.state !== "cancelled");
    if (open.length === 0) return [];
    return (this.options.agentPer === "molecule" ? [undefined] : open).flatMap((step) => {
      // Whether the final checks will need a repair, and so an agent, is not known yet.
      if (step?.bead.frozen.final) return [];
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
    if (!step)
      checkFitsOneAgent(
        molecule.steps.filter((each) => !isFinished(each)),
        isIsolated(molecule),
        this.context.warn,
      );
    const isFirstOfFinal = step?.bead.frozen.final && attempt === 1 && !step.bead.marks.conflicted;
    const result =
      step && (pendingHere(this.context, molecule, step) ?? (isFirstOfFinal ? "The final checks passed." : undefined));
    if (result !== undefined) return { molecule, step, settings, attempt, result };
    if (step?.kind === "command") return { molecule, step, settings, attempt };
    const assignment = this.#assign(attempt > 1 && attempt >= settings.attempts ? this.#escalated(settings) : settings);
    checkEnforceable(
      { ...assignment, isInspected: isIsolated(molecule) },
      settings,
      this.options,
      step ? step.key : "the convoy",
      this.context.warn,
    );
    return { molecule, step, settings, attempt, assignment };
  }

  /** Before anything that a synced convoy or a cloned config says is acted on. */
  requireTrusted(molecule: Molecule, steps: Step[]): void {
    const involved = new Set<Step>();
    for (const step of steps) for (let at: Step | undefined = step; at; at = at.parent) involved.add(at);
    const beads = [molecule.root, ...[...involved].map(({ bead }) => bead)];
    const [first] = unpinned(this.context.workspace, molecule.root, beads);
    if (!first) return;
    const step = molecule.index.get(first.id);
    throw new ConvoyError(
      "not_trusted",
      `The command or rights of ${step ? nameOf(step) : molecule.id} were not poured in this workspace, or have changed since.`,
      `convoy trust ${molecule.id}`,
    );
  }

  #escalated(settings: Resolved): Resolved {
    const { escalate_to: target, model } = settings;
    if (target === undefined) return settings;
    const [head = "", ...rest] = target.split(":");
    if (!agentNames(this.context.config).includes(head)) return { ...settings, model: target };
    // One agent's name for a model means nothing to another.
    const isPortable =
      model !== undefined &&
      (TIERS.some((tier) => tier === model) || typeof entryOf(settings.models, model) === "object");
    return { ...settings, agent: head, model: rest.join(":") || (isPortable ? model : undefined) };
  }

  #assign(settings: Resolved): Assignment {
    const { config, env, workspace } = this.context;
    const agent = this.#agents.get(settings.agent) ?? findAgent(settings.agent, { config, env, cwd: workspace.root });
    this.#agents.set(settings.agent, agent);
    const model = this.#modelFor(agent, settings);
    return {
      agent,
      model,
      rules: rulesOf(this.#needsServer(agent) ? mergeSettings(settings, { allow: [NETWORK] }) : settings),
      access: settings.readonly ? "readonly" : (settings.permission ?? "restricted"),
      price: entryOf(settings.prices, model ?? "") ?? entryOf(settings.prices, agent.name),
    };
  }

  /** An agent with a whole convoy reaches the store itself, also from inside its sandbox. */
  #needsServer({ adapter }: Agent): boolean {
    return this.options.agentPer === "molecule" && adapter.can.network && this.context.store.isShared();
  }

  #modelFor({ name, kind, adapter }: Agent, { model, models }: Resolved): string | undefined {
    if (model === undefined) return undefined;
    const alias = entryOf(models, model);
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

export function requireTrustedConfig({ workspace, projectConfig }: Context): void {
  if (configIsPinned(workspace, projectConfig)) return;
  throw new ConvoyError(
    "not_trusted",
    "The project's .convoy/config.toml names programs or widens an agent's rights, and has not been trusted here as it now stands.",
    "convoy trust",
  );
}
