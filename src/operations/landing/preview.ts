import { headlineOf } from "../../core/landing/description.ts";
import { frozenWith, type LandingRequest } from "../../core/landing/request.ts";
import { definitionsIn } from "../../core/settings/settings.ts";
import { type BranchSummary, trialMerge } from "../../git/landing/merged.ts";
import { Repository } from "../../git/repository.ts";
import { withScratch } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";
import type { LandingPlan } from "./plan.ts";

export interface LandingPreview extends BranchSummary {
  mol: string;
  title: string;
  how: LandingRequest["how"];
  after?: string[];
  checks: string[];
}

/** Each merge is tried on those before it. */
export function previewLanding(
  { workspace, env, config }: Context,
  { planned }: LandingPlan,
): Promise<LandingPreview[]> {
  return withScratch(async (scratch) => {
    const repository = new Repository(workspace, env, scratch);
    const bases = new Map<string, string>();
    const previews: LandingPreview[] = [];
    for (const { molecule, request } of planned) {
      const { how, into, after } = request;
      const { merged, ...summary } = await trialMerge(repository, molecule, into, bases.get(into));
      if (merged && how === "merge") bases.set(into, merged);
      const checks = definitionsIn(frozenWith(molecule, request, config).settings).map(({ name }) => name);
      previews.push({ mol: molecule.id, title: headlineOf(molecule), how, after, checks, ...summary });
    }
    return previews;
  });
}
