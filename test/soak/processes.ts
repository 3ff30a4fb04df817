import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** False if the process, or for a negative id the group, was gone. */
export function signal(pid: number, name: NodeJS.Signals) {
  try {
    return process.kill(pid, name);
  } catch (error) {
    if (error.code === "ESRCH" || error.code === "EPERM") return false;
    throw error;
  }
}

export function isStopped(pid: number) {
  if (process.platform === "linux")
    return /\) T /.test(unlessGone(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "");
  return spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout.includes("T");
}

/** The processes that hold a lock or wait for it, by its folder of tickets. */
export function ticketsIn(folder: string) {
  return (unlessGone(() => readdirSync(folder)) ?? []).map((name) => ({
    path: join(folder, name),
    pid: Number(name.split("-")[1]),
    isHolding: name.endsWith(".hold"),
  }));
}

function unlessGone(read) {
  try {
    return read();
  } catch (error) {
    if (error.code !== "ENOENT" && error.code !== "ESRCH") throw error;
  }
}
