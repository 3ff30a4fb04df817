import { type Preview, previewOf } from "../../core/answers/preview.ts";
import { toSnapshot } from "../../core/model/bead.ts";
import { buildMolecule } from "../../core/model/build.ts";
import { beadsFor, type Plan } from "../../core/model/plan.ts";
import { FORMAT } from "../../core/model/records.ts";
import { startingCheckout } from "../../core/policy/checkout.ts";
import { pouredDigest } from "../../core/policy/freezing.ts";
import { withUsage } from "../../core/policy/usage.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { isoTime } from "../../core/text/duration.ts";
import { command, type Hint } from "../../core/text/hint.ts";
import { unlessEmpty } from "../../core/text/values.ts";
import { gitFactsIn } from "../../git/facts.ts";
import { Repository } from "../../git/repository.ts";
import { vet } from "../../git/vetting.ts";
import { loadConfig } from "../../project/config/config.ts";
import { planningCosts } from "../../project/planning-costs.ts";
import { keepVariables } from "../../project/secret-variables.ts";
import { pin } from "../../project/trust.ts";
import type { StoreName, StoreWriter } from "../../store/port.ts";
import type { Context, Surroundings } from "../../transactions/context.ts";
import { isFromUnreadConfig, type PourRequest, planFor } from "../../transactions/plans.ts";

export interface Poured {
  mol: string;
  title: string;
  formula: string;
  store: StoreName;
  steps: { id: string; key: string }[];
  hint: Hint;
}

export async function pour(context: Context, request: PourRequest): Promise<Poured> {
  requireNotWorker(context.caller, "pour a convoy");
  const plan = planFor(context, request);
  await checkIsolation(context, plan.settings);
  return context.store.writing((writer) => pourPlan(context, writer, plan));
}

/** `base` is that of a convoy which is poured already. */
export async function checkIsolation(
  { workspace, env, warn }: Context,
  settings: Settings = {},
  base = [settings.base ?? "HEAD"],
): Promise<void> {
  if (settings.isolation === "worktree") await vet(new Repository(workspace, env), settings, base, warn);
}

export async function pourPlan(context: Context, writer: StoreWriter, plan: Plan): Promise<Poured> {
  const { store, workspace, env } = context;
  const mol = await writer.newRootId();
  const beads = beadsFor(plan, mol, isoTime(Date.now()));
  const [root, ...steps] = beads;
  const isFromClone = isFromUnreadConfig(context, mol, plan.settings);
  const planning = planningCosts(workspace).filter(({ formula }) => formula === plan.formula);
  // Trust is recorded before the pour, so that a crash cannot leave a convoy whose own commands may not run.
  if (root) {
    pin(workspace, root, isFromClone ? steps : beads);
    keepVariables(workspace, mol, plan);
    const molecule = buildMolecule(toSnapshot(root, steps), 0);
    const checkout = startingCheckout(molecule, gitFactsIn(workspace, env));
    root.frozen.digest = pouredDigest(molecule);
    const planned = unlessEmpty(
      withUsage(
        undefined,
        "",
        planning.flatMap(({ usage }) => usage),
      )?.usage ?? [],
    );
    if (checkout || planned) root.marks = { v: FORMAT, ...(checkout && { checkout }), ...(planned && { planned }) };
  }
  await writer.create(beads);
  for (const { forget } of planning) forget();
  const keys = steps.map(({ id, frozen }) => ({ id, key: frozen.key ?? id }));
  return {
    mol,
    title: plan.title,
    formula: plan.formula,
    store: store.name,
    steps: keys,
    hint: command("next", mol),
  };
}

export async function dryRun(surroundings: Surroundings, request: PourRequest): Promise<Preview> {
  return previewOf(
    planFor({ ...surroundings, ...(await loadConfig(surroundings.workspace, surroundings.env)) }, request),
  );
}
