import { asAdopted, awaitsAdoption, restartCancelled } from "../../core/backlog/adopting.ts";
import { viewOf } from "../../core/issues/view.ts";
import { isAdopted, newBead } from "../../core/model/bead.ts";
import { buildMolecule } from "../../core/model/build.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { applyWrites, update } from "../../core/model/write.ts";
import type { IssueOptions } from "../../core/settings/run-options.ts";
import { isoTime } from "../../core/text/duration.ts";
import { usageError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { issueOptionsOfRun, termsFor } from "../../transactions/adopt.ts";
import type { Context } from "../../transactions/context.ts";
import type { PourRequest } from "../../transactions/plans.ts";

export interface IssueRequest extends Pick<IssueOptions, "land" | "formula"> {
  pour: Omit<PourRequest, "formula">;
}

export interface IssueTarget {
  molecule: Molecule;
  /** Set for an issue or epic that is yet to be adopted. `molecule` is as that would leave it. */
  adoption?: IssueOptions;
}

/** What the flags of a run say of the issues that it adopts. */
export function issueOptionsOf(context: Context, { pour, land, formula }: IssueRequest): IssueOptions {
  const { isolation, skip, human, vars = [] } = pour;
  return issueOptionsOfRun(context, { isolation, land, formula, skip, human, vars: [...vars] });
}

export function fromIssue(context: Context, request: IssueRequest, found: Molecule): IssueTarget {
  const adoption = issueOptionsOf(context, request);
  const molecule = afresh(found);
  if (awaitsAdoption(molecule))
    return { molecule: asAdopted(molecule, termsFor(context, molecule, adoption)), adoption };
  const { settings, formula } = molecule.root.frozen;
  const { isolation = settings?.isolation } = request.pour;
  if (isAdopted(molecule.root) && (isolation !== settings?.isolation || (request.formula !== undefined && !formula)))
    throw usageError(
      `${molecule.id} was begun with ${formula ?? "no formula"} and isolation "${settings?.isolation}", and keeps them.`,
      advice`${command("run", molecule.id)}, or to start afresh, first: ${command("cancel", molecule.id, "--reason", "<why>")}`,
    );
  return { molecule, adoption: molecule.missing.length > 0 ? adoption : undefined };
}

/** A cancelled issue that is named again starts afresh. */
function afresh(molecule: Molecule): Molecule {
  const { stored } = molecule.snapshot;
  const [restart] = restartCancelled(molecule);
  return stored && restart
    ? buildMolecule(viewOf(applyWrites(stored, [update(stored.root, { marks: restart.marks })], "")), molecule.now)
    : molecule;
}

/** What would stop any issue of a backlog is found on a made-up one, before the first is taken. */
export function sampleIssue(context: Context, adoption: IssueOptions): IssueTarget {
  const now = Date.now();
  const molecule = buildMolecule(
    viewOf({ root: newBead("its-work", "The issue itself", isoTime(now)), steps: [], outside: [] }),
    now,
  );
  return { molecule: asAdopted(molecule, termsFor(context, molecule, adoption)), adoption };
}
