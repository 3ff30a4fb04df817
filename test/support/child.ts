import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";

/** A process that a test started, and may wait on, steer and end. */
export function startChild(program: string, args: string[], options) {
  const { input, keepStdin, ...spawnOptions } = options;
  const child = spawn(program, args, spawnOptions);
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
      child.emit("output");
    });
  }
  child.stdin.on("error", () => {});
  if (!keepStdin) child.stdin.end(input);

  const ended = once(child, "close").then(([code, signal]) => ({
    code,
    signal,
    ...output,
    text: output.stdout + output.stderr,
    get json() {
      return JSON.parse(output.stdout);
    },
  }));
  const prints = async (pattern: RegExp) => {
    const early = ended.then(({ text }) => {
      if (!pattern.test(text)) throw new Error(`It ended without printing ${pattern}:\n${text}`);
    });
    early.catch(() => {});
    while (!pattern.test(output.stdout + output.stderr)) await Promise.race([once(child, "output"), early]);
  };
  return {
    child,
    pid: child.pid,
    output,
    ended,
    prints,
    kill: (signal = "SIGKILL") => child.kill(signal as NodeJS.Signals),
  };
}

/** A zombie that nobody has collected yet does not count. */
export function isRunning(pid: number) {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}
