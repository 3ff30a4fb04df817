import { commandToReopen, readyGates } from "../../core/answers/conditions.ts";
import { type ConvoyStatus, convoyStatus } from "../../core/answers/convoy-status.ts";
import { type GateView, gateView, summarize } from "../../core/answers/views.ts";
import { headlineOf, landingResult, openPointsOf } from "../../core/landing/description.ts";
import { isClosed } from "../../core/model/bead.ts";
import { type CurrentMolecule, commandFor, type Molecule } from "../../core/model/molecule.ts";
import { pullRequestStep } from "../../core/model/readiness.ts";
import type { CheckResult } from "../../core/model/records.ts";
import { keepingFlags, runOn } from "../../core/policy/supervision.ts";
import { isoTime, latestMeaning } from "../../core/text/duration.ts";
import { gistOf } from "../../core/text/gist.ts";
import { advice, command, type Hint } from "../../core/text/hint.ts";
import { type BranchSummary, trialMerge } from "../../git/landing/merged.ts";
import type { Unmerged } from "../../git/landing/unmerged.ts";
import { Repository } from "../../git/repository.ts";
import { planningCosts } from "../../project/planning-costs.ts";
import { withScratch } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";
import { lookAtAll, survey } from "../../transactions/look.ts";
import { type UnmergedConvoy, unmergedConvoys } from "../../transactions/unmerged.ts";
import { type CostReport, type Figures, PLANNING, type Row, reportOn, rowsOfConvoy } from "./report.ts";

interface OfConvoy {
  mol: string;
  /** The convoy's title, or its request. */
  convoy: string;
}

/** What `report --since` shows. All that still needs a person is in it, however old. */
export interface Summary extends CostReport {
  since: string;
  gates: (GateView & OfConvoy)[];
  failures: (OfConvoy & { id: string; key: string; cause: string; hint: Hint })[];
  /** The convoys that stand still for another reason. */
  stuck: (OfConvoy & Pick<ConvoyStatus, "detail" | "hint">)[];
  unmerged: (OfConvoy & BranchSummary & Pick<Unmerged, "review" | "land"> & { checks: CheckResult[] })[];
  open: (OfConvoy & { id: string; key: string; text: string })[];
  /** What was spent on plans that have led to no convoy. */
  unpoured?: Figures;
  /** Every convoy that is open or has changed since, with its figures for that time. */
  convoys: (OfConvoy & Figures & Pick<ConvoyStatus, "verdict" | "detail">)[];
}

const CAUSE_LINES = 8;

const ofConvoy = (molecule: Molecule): OfConvoy => ({ mol: molecule.id, convoy: headlineOf(molecule) });

