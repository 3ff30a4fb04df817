import { lstatSync } from "node:fs";
import { join, sep } from "node:path";
import type { Molecule } from "../../core/model/molecule.ts";
import { isFinished, type Step } from "../../core/model/step.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { named, unmergedIn } from "../../git/inspection/inspection.ts";
import { setAsideFiles } from "../../git/set-aside.ts";
import { Extras } from "../../git/worktree/extras.ts";
import type { Worktree } from "../../git/worktree/worktree.ts";
import { worktreeName, worktreePlace } from "../../git/worktree-places.ts";
import { requireTrusted } from "../../project/trust.ts";
import { expected, ifPresent, namesIn, statIfPresent } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";
import { runScript } from "./preparation.ts";
import { StepWorkspace } from "./step-workspace.ts";

/** Removes the worktrees of those steps that are finished, unless something in one is not on the branch. */
export async function removeLanded(context: Context, molecule: Molecule, steps: Step[]): Promise<void> {
  const { workspace, env, cwd } = context;
  const branch = branchOf(molecule);
  if (!branch) return;
  for (const step of steps.filter(isFinished)) {
    const { path } = worktreePlace(workspace, env, worktreeName(step));
    if (!statIfPresent(`${path}.json`) || `${cwd}${sep}`.startsWith(`${path}${sep}`)) continue;
    try {
      const place = new StepWorkspace(context, molecule, step);
      const { worktree, repository } = place;
      if (!worktree) continue;
      const { why, extras = [] } = worktree.exists ? await unmergedIn(worktree, branch, env) : {};
      if (why) context.warn(`${path} is kept: ${why}.`);
      if (why) continue;
      await tearDown(place);
      keepExtras(worktree, extras, context.warn);
      await repository.exclusively((lock) => worktree.remove(lock));
    } catch (thrown) {
      context.warn(`${path} could not be removed. convoy clean tries again. ${expected(thrown).message}`);
    }
  }
}

/** Throws if `teardown` fails, so that the worktree is kept for another try. */
export async function tearDown(place: StepWorkspace): Promise<void> {
  const { molecule, where, cwd } = place;
  const script = molecule.root.frozen.settings?.teardown;
  if (!script || !statIfPresent(cwd)) return;
  requireTrusted(where.workspace, molecule, []);
  const ending = await runScript(place, "teardown", script);
  if ("reason" in ending) throw new ConvoyError("command_failed", ending.reason, command("clean"));
}

/** Takes an agent's ignored files out of a worktree that is about to go. */
export function keepExtras(worktree: Worktree, extras: string[], warn: (message: string) => void): void {
  const { repository, place, name } = worktree;
  const present = extras.filter((path) => ifPresent(() => lstatSync(join(place.path, path))));
  const folders = [
    new Extras(worktree).recover(),
    present.length > 0 && setAsideFiles(repository.top, place.path, present),
  ];
  for (const folder of folders)
    if (folder)
      warn(`Ignored files of ${name} were not committed, and are kept in ${folder}: ${named(namesIn(folder))}.`);
}
