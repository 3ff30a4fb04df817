import { pin, unpinned } from "../work/trust.ts";
import type { Context } from "./context.ts";
import { look } from "./look.ts";

export interface TrustReview {
  mol: string;
  vars: Record<string, string>;
  commands: { id: string; key: string; run: string; trusted: boolean }[];
}

/** Pins exactly the commands that `confirm` was shown, if it agrees. */
export async function trust(
  context: Context,
  mol: string | undefined,
  confirm: (review: TrustReview) => Promise<boolean>,
): Promise<TrustReview> {
  const { molecule } = await look(context, { mol });
  const { root, steps } = molecule;
  const beads = steps.map(({ bead }) => bead);
  const review = (): TrustReview => {
    const untrusted = new Set(unpinned(context.workspace, root, beads));
    const commands = steps.flatMap(({ id, key, bead }) => {
      const run = bead.frozen.settings?.run;
      return run === undefined ? [] : { id, key, run, trusted: !untrusted.has(bead) };
    });
    return { mol: molecule.id, vars: root.frozen.vars ?? {}, commands };
  };
  const before = review();
  if (before.commands.every(({ trusted }) => trusted) || !(await confirm(before))) return before;
  pin(context.workspace, root, beads);
  return review();
}