export async function summarySince(context: Context, since: number): Promise<Summary> {
  const isRecent = (time?: string): boolean => time !== undefined && latestMeaning(time) >= since;
  const roots = await context.store.reading((reader) => reader.roots("all"));
  const unfinished = await lookAtAll(context, "unfinished");
  const open = unfinished.molecules.filter(({ root }) => !isClosed(root));
  const openIds = open.map(({ id }) => id);
  const ended = new Set(roots.flatMap(({ id, closedAt }) => (isRecent(closedAt) && !openIds.includes(id) ? id : [])));
  const recent = await survey(context, "all", (id) => ended.has(id));
  const unmerged = await unmergedConvoys(context, openIds);
  const molecules = [...open, ...recent.molecules];
  const withOpenPoints = new Map(
    [...molecules, ...unmerged.map(({ molecule }) => molecule)].map((each) => [each.id, each]),
  );
  // A step counts in whole, at the time of its last change.
  const rowsOf = (molecule: Molecule): Row[] =>
    rowsOfConvoy(molecule).filter(
      ({ id, key, usage }) =>
        usage.length > 0 &&
        isRecent(
          key === PLANNING ? molecule.root.createdAt : (molecule.index.get(id)?.bead ?? molecule.root).updatedAt,
        ),
    );
  const unpoured = planningCosts(context.workspace).flatMap(({ at, formula = "", usage }): Row[] =>
    isRecent(at) ? [{ mol: "", id: "", key: PLANNING, title: formula, usage }] : [],
  );
  const damaged = [...unfinished.unreadable, ...recent.unreadable].map(({ mol, error }) => ({
    mol,
    convoy: "",
    detail: error.message,
    hint: error.hint,
  }));

  return {
    since: isoTime(since),
    gates: open.flatMap((molecule) =>
      readyGates(molecule).map((gate) => ({ ...gateView(molecule, gate), ...ofConvoy(molecule) })),
    ),
    failures: open.flatMap(failuresOf),
    stuck: [...open.flatMap((molecule) => whyStill(molecule) ?? []), ...damaged],
    unmerged: await branchesOf(context, unmerged),
    open: [...withOpenPoints.values()]
      .filter(({ root }) => !root.marks.cancelled)
      .flatMap((molecule) =>
        openPointsOf(molecule).map(({ step: { id, key }, text }) => ({ ...ofConvoy(molecule), id, key, text })),
      ),
    convoys: molecules.map((molecule) => {
      const { verdict, detail } = convoyStatus(molecule);
      return {
        ...ofConvoy(molecule),
        verdict,
        detail: (verdict === "complete" && landingResult(molecule)) || detail,
        ...reportOn(rowsOf(molecule)).total,
      };
    }),
    unpoured: unpoured.length > 0 ? reportOn(unpoured).total : undefined,
    ...reportOn([...molecules.flatMap(rowsOf), ...unpoured]),
  };
}

function failuresOf(molecule: Molecule): Summary["failures"] {
  return molecule.index.all("failed").map((step) => {
    const { id, key, reason = "" } = summarize(step);
    const { opening, telling } = gistOf(reason, CAUSE_LINES);
    const hint =
      commandToReopen(molecule, step) ??
      advice`${commandFor("retry", molecule, step)} && ${keepingFlags(molecule, command("run", molecule.id))}`;
    return { ...ofConvoy(molecule), id, key, cause: [...opening, ...telling].join("\n"), hint };
  });
}

function whyStill(molecule: CurrentMolecule): Summary["stuck"][number] | undefined {
  const { verdict, reason, detail, hint } = convoyStatus(molecule, { isSeen: () => true });
  if (reason === "ready")
    return {
      ...ofConvoy(molecule),
      detail: `nobody is at work; ${detail}`,
      hint: keepingFlags(molecule, command("run", molecule.id)),
    };
  if (pullRequestStep(molecule) && !runOn(molecule.root))
    return {
      ...ofConvoy(molecule),
      detail: `no run follows it; ${detail}`,
      hint: command("run", molecule.id, "--follow"),
    };
  const isListed = reason === "failed" && molecule.index.any("failed");
  return verdict === "stuck" && !isListed ? { ...ofConvoy(molecule), detail, hint } : undefined;
}

function branchesOf({ workspace, env }: Context, convoys: UnmergedConvoy[]): Promise<Summary["unmerged"]> {
  return withScratch(async (scratch) => {
    const branches: Summary["unmerged"] = [];
    for (const {
      molecule,
      unmerged: { base, review, land },
    } of convoys) {
      const { merged: _, ...summary } = await trialMerge(new Repository(workspace, env, scratch), molecule, base);
      const inOrder = molecule.steps.toSorted(
        (a, b) => Date.parse(a.bead.closedAt ?? "") - Date.parse(b.bead.closedAt ?? ""),
      );
      const newest = new Map(
        inOrder.flatMap(({ bead }) => bead.marks.checked ?? []).map((check) => [check.name, check]),
      );
      branches.push({ ...ofConvoy(molecule), ...summary, checks: [...newest.values()], review, land });
    }
    return branches;
  });
}
