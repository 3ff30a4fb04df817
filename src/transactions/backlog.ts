import { type Picked, type Picks, pick } from "../core/backlog/picking.ts";
import { DISCOVERED_EDGE, isInline } from "../core/issues/issue.ts";
import { type Bead, isAdopted, isFiled, newBead } from "../core/model/bead.ts";
import { type Molecule, requireStep } from "../core/model/molecule.ts";
import type { Step } from "../core/model/step.ts";
import { withMarks } from "../core/model/write.ts";
import { withOpenPoints } from "../core/policy/handoffs.ts";
import type { BacklogOptions } from "../core/settings/run-options.ts";
import { digest } from "../core/text/digest.ts";
import { isoTime } from "../core/text/duration.ts";
import { usageError } from "../core/text/errors.ts";
import { excerpt } from "../core/text/wording.ts";
import { gitFactsIn } from "../git/facts.ts";
import { Git } from "../git/git.ts";
import type { Context } from "./context.ts";
import { change } from "./transaction.ts";

/** Reads the backlog, and picks from it. */
export async function pickFromBacklog(context: Context, options: BacklogOptions): Promise<Picks & { open: Bead[] }> {
  const { store, workspace, env, config } = context;
  const [backlog, names] = await Promise.all([
    store.reading(async (reader) => reader.backlog?.()),
    namesOfUser(context),
  ]);
  if (!backlog)
    throw usageError(
      `--ready takes its work from beads, and this workspace has the ${store.name} store.`,
      "bd init && convoy migrate",
    );
  const git = gitFactsIn(workspace, env);
  const canStartFrom = (commit: string | undefined): boolean =>
    !commit || config.remote !== undefined || git.commitOf(commit) !== undefined;
  const isIsolated = (options.isolation ?? config.isolation) === "worktree";
  const picks = pick(backlog, {
    ...options,
    names,
    now: Date.now(),
    canStartFrom: isIsolated ? canStartFrom : undefined,
  });
  return { ...picks, open: backlog.open };
}

/** bd takes its actor from the first of these that is set, and people assign by any of them. */
async function namesOfUser({ env, caller, workspace }: Context): Promise<string[]> {
  const git = new Git(workspace.checkout, env);
  const identity = await Promise.all(
    ["user.name", "user.email"].map((key) => git.ask(["config", key]).catch(() => undefined)),
  );
  return [env.BEADS_ACTOR, env.BD_ACTOR, ...identity, env.USER, env.CONVOY_ACTOR, caller.holder].flatMap(
    (name) => name?.toLowerCase() || [],
  );
}

/** Whether a picked issue is still as it was listed, so that nobody has taken it since. */
export const isAsListed = ({ root, snapshot }: Molecule, { bead, isBegun }: Picked): boolean =>
  isBegun ||
  (!isAdopted(root) && snapshot.stored?.root.status === bead.status && snapshot.stored.root.assignee === bead.assignee);

/** Files what a worker has discovered. Each text gives the same id again, so this is safe to repeat. */
export async function fileFound(context: Context, { root }: Molecule, step: Step, found: string[]): Promise<void> {
  const { store, mask, caller } = context;
  const from = isInline(root, step.bead) || (isFiled(root) && !isFiled(step.bead)) ? root.id : step.id;
  const prefix = root.id.replace(/(?:-mol|-wisp)?-[^-]*$/, "");
  const beads = [...new Set(found.map((text) => mask(text.trim())))].map((text) => {
    const [first = "", ...rest] = text.split("\n");
    const title = excerpt(first, 200);
    return newBead(`${prefix}-${digest([from, text])}`, title, isoTime(Date.now()), {
      description: title === first.trim() ? rest.join("\n").trim() : text,
      createdBy: caller.holder,
      edges: [{ to: from, type: DISCOVERED_EDGE }],
    });
  });
  await store.writing((writer) => writer.create(beads));
  const points = beads.map(({ id, title }) => `Filed ${id}: ${excerpt(title, 100)}`);
  await change(context, { mol: root.id }, (current) => {
    const { bead } = requireStep(current, step.id);
    return { writes: withMarks([], bead, withOpenPoints(bead, points)) };
  });
}
