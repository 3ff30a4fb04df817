import { listKeys, whenBroken } from "../../core/answers/conditions.ts";
import { isLanding, isReadyToLand, type LandingRequest } from "../../core/landing/request.ts";
import { isClosed, isFiled } from "../../core/model/bead.ts";
import { isComplete, type Molecule, stepsInRole } from "../../core/model/molecule.ts";
import { whenHeldBack } from "../../core/model/readiness.ts";
import type { Landing } from "../../core/model/records.ts";
import { isFinished, isOfLanding } from "../../core/model/step.ts";
import { branchOf, isIsolated } from "../../core/policy/checks.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { ConvoyError, usageError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { unlessEmpty } from "../../core/text/values.ts";
import { count, shellWord, someOf } from "../../core/text/wording.ts";
import { requireNobodyAttached } from "../../core/transitions/guards.ts";
import { requireTrusted, requireTrustedConfig } from "../../project/trust.ts";
import type { Context } from "../../transactions/context.ts";
import { look, lookAtAll } from "../../transactions/look.ts";
import { unmergedConvoys, unmergedOf } from "../../transactions/unmerged.ts";
import { placeOf } from "./place.ts";
import { vetLanding, withLanding } from "./request.ts";

export interface LandRequest extends Omit<Landing, "after"> {
  mols: string[];
  all?: boolean;
  pr?: boolean;
}

interface Planned {
  molecule: Molecule;
  request: LandingRequest & { into: string };
}

export interface LandingPlan {
  /** In the order in which they land. */
  planned: Planned[];
  /** Those that were named, and whose work is on the base already. */
  merged: string[];
}

/** Finds what would land, and writes nothing. */
export async function planLanding(context: Context, request: LandRequest): Promise<LandingPlan> {
  const { mols, all, pr, draft, merge } = request;
  requireNotWorker(context.caller, "land a convoy");
  if (all && mols.length > 0)
    throw usageError("--all means every finished convoy, so none can be named beside it.", command("land", "--all"));
  if (!pr && (draft || merge)) throw usageError("--draft and --merge are for a pull request.", "Add --pr.");
  if (request.into?.trim() === "") throw usageError("--into is empty. Is a shell variable unset?", "Name a branch.");
  if (draft && merge)
    throw usageError("--draft and --merge are both given, and a draft cannot be merged.", "Give one.");
  requireTrustedConfig(context.workspace, context.projectConfig);

  const plan: LandingPlan = { planned: [], merged: [] };
  const chosen = new Map((await convoysFor(context, request)).map((molecule) => [molecule.id, molecule]));
  const visit = (molecule: Molecule): Promise<void> =>
    add(molecule).catch((error: unknown) => {
      if (!all || !(error instanceof ConvoyError) || error.code !== "not_ready") throw error;
      context.warn(`${error.message} It is left out. Next: ${error.hint}`);
    });
  const add = async (molecule: Molecule): Promise<void> => {
    if (!chosen.delete(molecule.id)) return;
    requireNotHeldBack(molecule);
    requireNobodyAttached(molecule);
    const how = pr ? "pr" : "merge";
    const { url } = molecule.root.marks.pullRequest ?? {};
    if (!pr && url && isLanding(molecule) && !wasDeclined(molecule))
      throw new ConvoyError(
        "wrong_state",
        `${molecule.id} has the pull request ${url}, and nothing is pushed without --pr.`,
        advice`${command("land", molecule.id, "--pr")}, or to merge it here, first: ${command("skip", "pull-request", "--mol", molecule.id, "--reason", "<why>")}`,
      );
    const { into, after, under } = await placeOf(context, molecule, request.into);
    await vetLanding(context, molecule, how, into);
    requireTrusted(context.workspace, molecule, []);
    if (!isLanding(molecule) && !(await unmergedOf(context, withLanding(molecule, { into }))))
      return void plan.merged.push(molecule.id);
    for (const other of under) requireLandable(molecule, other);
    for (const other of after) {
      await visit(other);
      if (!isLanding(other) && !plan.planned.some((each) => each.molecule.id === other.id))
        throw new ConvoyError(
          "not_ready",
          `${molecule.id} builds on ${other.id}, which has not landed.`,
          command("land", other.id, molecule.id),
        );
    }
    const options = { squash: request.squash, draft, merge, after: unlessEmpty(after.map(({ id }) => id)) };
    plan.planned.push({ molecule, request: { how, into, ...options } });
  };
  for (const molecule of chosen.values()) await visit(molecule);
  return plan;
}

