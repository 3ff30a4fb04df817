import { frozenWith, type LandingRequest, requestLanding } from "../../core/landing/request.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { checkFits } from "../../core/model/plan.ts";
import type { Landing } from "../../core/model/records.ts";
import { branchOf, isIsolated, remoteOf } from "../../core/policy/checks.ts";
import { requireLandingBranch } from "../../core/policy/tip.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ConvoyError, usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { githubOfCheckout } from "../../forge/github.ts";
import { gitFactsIn } from "../../git/facts.ts";
import { remotesFor } from "../../git/landing/remotes.ts";
import { Repository } from "../../git/repository.ts";
import { pin, requireTrusted } from "../../project/trust.ts";
import { expected } from "../../system/files.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import { change } from "../../transactions/transaction.ts";

/** Refuses a landing that is already known to fail. */
export async function vetLanding(
  context: Context,
  molecule: Molecule,
  how: Settings["land"],
  into?: string,
): Promise<void> {
  const { workspace, env } = context;
  if (!isIsolated(molecule)) {
    const message = `${molecule.root.title} has no worktrees, so its work is in your checkout, and it has no branch to land.`;
    throw new ConvoyError("wrong_kind", message, "Commit that work yourself, or pour with --isolation worktree.");
  }
  const git = gitFactsIn(workspace, env);
  const base = into ?? molecule.root.frozen.settings?.base ?? git.checkout()?.branch;
  const isUnpoured = !molecule.root.marks.checkout;
  const wanted = into !== undefined || isUnpoured ? withLanding(molecule, { into: base }) : molecule;
  const target = requireLandingBranch(wanted, git);
  if (target === branchOf(molecule))
    throw usageError(`${target} is the convoy's own branch.`, command("land", molecule.id, "--into", "BRANCH"));
  if (how !== "pr") return;
  const forge = await githubOfCheckout({ cwd: workspace.checkout, env }).catch((thrown: unknown) => {
    const { code, message, hint } = expected(thrown);
    throw new ConvoyError(code, `A pull request cannot be opened, and nothing was started. ${message}`, hint);
  });
  await remotesFor(new Repository(workspace, env), forge.repository, target, remoteOf(molecule));
}

export const withLanding = (molecule: Molecule, landing: Landing): Molecule => ({
  ...molecule,
  root: { ...molecule.root, frozen: { ...molecule.root.frozen, landing } },
});

/** Stores the landing in the convoy. The user has asked for it, so it is trusted as far as the convoy was. */
export async function storeLanding(context: Context, mol: string, request: LandingRequest): Promise<void> {
  const { workspace, config, caller } = context;
  const id = randomId(8);
  await change(context, { mol }, (current) => {
    requireTrusted(workspace, current, []);
    const frozen = frozenWith(current, request, config);
    const root = { ...current.root, frozen };
    checkFits(root, "The convoy's description, variables and checks");
    pin(workspace, root, [root]);
    return { writes: requestLanding(current, frozen, caller, id) };
  });
}
