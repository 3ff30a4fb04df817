import { convoyStatus } from "../../core/answers/convoy-status.ts";
import type { LeftAlone } from "../../core/backlog/picking.ts";
import type { Bead } from "../../core/model/bead.ts";
import type { CurrentMolecule } from "../../core/model/molecule.ts";
import { runOn } from "../../core/policy/supervision.ts";
import type { BacklogOptions } from "../../core/settings/run-options.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { unlessEmpty } from "../../core/text/values.ts";
import { pickFromBacklog } from "../../transactions/backlog.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";

/** The issues that `run --ready` would take. */
export interface BacklogPreview {
  /** In the order in which they start. `after` has the finished issues whose branches one starts from. */
  issues: (Pick<Bead, "id" | "title" | "priority" | "type"> & { after?: string[]; begun?: true })[];
  leftAlone: LeftAlone[];
}

export async function previewBacklog(context: Context, options: BacklogOptions): Promise<BacklogPreview> {
  const { picks, leftAlone, open } = await pickFromBacklog(context, options);
  if (options.parent !== undefined && !open.some(({ id }) => id === options.parent))
    throw new ConvoyError("not_found", `--parent ${options.parent} is no open issue.`, "bd list");
  const issues: BacklogPreview["issues"] = [];
  for (const { bead, isBegun, after } of picks) {
    const { id, title, priority, type } = bead;
    const molecule = isBegun ? (await look({ ...context, isDryRun: true }, { mol: id })).molecule : undefined;
    const isFull = issues.length >= (options.limit ?? Number.POSITIVE_INFINITY);
    const reason = (molecule && whyStill(molecule)) ?? (isFull ? "--limit leaves it out" : undefined);
    if (reason) leftAlone.push({ id, title, reason });
    else issues.push({ id, title, priority, type, after: unlessEmpty(after), begun: isBegun || undefined });
  }
  return { issues, leftAlone };
}

function whyStill(molecule: CurrentMolecule): string | undefined {
  const { detail, hint } = convoyStatus(molecule);
  const run = runOn(molecule.root);
  if (run) return `${run.id} has it`;
  return molecule.index.any("work") ? undefined : `${detail}. Next: ${hint}`;
}
