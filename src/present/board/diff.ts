import type { Molecule } from "../../core/model/molecule.ts";
import type { Step } from "../../core/model/step.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { baseOf } from "../../core/policy/tip.ts";
import { Git } from "../../git/git.ts";
import { worktreeName, worktreePlace } from "../../git/worktree-places.ts";
import { statIfPresent } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";

export interface Diff {
  patch: string;
  /** Why there is no patch, or what the patch leaves out. */
  note?: string;
}

const MOST_CHARACTERS = 400_000;
const MOST_NEW_FILES = 20;
/** These flags keep git from running any diff program that the repository configures. */
const DIFF = [
  "-c",
  "core.quotePath=false",
  "diff",
  "--no-color",
  "--no-ext-diff",
  "--no-textconv",
  "--src-prefix=a/",
  "--dst-prefix=b/",
];

/** A step's commit, what its worktree holds so far, or for a gate the whole branch. */
export async function diffOf({ workspace, env, mask }: Context, molecule: Molecule, step: Step): Promise<Diff> {
  const branch = branchOf(molecule);
  if (!branch) return { patch: "", note: "This convoy works in your own checkout, so git diff shows its changes." };
  const git = new Git(workspace.checkout, env);
  const { path } = worktreePlace(workspace, env, worktreeName(step));
  const { landed } = step.bead.marks;
  let patch: string | undefined;
  if (step.kind === "human") {
    const base = baseOf(molecule);
    patch = await git.ask([...DIFF, "--end-of-options", `${base}...${branch}`, "--"]);
  } else if (landed && step.state === "done") {
    patch = await git.ask([...DIFF, "--end-of-options", `${landed.commit}^`, landed.commit, "--"]);
  } else patch = statIfPresent(`${path}/.git`) ? await workInProgress(new Git(path, env), branch) : "";

  if (patch === undefined) return { patch: "", note: `This clone does not have that part of ${branch}.` };
  if (patch === "") return { patch, note: "Nothing has changed." };
  const note = patch.length > MOST_CHARACTERS ? "It is too long to show whole. git has the rest." : undefined;
  return { patch: mask(patch.slice(0, MOST_CHARACTERS)).toWellFormed(), note };
}

/** Diffs a worktree without touching its index, since an agent is using it. */
async function workInProgress(git: Git, branch: string): Promise<string> {
  const base = (await git.ask(["merge-base", "--end-of-options", "HEAD", branch])) ?? "HEAD";
  const parts = [await git.ask([...DIFF, base, "--"])];
  const untracked = (await git.ask(["ls-files", "-z", "--others", "--exclude-standard"]))?.split("\0") ?? [];
  for (const [index, file] of untracked.filter(Boolean).entries()) {
    const isShown = index < MOST_NEW_FILES && (statIfPresent(`${git.cwd}/${file}`)?.size ?? 0) < MOST_CHARACTERS;
    const shown = isShown && (await git.attempt([...DIFF, "--no-index", "--", "/dev/null", file])).stdout.trimEnd();
    parts.push(shown || `diff --git a/${file} b/${file}\nnew file, not shown`);
  }
  return parts.filter(Boolean).join("\n");
}
