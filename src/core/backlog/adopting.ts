import { ancestorsOf, isOneIssue, sizeProblem } from "../issues/issue.ts";
import { type Bead, isAdopted, isClosed, isFiled, isMoleculeRoot, isPouredByConvoy, workId } from "../model/bead.ts";
import { buildMolecule } from "../model/build.ts";
import type { Molecule } from "../model/molecule.ts";
import { blankStep, folded, type Plan, stepBead } from "../model/plan.ts";
import type { Checkout } from "../model/records.ts";
import { isFinished, type Step } from "../model/step.ts";
import { applyWrites, type Update, update, type Write } from "../model/write.ts";
import { EVERY_CHECK } from "../policy/checks.ts";
import { frozenPlan } from "../policy/freezing.ts";
import { type Check, definitionsIn, mergeSettings, type Settings } from "../settings/settings.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError, usageError } from "../text/errors.ts";
import { command } from "../text/hint.ts";
import { USE_A_FILE } from "../text/limits.ts";
import { unlessEmpty } from "../text/values.ts";
import { addOwnStep } from "../transitions/add.ts";

// Adoption gives work that the user filed the project's rules, as a pour gives them to a formula's steps.

export interface AdoptionTerms {
  config: Settings;
  isolation: NonNullable<Settings["isolation"]>;
  land?: Settings["land"];
  /** The checkout that the user was in, which names the base. */
  checkout?: Checkout;
  /** Set where the issue's usual branch has the work of an earlier round. */
  branch?: string;
  /** The formula to take the issue through, with the config already frozen into it. */
  plan?: Plan;
}

export interface Adopted {
  writes: Write[];
  /** The formula's steps, to be made after those writes. */
  beads: Bead[];
}

export const awaitsAdoption = ({ root }: Molecule): boolean => isFiled(root) && !isAdopted(root) && !isClosed(root);

/** The project's checks that a poured convoy lacks, once a child has been attached to it through bd. */
export function checksForAttached({ root, index }: Molecule, config: Settings): Check[] {
  const names = definitionsIn(root.frozen.settings).map(({ name }) => name);
  const lacking = definitionsIn(config).filter(({ name, when }) => when !== "final" && !names.includes(name));
  const isAttached = ({ bead }: Step): boolean => isFiled(bead) && !bead.marks.claim;
  return lacking.length > 0 && isPouredByConvoy(root) && index.all("work").some(isAttached) ? lacking : [];
}

/** A step that was claimed before the adoption has its edits in the checkout, so the work must go on there. */
export const wasBegunInCheckout = ({ steps }: Molecule): boolean =>
  steps.some(({ bead }) => bead.marks.claim !== undefined);

export function adopt(molecule: Molecule, terms: AdoptionTerms): Adopted {
  const { id, root, steps, now } = molecule;
  requireAdoptable(molecule, terms);
  const { plan, checkout, branch, land } = terms;
  const own = molecule.index.get(workId(id));
  const plain = plainPlan(terms, own !== undefined);
  const settings = { ...(plan ?? plain).settings, branch };
  const beads = plan ? formulaBeads(molecule, plan) : [];
  const frozen = {
    adoptedAt: isoTime(now),
    settings: mergeSettings(settings, { land }, root.frozen.settings),
    ...(plan && { formula: plan.formula, vars: plan.vars, secrets: plan.secrets && Object.keys(plan.secrets) }),
  };
  const added = unlessEmpty([...(root.marks.added ?? []), ...beads.map((bead) => bead.id)]);
  const writes: Write[] = [update(root, { frozen, marks: { checkout: root.marks.checkout ?? checkout, added } })];
  const final = !plan && steps.length > 0 && plain.steps.find((step) => step.final);
  // The final checks come first, so that a cut leaves no adopted epic without them.
  if (final && !molecule.index.has(`${id}.final`))
    writes.unshift(addOwnStep(molecule, "final", { ...final, needs: [] }, {}));
  return { writes, beads };
}

/** One issue passes the final checks itself, and an epic gets a step for them. */
function plainPlan({ config, isolation }: AdoptionTerms, isOne: boolean): Plan {
  const step = { ...blankStep(), key: "issue", title: "", settings: { checks: [EVERY_CHECK] } };
  const plan = frozenPlan(
    { formula: "", title: "", description: "", vars: {}, settings: {}, steps: [step] },
    config,
    isolation,
    () => {},
  );
  return isOne ? { ...plan, steps: [] } : plan;
}

/** The ids have the round in them, since an issue keeps the steps of its earlier rounds. */
export function formulaBeads({ id, root, now }: Molecule, plan: Plan): Bead[] {
  const poured = folded(plan.steps);
  const ids = new Map(poured.map(({ key }, index) => [key, `${id}.r${root.tracking?.round ?? 0}s${index + 1}`]));
  return poured.map((step, order) => {
    const bead = stepBead(step, ids.get(step.key) ?? "", id, isoTime(now), (key) => ids.get(key) ?? key);
    return { ...bead, frozen: { ...bead.frozen, order } };
  });
}

function requireAdoptable(molecule: Molecule, { plan }: AdoptionTerms): void {
  const { id, root, steps, outside } = molecule;
  const around = ancestorsOf(root, outside).findLast(holdsItsChildren)?.id;
  const other = around ?? (root.tracking?.mol === id ? undefined : root.tracking?.mol);
  if (other) throw usageError(`${id} is part of the convoy ${other}.`, command("run", other));
  if (plan && !molecule.index.has(workId(id)))
    throw usageError(
      `--formula takes one issue at a time, and ${id} has issues of its own.`,
      command("run", "--ready", "--parent", id, "--formula", plan.formula),
    );
  for (const bead of [root, ...steps.flatMap((step) => (isFinished(step) ? [] : step.bead))]) {
    const problem = isFiled(bead) && sizeProblem(bead);
    if (problem) throw new ConvoyError("too_large", `${bead.id} cannot be worked on: ${problem}.`, USE_A_FILE);
  }
}

/** Whether all that is inside an issue is the work of that issue's convoy. */
export const holdsItsChildren = (bead: Bead): boolean =>
  isMoleculeRoot(bead) || (isAdopted(bead) && !isClosed(bead) && !bead.marks.cancelled);

/** The convoy as its adoption would leave it. */
export function asAdopted(molecule: Molecule, terms: AdoptionTerms): Molecule {
  const { writes, beads } = adopt(molecule, terms);
  const snapshot = applyWrites(molecule.snapshot, writes, isoTime(molecule.now));
  const steps = terms.plan ? snapshot.steps.filter((bead) => bead.id !== workId(molecule.id)) : snapshot.steps;
  return buildMolecule({ ...snapshot, steps: [...steps, ...beads] }, molecule.now);
}

/** Marks a cancelled issue as `restarted`, after which it reads as one that convoy has never worked on. */
export function restartCancelled({ root, now }: Molecule): Update[] {
  const isBack = isFiled(root) && root.marks.cancelled && root.inBd?.status !== "closed";
  return isBack ? [update(root, { marks: { restarted: isoTime(now) } })] : [];
}

export function noteChildren({ root, steps }: Molecule): Write[] {
  const isNew = isOneIssue(root) && !root.marks.hasChildren && steps.some(({ bead }) => isFiled(bead));
  return isNew ? [update(root, { marks: { hasChildren: true } })] : [];
}
