import type { Molecule } from "../../core/model/molecule.ts";
import { acceptAsItIs, doubtAbout } from "../../core/policy/poured-by-bd.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { configIsPinned, pin, pinConfig, powersIn, unpinned } from "../../project/trust.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";
import { change } from "../../transactions/transaction.ts";

export interface TrustReview {
  /** Absent where only the project's config is under review. */
  mol?: string;
  /** For a molecule that bd poured: what it may have lost. Trusting it accepts that. */
  doubt?: string;
  vars: Record<string, string>;
  commands: { id: string; key: string; run: string; trusted: boolean }[];
  /** Agents, `notify`, and what widens an agent's rights. `place` is a step's key, the convoy's id, or "config". */
  settings: { place: string; settings: Settings; trusted: boolean }[];
}

export const isTrusted = ({ doubt, commands, settings }: TrustReview): boolean =>
  !doubt && [...commands, ...settings].every(({ trusted }) => trusted);

/** Trusts exactly the commands that `confirm` was shown, if it agrees. */
export async function trust(
  context: Context,
  mol: string | undefined,
  confirm: (review: TrustReview) => Promise<boolean>,
): Promise<TrustReview> {
  requireNotWorker(context.caller, "trust anything");
  const molecule = await convoyUnderReview(context, mol);
  const before = review(context, molecule);
  if (isTrusted(before) || !(await confirm(before))) return before;
  pinConfig(context.workspace, context.projectConfig);
  if (molecule) pin(context.workspace, molecule.root, [molecule.root, ...molecule.snapshot.steps]);
  const accept = (current: Molecule) => ({ writes: acceptAsItIs(current) });
  return review(context, before.doubt ? (await change(context, { mol: before.mol }, accept)).molecule : molecule);
}

async function convoyUnderReview(context: Context, mol: string | undefined): Promise<Molecule | undefined> {
  const configWillDo = mol === undefined && Object.keys(powersIn(context.projectConfig)).length > 0;
  try {
    const { molecule, fallback } = await look(context, { mol });
    return fallback && configWillDo ? undefined : molecule;
  } catch (error) {
    const code = error instanceof ConvoyError && error.code;
    if ((code === "not_found" && mol === undefined) || (code === "ambiguous" && configWillDo)) return undefined;
    throw error;
  }
}

function review({ workspace, projectConfig }: Context, molecule: Molecule | undefined): TrustReview {
  const places = molecule ? [{ key: molecule.id, bead: molecule.root }, ...molecule.steps] : [];
  const beads = places.map(({ bead }) => bead);
  const untrusted = new Set(molecule ? unpinned(workspace, molecule.root, beads) : []);
  const commands: TrustReview["commands"] = [];
  const settings = [
    { place: "config", settings: powersIn(projectConfig), trusted: configIsPinned(workspace, projectConfig) },
  ];
  for (const { key: own, bead } of places) {
    const trusted = !untrusted.has(bead);
    const { pattern, copy, landing } = bead.frozen;
    if (copy && trusted) continue;
    for (const { key, settings: set } of [{ key: own, settings: bead.frozen.settings }, ...(pattern?.steps ?? [])]) {
      const { run, ...others } = powersIn(set);
      if (run !== undefined) commands.push({ id: bead.id, key, run, trusted });
      settings.push({ place: key, settings: { ...others, ...landing }, trusted });
    }
    if (pattern?.vars) commands.push({ id: bead.id, key: own, run: `# with ${JSON.stringify(pattern.vars)}`, trusted });
  }
  return {
    mol: molecule?.id,
    doubt: molecule && doubtAbout(molecule),
    vars: molecule?.root.frozen.vars ?? {},
    commands,
    settings: settings.filter((each) => Object.keys(each.settings).length > 0),
  };
}
