import { basename, join, relative } from "node:path";
import type { Step } from "../core/model/step.ts";
import { digest } from "../core/text/digest.ts";
import { userStateFolder, type Workspace } from "../system/workspace.ts";

export interface WorktreePlace {
  path: string;
  /** The workspace's folder in the worktree, which is deeper than `path` if the workspace is part of a repository. */
  cwd: string;
  /** `cwd` relative to `path`, as a prefix of git's paths. */
  prefix: string;
  branch: string;
}

export const WORK_BRANCHES = "convoy-work/";

/** Worktrees are kept outside the checkout, so that the project's tools do not find a second copy of its files. */
export function worktreesFolder({ root }: Workspace, env: NodeJS.ProcessEnv): string {
  return join(userStateFolder(env), "worktrees", `${basename(root)}-${digest(root)}`);
}

/** A step's id, and a number once a worktree has been left to a holder who was put out. */
export function worktreeName({ id, bead }: Step, left = bead.marks.worktreesLeft ?? 0): string {
  return left > 0 ? `${id}+${left}` : id;
}

export const stepIdIn = (worktree: string): string => worktree.replace(/\+\d+$/, "");

export function worktreePlace(workspace: Workspace, env: NodeJS.ProcessEnv, name: string): WorktreePlace {
  const path = join(worktreesFolder(workspace, env), name);
  const inner = relative(workspace.gitTop ?? workspace.checkout, workspace.checkout);
  return { path, cwd: join(path, inner), prefix: inner ? `${inner}/` : "", branch: `${WORK_BRANCHES}${name}` };
}
