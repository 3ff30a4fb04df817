import { isFinished, type Step } from "../../core/model/step.ts";
import { pauseEnd } from "../../core/policy/attempts.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { checkNamesIn, definitionsIn } from "../../core/settings/settings.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { shellWord, someOf } from "../../core/text/wording.ts";
import { proposeSetup } from "../../project/proposals/proposals.ts";
import type { Context } from "../../transactions/context.ts";
import type { RunTarget } from "./preflight.ts";

/** Warns of problems that do not stop a run, but that matter to someone who leaves it overnight. */
export function warnBeforeRun(context: Context, target: RunTarget): void {
  const open = target.molecule.steps.filter((step) => !isFinished(step));
  if (open.length === 0) return;
  for (const warning of [unchecked, unprepared, paused].map((find) => find(context, target, open)))
    if (warning) context.warn(warning);
}

type Finder = (context: Context, target: RunTarget, open: Step[]) => string | undefined;

const unchecked: Finder = ({ config }, { molecule: { id, root }, plan, adoption }, open) => {
  if (adoption && definitionsIn(root.frozen.settings).length === 0)
    return "No check is defined, so nothing tests the work. convoy check --init proposes some.";
  const asking = open.filter(({ bead }) => checkNamesIn(bead.frozen.settings).length > 0).map(({ key }) => key);
  if (asking.length === 0 || definitionsIn(root.frozen.settings).length > 0) return undefined;
  if (!plan && definitionsIn(config).length > 0)
    return `${id} was poured before the config had checks, so nothing tests its work. To have them, run its formula with --new.`;
  return `No check is defined, so nothing tests the work of ${someOf(asking, 3)}. convoy check --init proposes some, for convoys poured after it.`;
};

const unprepared: Finder = ({ config, workspace }, { molecule, plan, adoption }) => {
  const isNew = plan ?? adoption;
  const { settings } = molecule.root.frozen;
  if (!isIsolated(molecule) || settings?.setup || definitionsIn(settings).length === 0) return undefined;
  const setup = config.setup ?? likelySetup(workspace.checkout);
  if (!setup) return undefined;
  const fix = isNew
    ? `Put setup = ${JSON.stringify(setup)} at the top of .convoy/config.toml.`
    : `To give it one: convoy set ${molecule.id} ${shellWord(`setup=${setup}`)}`;
  return `${isNew ? "This convoy" : molecule.id} has no setup, so its checks run in worktrees with no dependencies installed. ${fix}`;
};

/** An unreadable manifest is ignored, since fixing it may be the purpose of the run. */
function likelySetup(folder: string): string | undefined {
  try {
    return proposeSetup(folder);
  } catch (error) {
    if (error instanceof ConvoyError) return undefined;
    throw error;
  }
}

const paused: Finder = (_, { molecule }, open) => {
  const pauses = open.flatMap(({ key, state, bead }) => {
    const ms = pauseEnd(bead.marks.attempts, Date.now()) - Date.now();
    return state === "ready" && ms > 1000 ? `${key} for ${formatDuration(ms)}` : [];
  });
  if (pauses.length === 0) return undefined;
  return `An earlier attempt still pauses ${someOf(pauses, 3)}. convoy retry ${molecule.id} ends that.`;
};
