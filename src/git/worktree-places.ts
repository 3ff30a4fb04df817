import { basename, join, relative } from "node:path";
import { digest } from "../core/text/digest.ts";
import { userStateFolder, type Workspace } from "../system/workspace.ts";

export interface WorktreePlace {
  path: string;
  /** The workspace's own folder in it, which is deeper where the workspace is a part of a repository. */
  cwd: string;
  /** That folder as a prefix of git's paths. */
  prefix: string;
  branch: string;
}

export const WORK_BRANCHES = "convoy-work/";

/** Outside the checkout, so that no tool of the project's finds a second copy of it. */
export function worktreesFolder({ root }: Workspace, env: NodeJS.ProcessEnv): string {
  return join(userStateFolder(env), "worktrees", `${basename(root)}-${digest(root)}`);
}

export function worktreePlace(workspace: Workspace, env: NodeJS.ProcessEnv, stepId: string): WorktreePlace {
  const path = join(worktreesFolder(workspace, env), stepId);
  const inner = relative(workspace.gitTop ?? workspace.checkout, workspace.checkout);
  return { path, cwd: join(path, inner), prefix: inner ? `${inner}/` : "", branch: `${WORK_BRANCHES}${stepId}` };
}
