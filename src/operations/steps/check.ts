import { type CheckRun, repairBrief, runChecks } from "../../attempt/workspace/checks.ts";
import { stepEnvironment, type Watch } from "../../attempt/workspace/command.ts";
import { settingAsideNewFiles } from "../../attempt/workspace/set-aside.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { isHeldBy } from "../../core/model/step.ts";
import { isIsolated, isRed } from "../../core/policy/checks.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { type Check, definitionsIn, type Settings } from "../../core/settings/settings.ts";
import { ConvoyError, usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { didYouMean } from "../../core/text/wording.ts";
import { worktreeName, worktreePlace, worktreesFolder } from "../../git/worktree-places.ts";
import { looksLikeFile } from "../../project/formulas/formula-files.ts";
import { requireTrustedConfig } from "../../project/trust.ts";
import { workerIn } from "../../project/worker-files.ts";
import { statIfPresent, withScratch } from "../../system/files.ts";
import { findWorkspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";
import { compiled } from "../../transactions/plans.ts";
import { requireTrustedRoot } from "./loop.ts";

export interface Checked {
  ok: boolean;
  /** Absent if the checks are the project's own, and not a convoy's. */
  mol?: string;
  cwd: string;
  checks: Omit<CheckRun, "unfit">[];
  /** What to fix, if a blocking check failed. */
  brief?: string;
}

/** Runs checks on the caller's own files, without changing any step. */
export async function check(
  context: Context,
  request: { names: string[]; mol?: string; ofProject?: boolean; watch: Watch },
): Promise<Checked> {
  const { workspace, config, projectConfig, caller } = context;
  const [first = "", ...rest] = request.names;
  // Naming a file trusts its commands, as pouring it would.
  const ofFile = looksLikeFile(first) || first.includes("/") ? settingsIn(context, first) : undefined;
  const molecule = request.ofProject || ofFile ? undefined : await convoyWithChecks(context, request.mol);
  const settings = ofFile ?? (molecule ? molecule.root.frozen.settings : config);
  const checks = select(definitionsIn(settings), ofFile ? rest : request.names);
  if (ofFile && checks.every(({ blocking }) => blocking === false))
    throw usageError(`None of those checks of ${first} is blocking, so nothing could be red.`, "Name one that is.");
  if (molecule) await requireTrustedRoot(context, molecule);
  else if (!ofFile && projectConfig.checks) requireTrustedConfig(workspace, projectConfig);

  const worktrees = worktreesFolder(workspace, context.env);
  const held = molecule?.steps.find((step) => isHeldBy(step, caller));
  const own =
    molecule &&
    held &&
    isIsolated(molecule) &&
    !workspace.checkout.startsWith(worktrees) &&
    worktreePlace(workspace, context.env, worktreeName(held)).cwd;
  const cwd = own && statIfPresent(own) ? own : workspace.checkout;
  const runs = await withScratch((scratch) => {
    const env = molecule ? stepEnvironment(context, molecule, held, scratch) : context.env;
    const run = () => runChecks(checks, { ...request.watch, cwd, env, workspace });
    return cwd.startsWith(worktrees) ? settingAsideNewFiles(findWorkspace(cwd, {}).gitTop ?? cwd, context, run) : run();
  });
  if (request.watch.signal?.aborted) throw new ConvoyError("interrupted", "The checks were stopped.", command("check"));
  if (settings?.setup && !cwd.startsWith(worktrees) && runs.some(isRed))
    context.warn("These ran on your own files, where convoy runs no setup. A step's worktree may have what they lack.");
  const shown = runs.map(({ unfit: _, output, ...run }) => ({ ...run, output: output.slice(-4000).toWellFormed() }));
  return { ok: !runs.some(isRed), mol: molecule?.id, cwd, checks: shown, brief: repairBrief(runs) || undefined };
}

/** The settings of the named file. Undefined if the name is that of a configured check. */
function settingsIn(context: Context, typed: string): Settings | undefined {
  if (definitionsIn(context.config).some(({ name }) => name === typed)) return undefined;
  requireNotWorker(context.caller, "run the checks of a file");
  return compiled(context, typed, { purpose: "check" }).plan.settings;
}

async function convoyWithChecks(context: Context, named: string | undefined): Promise<Molecule | undefined> {
  const mol = named ?? (context.caller.worker ? workerIn(context.env)?.mol : undefined);
  if (mol === undefined && (await context.store.reading((reader) => reader.roots("open"))).length === 0)
    return undefined;
  const { molecule } = await look(context, { mol });
  return named !== undefined || molecule.root.frozen.settings?.checks ? molecule : undefined;
}

function select(defined: Check[], names: string[]): Check[] {
  if (defined.length === 0)
    throw new ConvoyError("not_found", "No check is defined, so there is nothing to pass.", command("check", "--init"));
  const known = defined.map(({ name }) => name);
  const unknown = names.find((name) => !known.includes(name));
  if (unknown === undefined) return defined.filter(({ name }) => names.length === 0 || names.includes(name));
  throw new ConvoyError(
    "not_found",
    `There is no check "${unknown}".${didYouMean(unknown, known) || ` The checks are ${known.join(", ")}.`}`,
    command("check"),
  );
}
