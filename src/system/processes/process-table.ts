import { readdirSync, readFileSync } from "node:fs";

export interface ProcessEntry {
  pid: number;
  parent: number;
  /** Tells this process from a later one with the same pid. */
  start: string;
  isZombie: boolean;
  leadsGroup: boolean;
  hasTerminal: boolean;
  args(): string[];
}

/** Undefined if there is no such process, or if it cannot be looked at. */
export function inspectProcess(pid: number): ProcessEntry | undefined {
  try {
    return process.platform === "linux" ? fromProc(pid) : fromPs(pid);
  } catch {
    return undefined;
  }
}

function fromProc(pid: number): ProcessEntry {
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
  // The fields follow the program's name, which may itself hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return {
    pid,
    parent: Number(fields[1]),
    start: fields[19] ?? "",
    // The first thread of a live process can be a zombie while the others run.
    isZombie: (fields[0] === "Z" || fields[0] === "X") && Number(fields[17]) <= 1,
    leadsGroup: Number(fields[2]) === pid,
    hasTerminal: fields[4] !== "0",
    args: () => procFile(`${pid}/cmdline`).split("\0").filter(Boolean),
  };
}

/** Empty if the process has gone, or may not be looked at. */
export function procFile(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}

export function fromPs(pid: number): ProcessEntry | undefined {
  return askPs(["-p", String(pid)])[0];
}

/** How many processes and threads this machine has started, or NaN if the system does not say. */
export function forkCount(): number {
  return Number(/^processes ([1-9]\d*)$/m.exec(procFile("stat"))?.[1]);
}

/** Well below the number of pids, so that they cannot have wrapped all the way round. */
const FEW_FORKS = 4000;

/**
 * With `since`, processes older than `since.pid` may be left out. `since.forks` is the count from before it started.
 * Where there is no /proc, an entry's arguments are followed by its environment.
 */
export function allProcesses(since?: { pid: number; forks: number }): ProcessEntry[] {
  if (process.platform !== "linux") return askPs(["-A", "-E"]);
  const pids = readdirSync("/proc").map(Number).filter(Boolean);
  // Pids grow until they wrap, so older ones can be skipped. Reading them all costs more than a short command.
  const last = since && forkCount() - since.forks < FEW_FORKS ? Number(procFile("sys/kernel/ns_last_pid")) : 0;
  const young = since && last >= since.pid ? pids.filter((pid) => pid >= since.pid && pid <= last) : pids;
  return young.flatMap((pid) => inspectProcess(pid) ?? []);
}

function askPs(which: string[]): ProcessEntry[] {
  // The module is loaded here so that Linux, which needs no child process, does not pay for it at every start.
  const { execFileSync }: typeof import("node:child_process") = require("node:child_process");
  const listing = execFileSync("/bin/ps", ["-ww", "-o", "pid=,ppid=,pgid=,tty=,stat=,lstart=,command=", ...which], {
    encoding: "utf8",
    env: { LC_ALL: "C", TZ: "UTC" },
    stdio: ["ignore", "pipe", "ignore"],
    timeout: 5000,
    maxBuffer: 2 ** 28,
  });
  return listing.split("\n").flatMap((line) => {
    const [pid, parent, group, terminal = "?", state, ...rest] = line.trim().split(/\s+/);
    if (!state) return [];
    const args = rest.slice(5);
    return {
      pid: Number(pid),
      parent: Number(parent),
      start: rest.slice(0, 5).join(" "),
      isZombie: state.startsWith("Z"),
      leadsGroup: group === pid,
      hasTerminal: !terminal.startsWith("?"),
      args: () => args,
    };
  });
}

/** Nearest first. */
export function* ancestors(): Generator<ProcessEntry> {
  let entry = inspectProcess(process.ppid);
  for (let depth = 0; entry && depth < 64; depth++) {
    yield entry;
    entry = entry.parent > 0 ? inspectProcess(entry.parent) : undefined;
  }
}
