import { hintFor } from "../../core/answers/answer.ts";
import { type ConvoyStatus, convoyStatus } from "../../core/answers/convoy-status.ts";
import { brief, node, type StepBrief, type StepNode } from "../../core/answers/views.ts";
import { subjectOfConvoy } from "../../core/landing/description.ts";
import { type Comment, isClosed } from "../../core/model/bead.ts";
import { type HistoryEvent, historyOf } from "../../core/model/history.ts";
import { type Input, inputsOf } from "../../core/model/inputs.ts";
import { type CurrentMolecule, listedSteps, progressOf, requireStep } from "../../core/model/molecule.ts";
import type { CheckResult, Landed } from "../../core/model/records.ts";
import { isHeldBy, type Step } from "../../core/model/step.ts";
import { branchOf, isIsolated } from "../../core/policy/checks.ts";
import { runOn } from "../../core/policy/supervision.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { advice, command, type Hint } from "../../core/text/hint.ts";
import { unlessEmpty } from "../../core/text/values.ts";
import { hostsOf, takeoverCommand } from "../../core/transitions/takeover.ts";
import type { Unmerged } from "../../git/landing/unmerged.ts";
import { worktreeName, worktreePlace } from "../../git/worktree-places.ts";
import { shownInputs } from "../../project/input-files.ts";
import type { StoreName } from "../../store/port.ts";
import { statIfPresent } from "../../system/files.ts";
import { here } from "../../system/processes/liveness.ts";
import type { Context } from "../../transactions/context.ts";
import type { StepTarget } from "../../transactions/locate.ts";
import { commentsOn, look, lookAtAll } from "../../transactions/look.ts";
import { unmergedConvoys, unmergedOf } from "../../transactions/unmerged.ts";

export interface ConvoySummary extends ConvoyStatus {
  mol: string;
  title: string;
  formula?: string;
  /** The start of the longest variable's value, which tells two convoys of one formula apart. */
  subject?: string;
  progress: { done: number; total: number };
  createdAt: string;
  closedAt?: string;
  /** For a complete convoy whose work has not reached its base. */
  unmerged?: Unmerged;
  /** The run that holds the convoy. */
  run?: { id: string; host: string; since: string };
  /** Other hosts that hold the convoy or a step of it, each with the command to take over if that host is gone. */
  elsewhere?: { host: string; takeover: Hint }[];
}

export function summaryOf(molecule: CurrentMolecule, unmerged?: Unmerged): ConvoySummary {
  const { title, frozen, marks, createdAt, closedAt } = molecule.root;
  const formula = frozen.formula ?? (marks.adopted?.formula || undefined);
  const run = runOn(molecule.root);
  const others = hostsOf(molecule).filter((host) => host !== here().host);
  return {
    mol: molecule.id,
    title,
    formula,
    subject: subjectOfConvoy(molecule),
    ...convoyStatus(molecule),
    unmerged,
    progress: progressOf(molecule),
    createdAt,
    closedAt,
    run: run && { id: run.id, host: run.process.host, since: run.at },
    elsewhere: others.length > 0 ? others.map((host) => ({ host, takeover: takeoverCommand(host) })) : undefined,
  };
}

export interface Listing {
  store: StoreName;
  convoys: ConvoySummary[];
  /** The complete convoys whose work has not reached its base. */
  unmerged: ConvoySummary[];
  /** The user's open epics that no convoy has. */
  epics: { id: string; title: string }[];
  unreadable: { mol: string; code: string; message: string; hint: Hint }[];
  /** The most urgent command to type next. */
  hint: Hint;
}

/** What needs a person comes before what an agent can do, and that before what needs nobody. */
const URGENCY: ConvoyStatus["reason"][] = [
  "gate",
  "failed",
  "abandoned",
  "parked",
  "stopped",
  "ready",
  "cycle",
  "incomplete",
  "working",
  "waiting",
];

const SHOW_BACKLOG = command("run", "--ready", "--dry-run");

