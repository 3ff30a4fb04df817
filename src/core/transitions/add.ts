import { isClosed, isPouredByConvoy } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import { reachable } from "../model/graph.ts";
import { findStep, type Molecule, perGraph, prerequisites, requireStep } from "../model/molecule.ts";
import { blankStep, checkFits, type PlannedStep, stepBead } from "../model/plan.ts";
import type { Frozen, PermissionRequest } from "../model/records.ts";
import { isConvoysOwn, nameOf, type Step } from "../model/step.ts";
import { normalPath, ownSettings } from "../model/step-settings.ts";
import { update, type Write } from "../model/write.ts";
import { EVERY_CHECK, isIsolated } from "../policy/checks.ts";
import { stepOfWorker } from "../policy/workers.ts";
import { parseSettings } from "../settings/parse-settings.ts";
import { definitionsIn, mergeSettings, type Settings } from "../settings/settings.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError, usageError } from "../text/errors.ts";
import { command } from "../text/hint.ts";
import { checkText, LIMITS, titleProblem } from "../text/limits.ts";
import { ownSignature } from "./finish.ts";
import { requireNotCancelled, requireOpen } from "./guards.ts";

export interface NewStep {
  title: string;
  key?: string;
  description?: string;
  needs: string[];
  blocks: string[];
  files?: string[];
  human?: boolean;
  /** The step is a gate that is answered with text, not only with a yes. */
  question?: boolean;
  /** The id of the secret scan's alarm that the question is about. */
  alarm?: string;
  request?: PermissionRequest;
}

export function add(molecule: Molecule, wanted: NewStep, caller: Caller, id: string): Write[] {
  const byWorker = caller.worker !== undefined && !wanted.question && !wanted.request;
  const tooMany = byWorker && tooManyAdded(molecule);
  if (tooMany) throw new ConvoyError("not_allowed", tooMany, "Name what is left to do in your result.");
  const { title, description = "", human = false } = wanted;
  requireNotCancelled(molecule);
  const problem = titleProblem(title);
  if (problem) {
    throw usageError(`The title ${problem}.`, "Keep it to a line, and put the rest in --description.");
  }
  checkText("description", description, LIMITS.instructionBytes);
  if (molecule.steps.length >= LIMITS.steps) {
    throw new ConvoyError(
      "too_large",
      `${molecule.id} has as many steps as a convoy can.`,
      "Pour another convoy for it.",
    );
  }

  const named = (names: string[]): Step[] => [...new Set(names.map((name) => requireStep(molecule, name)))];
  const [needs, blocks] = [named(wanted.needs), named(wanted.blocks)];
  for (const step of blocks) requireOpen(molecule, step);
  requireNoCycle(molecule, needs, [...blocks, ...molecule.steps.filter(isConvoysOwn)]);

  const at = isoTime(molecule.now);
  const key = keyFor(molecule, wanted);
  const step = { key, title, description, human, needs: needs.map((need) => need.id) };
  const hasChecks = !human && definitionsIn(molecule.root.frozen.settings).some(({ when }) => when !== "final");
  const limits = byWorker ? limitsOf(molecule, caller) : {};
  const settings = mergeSettings(
    wanted.files?.length ? { ...limits, files: scopeFor(molecule, wanted, limits) } : limits,
    hasChecks ? { checks: [EVERY_CHECK] } : {},
  );
  const bead = stepBead({ ...blankStep(), ...step, settings }, id, molecule.id, at, (need) => need);
  bead.frozen.added = {
    blocks: blocks.map((blocked) => blocked.id),
    question: wanted.question,
    alarm: wanted.alarm,
    request: wanted.request,
    byWorker: byWorker || undefined,
    by: caller.holder,
    at,
  };
  checkFits(bead, "The new step's text and edges");
  // The root is reopened first, so that an open step is never hidden in a finished convoy.
  const reopenRoot = isClosed(molecule.root) ? [update(molecule.root, { status: "open" })] : [];
  return [...reopenRoot, { op: "create", bead, blocks: bead.frozen.added.blocks }];
}

/** Adds a step that convoy itself needs, such as a landing or a gate. Its id is the convoy's with `suffix`. */
export function addOwnStep(
  molecule: Molecule,
  suffix: string,
  step: Pick<PlannedStep, "key" | "title" | "description"> & Partial<PlannedStep>,
  frozen: Frozen,
  blocks: string[] = [],
): Write {
  const { by, at } = ownSignature(molecule);
  const planned = { ...blankStep(), ...step, key: keyFor(molecule, { title: step.key }) };
  const bead = stepBead(planned, `${molecule.id}.${suffix}`, molecule.id, at, (id) => id);
  return {
    op: "create",
    bead: { ...bead, frozen: { ...bead.frozen, ...frozen, added: { blocks, by, at } } },
    blocks,
  };
}

