import { setTimeout as sleep } from "node:timers/promises";
import { findAgent } from "../../agents/registry.ts";
import { openInteractive, requireAttachable } from "../../agents/session/interactive.ts";
import { stepEnvironment } from "../../attempt/workspace/command.ts";
import { removeLanded } from "../../attempt/workspace/removal.ts";
import { StepWorkspace } from "../../attempt/workspace/step-workspace.ts";
import { workId } from "../../core/model/bead.ts";
import { type CurrentMolecule, findStep, type Molecule, requireStep } from "../../core/model/molecule.ts";
import type { SessionMark } from "../../core/model/records.ts";
import { isFinished, nameOf, type Step, TOKEN_LENGTH } from "../../core/model/step.ts";
import { update } from "../../core/model/write.ts";
import { withRepair } from "../../core/policy/handoffs.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { dropRequests } from "../../core/talk/requests.ts";
import { holdForPerson, stepToAttach } from "../../core/talk/sessions.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { headWithin, LIMITS } from "../../core/text/limits.ts";
import { giveBack } from "../../core/transitions/claim.ts";
import { signature } from "../../core/transitions/finish.ts";
import { reopen } from "../../core/transitions/rework.ts";
import { requireTrusted, requireTrustedConfig } from "../../project/trust.ts";
import { hasReported } from "../../project/worker-files.ts";
import { type AttemptRecord, activeAttempts, attemptFolder, sessionOf } from "../../run/records/active-attempts.ts";
import { uncommitted } from "../../run/records/checkout-turns.ts";
import { recoverOrphans } from "../../run/workers/recovery.ts";
import { awakeMs } from "../../system/awake.ts";
import { withScratch } from "../../system/files.ts";
import { here, processRef } from "../../system/processes/liveness.ts";
import { describeExit, succeeded } from "../../system/processes/shell.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import type { StepTarget } from "../../transactions/locate.ts";
import { look } from "../../transactions/look.ts";
import { change, transact } from "../../transactions/transaction.ts";
import { occupantsElsewhere } from "../../transactions/under-way.ts";
import { done, type Watched } from "./loop.ts";
import { changeStep, type StepChange } from "./mend.ts";
import { requireItsTurn } from "./turns.ts";

export interface Attached extends StepChange {
  /** `unchanged`: a finished step got no edits. `returned`: an unfinished one is on offer again. `done`: the work has passed. */
  outcome: "unchanged" | "returned" | "done";
}

interface Hooks extends Watched {
  /** Says what is about to happen. */
  say(line: string): void;
}

const POLL_MS = 100;
const WORKER_END_MS = 120_000;

/** Opens a step's session for a person. A step that is finished stays so, unless files are edited. */
export async function attach(context: Context, request: StepTarget, hooks: Hooks): Promise<Attached> {
  const { config, env, workspace } = context;
  requireNotWorker(context.caller, "attach to a session");
  await recoverOrphans(context);
  const { molecule: seen } = await look(context, request);
  const named = (request.step === seen.id && findStep(seen, workId(seen.id))) || requireStep(seen, request.step);
  const found = stepToAttach(seen, named);
  const worker = workerAt(context, seen, found);
  const session = requireSession(found, worker ? sessionOf(workspace, worker, "cut") : found.bead.marks.session);
  requireTrustedConfig(workspace, context.projectConfig);
  requireTrusted(workspace, seen, []);
  const agent = findAgent(session.agent, { config, env, cwd: workspace.root });
  requireAttachable(agent);

  const target = { mol: seen.id, step: found.id };
  const token = randomId(TOKEN_LENGTH);
  const wasFinished = isFinished(found);
  if (wasFinished) await requireFreeCheckout(context, seen, found);
  const molecule = wasFinished
    ? await markAttached(context, target, true)
    : await hold(context, target, token, worker?.token);
  let [wasOpened, hasReport] = [found.bead.marks.attached !== undefined, false];
  try {
    if (worker) hooks.say(`Stopping the worker of ${found.key}.`);
    if (worker) await ended(context, worker);
    const step = requireStep(molecule, found.id);
    const place = new StepWorkspace(context, molecule, step, hooks.watch);
    await place.open(true);
    const hasEdits = await watchForEdits(context, place, wasOpened);
    hooks.say(`Opening ${agent.name} on the session of ${step.key}, in ${place.cwd}. Leave it to come back.`);
    wasOpened = true;
    const { exit, report } = await withScratch((scratch) =>
      place.watching(() =>
        openInteractive(context, {
          ...{ agent, session, cwd: place.cwd },
          env: stepEnvironment({ env: agent.env, workspace }, molecule, step, scratch),
          ticket: {
            role: "step",
            workspace: workspace.root,
            mol: molecule.id,
            step,
            hasTracker: context.store.name === "beads",
          },
        }),
      ),
    );
    if (!succeeded(exit)) context.warn(`${agent.name} ${describeExit(exit)}.`);
    const { text, open, found: issues } = report?.outcome === "done" ? report : {};
    if (wasFinished ? !(await hasEdits()) : text === undefined) {
      if (wasFinished) await markAttached(context, target, false);
      await removeLanded(context, molecule, [step]);
      return { ...(await release(context, target, token)), outcome: wasFinished ? "unchanged" : "returned" };
    }
    const edited = `${context.caller.holder} had it changed in its session, with convoy attach.`;
    if (wasFinished) await hold(context, target, token, undefined, edited);
    const said = headWithin(text ?? edited, LIMITS.resultBytes);
    const result = wasFinished ? withRepair(step.bead.closeReason, said) : said;
    await changeStep(context, target, (current, held) => dropRequests(current, held, context.caller));
    hasReport = true;
    await done(context, { ...target, result, open, found: issues, token, watch: hooks.watch });
    return { ...(await release(context, target, token)), outcome: "done" };
  } catch (thrown) {
    if (wasFinished && !wasOpened) await markAttached(context, target, false);
    const { hint } = await release(context, target, token);
    if (!(thrown instanceof ConvoyError) || !hasReport) throw thrown;
    const { failure } = requireStep((await look(context, target)).molecule, found.id).bead.marks;
    const why =
      failure && failure.at !== found.bead.marks.failure?.at
        ? `${nameOf(found)} is not done. ${failure.reason}`
        : thrown.message;
    const again = advice`The edits are kept. Mend them with ${command("attach", found.id)}, or leave that to its agent: ${hint}`;
    throw new ConvoyError(thrown.code, why, again);
  }
}

