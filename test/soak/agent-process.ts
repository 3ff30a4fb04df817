import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { PROJECT } from "../support/places.ts";

// The shell tells its pid, and becomes convoy.
const CALL = 'echo $$ >"$1"; [ -z "$2" ] || ulimit -f "$2"; export SOAK_RESULT="$3"; shift 3; exec convoy "$@" --json';

/** As `rig.agent()`, for an agent whose calls can be found, limited and killed. It leads a process group. */
export function startAgentProcess(rig) {
  const path = join(rig.top, "agents", "gemini");
  mkdirSync(dirname(path), { recursive: true });
  if (!existsSync(path)) symlinkSync(join(PROJECT, "test/support/fake-agent.js"), path);
  const { child, pid, ended } = rig.spawn(process.execPath, [path], { keepStdin: true, detached: true });
  const replies = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const pidFile = join(rig.top, "agents", `${pid}.call`);

  /** The exit code and output. There is no code if the agent died first. */
  const call = async (args: string[], { limit = "", result = "" } = {}) => {
    child.stdin.write(`${JSON.stringify({ argv: ["sh", "-c", CALL, "sh", pidFile, `${limit}`, result, ...args] })}\n`);
    const { value } = await replies.next();
    rmSync(pidFile, { force: true });
    return value?.endsWith('"}') ? JSON.parse(value) : {};
  };
  const callPid = () => (existsSync(pidFile) && Number(readFileSync(pidFile, "utf8"))) || undefined;
  return { pid, ended, call, callPid };
}
