import { join } from "node:path";
import { isSessionId } from "../../core/model/records.ts";
import { digest } from "../../core/text/digest.ts";
import { readIfPresent, replaceFile } from "../../system/files.ts";
import { userStateFolder, type Workspace } from "../../system/workspace.ts";
// An agent keeps its session in its own files. convoy keeps only the id, and a place for those that have none.

/** Where the CLIs whose home is a stand-in keep their sessions, in a folder for each convoy. */
export const sessionsFolder = ({ root }: Workspace, env: NodeJS.ProcessEnv): string =>
  join(userStateFolder(env), "sessions", digest(root));

const idPath = (folder: string): string => join(folder, "session");

/** The id is on disk from when it is known, so that it outlasts a run that dies. Null says that the session is gone. */
export function noteSession(folder: string, id: string | null): void {
  replaceFile(idPath(folder), id ?? "", { sync: false });
}

/** Undefined if the attempt's agent never began one. */
export function sessionIn(folder: string): string | null | undefined {
  const id = readIfPresent(idPath(folder));
  return id === undefined || isSessionId(id) ? id : null;
}