/** The attempt that holds the step, if a run of this workspace has one there. Any other holder is left alone. */
function workerAt({ workspace }: Context, molecule: Molecule, step: Step): AttemptRecord | undefined {
  if (!step.claim) return undefined;
  const worker = activeAttempts(workspace, "").find(({ token }) => token === step.claim?.token);
  const wait = command("wait", molecule.id);
  if (!worker)
    throw new ConvoyError(
      "held",
      `${nameOf(step)} is held by ${step.claim.holder}, which is no worker of a run here.`,
      command("tell", step.id, "<text>"),
    );
  if (!hasReported(attemptFolder(workspace, worker)) && worker.session) return worker;
  throw new ConvoyError(
    "held",
    `The work of ${nameOf(step)} is being checked.`,
    advice`${wait}, and then repeat the command`,
  );
}

function requireSession(step: Step, session: SessionMark | null | undefined): SessionMark {
  const hint = command("show", step.id);
  if (!session)
    throw new ConvoyError(
      "wrong_state",
      `${nameOf(step)} has no session: no run has had an agent that keeps one work on it yet.`,
      hint,
    );
  if (session.host === here().host) return session;
  throw new ConvoyError(
    "wrong_state",
    `The session of ${nameOf(step)} is on ${session.host}.`,
    "Repeat the command there.",
  );
}

/** Without worktrees, another step's edits would pass for the person's. */
async function requireFreeCheckout(context: Context, molecule: CurrentMolecule, step: Step): Promise<void> {
  const elsewhere = await occupantsElsewhere(context, molecule, undefined, [step]);
  requireItsTurn(molecule, { ...step, state: "ready" }, context.caller, elsewhere, () => false);
}

/**
 * The `attached` mark holds back approvals and landing. It stays if this process is killed, since there may be edits
 * then.
 */
async function markAttached(context: Context, target: StepTarget, isOpen: boolean): Promise<CurrentMolecule> {
  const marked = await change(context, target, (molecule) => {
    const { by, at } = signature(molecule, context.caller);
    return {
      writes: [
        update(requireStep(molecule, target.step).bead, { marks: { attached: isOpen ? { by, at } : undefined } }),
      ],
    };
  });
  return marked.molecule;
}

/**
 * Frees a step and claims it for the person in one turn of the lock, so that no run starts it in between. `reason`
 * reopens a finished step.
 */
function hold(
  context: Context,
  target: StepTarget,
  token: string,
  workersToken?: string,
  reason?: string,
): Promise<CurrentMolecule> {
  const { caller } = context;
  const id = randomId(8);
  return transact(context, target, async (transaction) => {
    const elsewhere = await transaction.occupantsElsewhere([requireStep(transaction.molecule, target.step)]);
    await transaction.apply((molecule) => {
      const step = requireStep(molecule, target.step);
      if (reason) return { writes: isFinished(step) ? reopen(molecule, step, caller, reason, id) : [] };
      requireItsTurn(molecule, { ...step, state: "ready" }, caller, elsewhere, () => false);
      return { writes: step.claim && step.claim.token === workersToken ? [giveBack(molecule, step)] : [] };
    });
    // The claim ends with this process, whatever program has started it.
    const person = { ...caller, process: processRef(process.pid) };
    await transaction.apply((molecule) => ({
      writes: holdForPerson(molecule, requireStep(molecule, target.step), person, token),
    }));
    return transaction.molecule;
  });
}

/** The run stops a worker that has lost its claim, and removes its record once all of it has ended. */
async function ended(context: Context, { token, run }: AttemptRecord): Promise<void> {
  const until = awakeMs() + WORKER_END_MS;
  while (activeAttempts(context.workspace, "").some((record) => record.token === token)) {
    if (awakeMs() > until) throw new ConvoyError("held", `${run} has not stopped its worker.`, command("stop", run));
    await sleep(POLL_MS);
    await recoverOrphans(context);
  }
}

/** Gives a test of whether the step's files hold anything that has not landed. */
async function watchForEdits(
  context: Context,
  { worktree, branch }: StepWorkspace,
  wasCutShort: boolean,
): Promise<() => Promise<boolean>> {
  if (worktree && branch) return async () => (await worktree.work(branch)).changes.length > 0;
  const stamp = async (): Promise<string> =>
    JSON.stringify([...(await uncommitted(context, context.workspace.checkout))]);
  const before = wasCutShort ? undefined : await stamp();
  return async () => (await stamp()) !== before;
}

/** Gives the step back, if it is still held. Its next attempt goes on with the session, whatever became of the last. */
function release(context: Context, target: StepTarget, token: string): Promise<StepChange> {
  return changeStep(context, target, (molecule, step) => {
    const { session } = step.bead.marks;
    return step.claim?.token === token
      ? [giveBack(molecule, step, { session: session && { ...session, ended: "cut" } })]
      : [];
  });
}