/** A worker can narrow the files that it was given, and not widen them. */
function scopeFor(molecule: Molecule, { files = [], human }: NewStep, limits: Settings): string[] {
  const refuse = (message: string) => usageError(message, command("add", "--help"));
  const [problem] = parseSettings({ files }, "step").problems;
  if (problem) throw refuse(problem.message);
  if (human) throw refuse("A gate changes no files.");
  if (!isIsolated(molecule)) throw refuse(`--files needs worktrees, and ${molecule.id} was poured without.`);
  const own = limits.files?.map(normalPath);
  const isOwn = (path: string): boolean =>
    own?.some((each) => each === "**" || `${path}/`.startsWith(`${each.replace(/\/\*\*$/, "")}/`)) !== false;
  const wider = files.find((path) => !isOwn(normalPath(path)));
  if (wider === undefined) return files;
  const message = `${wider} is outside your own step's files, so you cannot add a step for it.`;
  throw new ConvoyError("not_allowed", message, "Name it in your result, with --open.");
}

/** Each new step has fresh attempts, so workers that add steps could keep a run going for ever. */
const MOST_ADDED_BY_WORKERS = 20;

export function tooManyAdded(molecule: Molecule): string | undefined {
  const { id, root, steps } = molecule;
  const isByWorker = ({ bead: { frozen } }: Step): unknown =>
    frozen.added?.byWorker ?? (isPouredByConvoy(root) && frozen.key === undefined);
  if (steps.filter(isByWorker).length < MOST_ADDED_BY_WORKERS) return undefined;
  return `Workers have added ${MOST_ADDED_BY_WORKERS} steps to ${id}, which is as many as they may.`;
}

/** A step that a worker adds inherits that worker's limits, so that adding one cannot get around them. */
function limitsOf(molecule: Molecule, caller: Caller): Settings {
  const own = stepOfWorker(molecule, caller);
  const { readonly, files, tools, deny, step_budget, attempt_budget, permission, review } = own ? ownSettings(own) : {};
  return mergeSettings({
    ...{ readonly, files, tools, deny, step_budget, attempt_budget },
    permission: permission === "full" ? undefined : permission,
    review: review === "none" ? undefined : review,
  });
}

/** Finishes an `add`: writes any missing edges that a new step's record names, then lists the step on the root. */
export const finishAdding = perGraph(({ root, steps, index }): Write[] => {
  const recorded = new Set(root.marks.added);
  const fresh = steps.filter(({ id, bead }) => bead.frozen.added && !recorded.has(id));
  if (fresh.length === 0) return [];
  const links = fresh.flatMap(({ id: to, bead }) =>
    (bead.frozen.added?.blocks ?? [])
      .filter((id) => index.get(id)?.bead.edges.every((edge) => edge.to !== to))
      .map((id): Write => ({ op: "link", id, edge: { to, type: "blocks" } })),
  );
  return [...links, update(root, { marks: { added: [...recorded, ...fresh.map(({ id }) => id)] } })];
});

function requireNoCycle(molecule: Molecule, needs: Step[], blocks: Step[]): void {
  const before = reachable(needs, (step) => prerequisites(molecule, step));
  const circular = [...reachable(blocks, (step) => step.children)].find((step) => before.has(step));
  if (!circular) return;
  throw usageError(
    `The new step would come both before and after ${nameOf(circular)}, which is a cycle.`,
    command("status", molecule.id),
  );
}

export function keyFor(molecule: Molecule, { key, title }: Pick<NewStep, "key" | "title">): string {
  if (key !== undefined) {
    if (!/^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.-]{0,99}$/u.test(key)) {
      throw usageError(
        `"${key}" cannot be a key.`,
        "Pass --key with up to 100 letters, digits, dots, dashes and underscores.",
      );
    }
    const taken = findStep(molecule, key);
    if (taken) throw usageError(`${molecule.id} already has a step "${key}".`, command("show", taken.id));
    return key.normalize();
  }
  const words = title
    .normalize()
    .toLowerCase()
    .match(/[\p{L}\p{M}\p{N}]{1,24}/gu) ?? ["step"];
  const stem = words.slice(0, 4).join("-");
  let free = stem;
  for (let number = 2; findStep(molecule, free); number++) free = `${stem}-${number}`;
  return free;
}