export async function list(context: Context, { all = false }: { all?: boolean }): Promise<Listing> {
  const { store, workspace, stranded } = context;
  const seen = await lookAtAll(context, all ? "all" : "unfinished");
  const open = seen.molecules.filter(({ root }) => !isClosed(root));
  const toLand = await unmergedConvoys(
    context,
    open.map(({ id }) => id),
  );
  const unmerged = toLand.map((each) => summaryOf(each.molecule, each.unmerged));
  const convoys = (all ? seen.molecules : open).map(
    (molecule) => unmerged.find(({ mol }) => mol === molecule.id) ?? summaryOf(molecule),
  );
  const unreadable = seen.unreadable.map(({ mol, error: { code, message, hint } }) => ({ mol, code, message, hint }));
  if (store.name === "local" && workspace.beadsFolder) {
    context.warn(
      `The store is set to local, so convoys in ${workspace.beadsFolder} are not listed. CONVOY_STORE=beads convoy list shows them.`,
    );
  }

  const urgent = URGENCY.flatMap((wanted) => convoys.find(({ reason }) => reason === wanted) ?? [])[0];
  const repair = stranded.length > 0 ? command("migrate") : unreadable.length > 0 ? command("doctor") : undefined;
  const landing = toLand.length > 1 ? command("land", "--all") : toLand[0]?.unmerged.land;
  // A project that has its checks is past the tour.
  const start = context.config.checks ? advice`${command("plan")} "what to change"` : command("run", "tour");
  return {
    store: store.name,
    convoys,
    unmerged,
    epics: seen.epics.map(({ id, title }) => ({ id, title })),
    unreadable,
    hint: urgent?.hint ?? repair ?? landing ?? (seen.epics.length > 0 ? SHOW_BACKLOG : start),
  };
}

export interface Overview extends Listing {
  /** With nothing else to show: how many issues of the backlog `run --ready` would take. */
  readyIssues?: number;
}

/** What `convoy` alone prints. */
export async function overview(context: Context): Promise<Overview> {
  const listing = await list(context, {});
  const { store, convoys, unmerged, unreadable } = listing;
  if (store !== "beads" || convoys.length + unmerged.length + unreadable.length + context.stranded.length > 0)
    return listing;
  const { previewBacklog } = await import("../backlog/preview.ts");
  const readyIssues = (await previewBacklog(context, {})).issues.length;
  return readyIssues > 0 ? { ...listing, readyIssues, hint: SHOW_BACKLOG } : listing;
}

export interface Status extends ConvoySummary {
  description: string;
  vars: Record<string, string>;
  settings: Settings;
  branch?: string;
  steps: StepNode[];
  missing: string[];
  fallback?: true;
}

export async function status(context: Context, mol?: string): Promise<Status> {
  const { molecule, fallback } = await look(context, { mol });
  const { description, frozen } = molecule.root;
  return {
    ...summaryOf(molecule, await unmergedOf(context, molecule)),
    description,
    vars: frozen.vars ?? {},
    settings: frozen.settings ?? {},
    branch: branchOf(molecule) ?? undefined,
    steps: listedSteps(molecule).map((step) => node(molecule, step, context.caller)),
    missing: molecule.missing,
    fallback: fallback || undefined,
  };
}

export interface StepDetail {
  mol: string;
  step: StepBrief & StepNode & { priority: number; labels: string[]; settings: Settings };
  /** The claim's token, which only its holder is shown. */
  token?: string;
  /** The path of the step's worktree, while it has one. */
  worktree?: string;
  /** A result that has yet to pass. */
  offered?: string;
  checks?: CheckResult[];
  changes?: Landed;
  inputs: Input[];
  history: HistoryEvent[];
  hint: Hint;
  fallback?: true;
}

export async function show(context: Context, target: StepTarget): Promise<StepDetail> {
  const { molecule, fallback } = await look(context, target);
  const step = requireStep(molecule, target.step);
  const comments = await context.store.reading((reader) => reader.comments(molecule.id, step.id));
  const detail = detailOf(context, molecule, step, comments);
  detail.step.comments = unlessEmpty(await commentsOn(context, molecule, step));
  return {
    ...detail,
    inputs: shownInputs(context.workspace, molecule.id, detail.inputs),
    fallback: fallback || undefined,
  };
}

export function detailOf(context: Context, molecule: CurrentMolecule, step: Step, stored: Comment[]): StepDetail {
  const { caller } = context;
  const { priority, labels, frozen, marks } = step.bead;
  const { cwd } = worktreePlace(context.workspace, context.env, worktreeName(step));
  const pending = molecule.pending.flatMap((write) =>
    write.op === "comment" && write.id === step.id ? write.comment : [],
  );
  return {
    mol: molecule.id,
    step: {
      ...brief(molecule, step, caller),
      ...node(molecule, step, caller),
      priority,
      labels,
      settings: frozen.settings ?? {},
    },
    token: isHeldBy(step, caller) ? step.claim?.token : undefined,
    worktree: isIsolated(molecule) && statIfPresent(cwd) ? cwd : undefined,
    offered: marks.reported ?? marks.offer?.result,
    checks: marks.checked,
    changes: marks.landed,
    inputs: inputsOf(molecule, step),
    history: historyOf(
      step.bead,
      [...stored, ...pending],
      step.state === "cancelled" ? molecule.root.marks.cancelled : undefined,
    ),
    hint: hintFor(molecule, step, caller),
  };
}
