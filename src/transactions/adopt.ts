import {
  type Adopted,
  type AdoptionTerms,
  adopt,
  awaitsAdoption,
  checksForAttached,
  formulaBeads,
  wasBegunInCheckout,
} from "../core/backlog/adopting.ts";
import { type Bead, isAdopted } from "../core/model/bead.ts";
import type { Molecule } from "../core/model/molecule.ts";
import type { Plan } from "../core/model/plan.ts";
import { type Update, update } from "../core/model/write.ts";
import type { IssueOptions } from "../core/settings/run-options.ts";
import { mergeSettings } from "../core/settings/settings.ts";
import { compile } from "../formula/compile.ts";
import { gitFactsIn } from "../git/facts.ts";
import { FormulaFiles } from "../project/formulas/formula-files.ts";
import { keepVariables } from "../project/secret-variables.ts";
import { pin, requireTrusted } from "../project/trust.ts";
import type { Context } from "./context.ts";
import { isFromUnreadConfig, planFor } from "./plans.ts";
import type { Transaction } from "./transaction.ts";

/** The variable in which bd's formulas take the id of an issue. */
const ISSUE_VARIABLE = "issue";

/** Freezes the project's rules into an issue or epic, or into a convoy that has had a child attached through bd. */
export async function adoptIn(context: Context, transaction: Transaction, options: IssueOptions): Promise<void> {
  const { workspace, config } = context;
  const { id } = transaction.molecule;
  const pinned = (root: Bead, { frozen = root.frozen }: Pick<Update, "frozen">, steps: Bead[] = []): void => {
    const next = { ...root, frozen };
    // Trust is recorded before the write, so that a crash cannot leave a convoy whose own commands may not run.
    pin(workspace, next, isFromUnreadConfig(context, id, frozen.settings ?? {}) ? steps : [next, ...steps]);
  };

  const { beads, plan } = await transaction.apply((molecule): Adopted & { plan?: Plan } => {
    const { root } = molecule;
    const checks = checksForAttached(molecule, config);
    const isCut = options.formula !== undefined && isAdopted(root) && molecule.missing.length > 0;
    if (checks.length === 0 && !isCut && !awaitsAdoption(molecule)) return { writes: [], beads: [] };
    // Settings that came with the issue must not be pinned along with the project's.
    requireTrusted(workspace, molecule, []);
    if (checks.length > 0) {
      const write = update(root, { frozen: { settings: mergeSettings({ checks }, root.frozen.settings) } });
      pinned(root, write);
      return { writes: [write], beads: [] };
    }
    const terms = termsFor(context, molecule, options);
    if (isCut)
      return {
        writes: [],
        beads: terms.plan?.formula === root.frozen.formula && terms.plan ? formulaBeads(molecule, terms.plan) : [],
      };
    const adopted = adopt(molecule, terms);
    for (const write of adopted.writes) if (write.op === "update") pinned(root, write, adopted.beads);
    return { ...adopted, plan: terms.plan };
  });
  if (plan) keepVariables(workspace, id, plan);
  if (beads.length > 0) await transaction.create(beads);
}

export function termsFor(context: Context, molecule: Molecule, options: IssueOptions): AdoptionTerms {
  const { config, workspace, env } = context;
  const git = gitFactsIn(workspace, env);
  const isolation = wasBegunInCheckout(molecule) ? "none" : (options.isolation ?? config.isolation ?? "none");
  const plan = options.formula === undefined ? undefined : planOn(context, molecule.root, options);
  const isOwn = (plan?.settings.isolation ?? isolation) === "worktree";
  const here = options.checkout ?? git.checkout();
  const round = molecule.root.tracking?.round ?? 0;
  return {
    ...{ config, isolation, plan },
    land: isOwn ? options.land : undefined,
    checkout: here && { ...here, base: isOwn ? (options.checkout?.base ?? git.commitOf("HEAD")) : undefined },
    branch:
      isOwn && round > 0 && git.commitOf(`refs/heads/convoy/${molecule.id}`)
        ? `convoy/${molecule.id}-${round + 1}`
        : undefined,
  };
}

/** The issue is the value of the formula's one variable that has none. Its workers are given the whole of it. */
function planOn(context: Context, { id, title }: Bead, { formula = "", vars = [], ...request }: IssueOptions): Plan {
  const given = new Map(vars);
  const files = new FormulaFiles(context);
  const { variables } = compile(files.read(files.find(formula)), files, { purpose: "recognize" });
  const unset = variables.filter(({ name }) => !given.has(name));
  const [required, ...more] = unset.filter(({ name, required }) => required && name !== ISSUE_VARIABLE);
  if (unset.some(({ name }) => name === ISSUE_VARIABLE)) given.set(ISSUE_VARIABLE, id);
  else if (required && more.length === 0) given.set(required.name, `The issue ${id}: ${title}`);
  return planFor(context, {
    formula,
    vars: given,
    skip: request.skip,
    human: request.human,
    isolation: request.isolation,
  });
}

/** What a run gives the issues that it adopts: worktrees where git can make them, from the branch that it began on. */
export function issueOptionsOfRun({ config, workspace, env }: Context, flags: IssueOptions): IssueOptions {
  const git = gitFactsIn(workspace, env);
  const [here, base] = [git.checkout(), workspace.gitTop && git.commitOf("HEAD")];
  const isolation = flags.isolation ?? (flags.land && "worktree") ?? config.isolation ?? (base ? "worktree" : "none");
  return { ...flags, isolation, checkout: here && { ...here, base } };
}
