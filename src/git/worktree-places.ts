import { basename, join, relative } from "node:path";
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

export function worktreePlace(workspace: Workspace, env: NodeJS.ProcessEnv, stepId: string): WorktreePlace {
  const path = join(worktreesFolder(workspace, env), stepId);
  const inner = relative(workspace.gitTop ?? workspace.checkout, workspace.checkout);
  return { path, cwd: join(path, inner), prefix: inner ? `${inner}/` : "", branch: `${WORK_BRANCHES}${stepId}` };
}