async function convoysFor(context: Context, { mols, all, pr }: LandRequest): Promise<Molecule[]> {
  const named: Molecule[] = [];
  for (const mol of mols) named.push(requireFinished((await look(context, { mol })).molecule));
  if (named.length > 0) return named;
  const open = (await lookAtAll(context, "unfinished")).molecules.filter(({ root }) => !isClosed(root));
  const finished = await unmergedConvoys(
    context,
    open.map(({ id }) => id),
  );
  // What was meant for a pull request is not merged here, nor is one that was declined opened again, unless it is named.
  const isApart = (molecule: Molecule): boolean =>
    all === true &&
    isLanding(molecule) &&
    molecule.root.frozen.settings?.land === "pr" &&
    (!pr || wasDeclined(molecule));
  const apart = open.filter((molecule) => isReadyToLand(molecule) && isApart(molecule));
  for (const { id } of apart)
    context.warn(`${id} is left to its pull request. To go on with that: ${command("land", id, "--pr")}`);
  const begun = open.filter((molecule) => isReadyToLand(molecule) && !isApart(molecule));
  const found = [...begun, ...finished.map(({ molecule }) => molecule)];
  if (all || found.length <= 1) return found;
  const ids = found.map(({ id }) => id);
  throw new ConvoyError(
    "ambiguous",
    `${count(ids.length, "convoy")} could land: ${someOf(ids)}.`,
    advice`Name one, or: ${command("land", "--all", ...(pr ? ["--pr"] : []))}`,
  );
}

function requireNotHeldBack({ id, root, now }: Molecule): void {
  const { waitingFor } = whenHeldBack([root], now) ?? {};
  if (waitingFor)
    throw new ConvoyError("not_ready", `${id} waits for ${waitingFor}.`, `bd update ${id} --status in_progress`);
}

/** `other` is a convoy whose commits are on this one's branch. */
function requireLandable(molecule: Molecule, other: Molecule): void {
  const [{ id }, branch] = [molecule, shellWord(branchOf(molecule) ?? "")];
  const again = `${command("cancel", id, "--reason", `built on ${other.id}`)} && ${command("run", id)}`;
  if (other.root.marks.cancelled)
    throw new ConvoyError(
      "not_ready",
      `${id} holds work of ${other.id}, which was given up.`,
      `To take both: git merge ${branch}${isFiled(molecule.root) ? `. To do it again without that work: ${again}` : ""}`,
    );
  if (!isComplete(other))
    throw new ConvoyError(
      "not_ready",
      `${id} builds on ${other.id}, which is not finished.`,
      command("status", other.id),
    );
}

const wasDeclined = (molecule: Molecule): boolean => stepsInRole(molecule, "pull-request")[0]?.state === "failed";

function requireFinished(molecule: Molecule): Molecule {
  const broken = whenBroken(molecule);
  if (broken) throw new ConvoyError("wrong_state", `${molecule.id} cannot land: ${broken.detail}.`, broken.hint);
  if (isReadyToLand(molecule) || !isIsolated(molecule)) return molecule;
  const left = listKeys(molecule.steps.filter((step) => !isFinished(step) && !isOfLanding(step)));
  throw new ConvoyError(
    "not_ready",
    `${molecule.id} has steps to do before it can land: ${left}.`,
    command("run", molecule.id, "--land"),
  );
}
