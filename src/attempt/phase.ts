import type { Molecule } from "../core/model/molecule.ts";
import type { Step } from "../core/model/step.ts";
import { isIsolated, pendingOffer } from "../core/policy/checks.ts";
import { worktreePlace } from "../git/worktree-places.ts";
import { statIfPresent } from "../system/files.ts";
import { here } from "../system/processes/liveness.ts";
import type { Workspace } from "../system/workspace.ts";

/** A result that needs no worker, only its finish. Without the files that it speaks of, it would close undone work. */
export function pendingHere(
  { workspace, env }: { workspace: Workspace; env: NodeJS.ProcessEnv },
  molecule: Molecule,
  step: Step,
): string | undefined {
  const offer = pendingOffer(molecule, step);
  if (!offer || (offer.host ?? here().host) !== here().host) return undefined;
  return !isIsolated(molecule) || statIfPresent(worktreePlace(workspace, env, step.id).path) ? offer.result : undefined;
}
