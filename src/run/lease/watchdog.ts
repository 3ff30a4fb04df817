import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Writable } from "node:stream";
import { ProcessTree } from "../../system/processes/process-tree.ts";
import { Stopwatch } from "../../system/stopwatch.ts";
import { findWorkspace, packageFolder, type Workspace } from "../../system/workspace.ts";
import { activeAttempts } from "../records/active-attempts.ts";

const CHECK_INTERVAL_MS = 250;

/**
 * A process beside a run, which ends the run's workers if its lease is about to run out. A run does that itself,
 * unless it is suspended, as by Ctrl+Z: its workers then go on, and another host would do their steps too.
 */
export class Watchdog {
  static async start(workspace: Workspace, run: string): Promise<Watchdog> {
    const { execa } = await import("execa");
    const args = [join(packageFolder(), "bin", "watchdog.js"), run];
    const options = { cwd: workspace.checkout, detached: true, reject: false };
    return new Watchdog(execa(process.execPath, args, { ...options, stdout: "ignore", stderr: "ignore" }));
  }

  private constructor(private readonly child: Promise<unknown> & { stdin: Writable }) {}

  /** The workers may go on for this long from now. */
  allow(ms: number): void {
    this.child.stdin.write(`${ms}\n`);
  }

  async dismiss(): Promise<void> {
    this.child.stdin.end();
    await this.child;
  }
}

/** The watchdog's own process. It exits when its input closes, since a dead run's workers end by themselves. */
export function serveWatchdog(): void {
  const [run] = process.argv.slice(2);
  const workspace = findWorkspace(process.cwd(), process.env);
  let allowance: { ms: number; since: Stopwatch } | undefined;
  createInterface({ input: process.stdin })
    .on("line", (line) => {
      allowance = { ms: Number(line), since: new Stopwatch() };
    })
    .on("close", () => process.exit());
  setInterval(() => {
    if (!allowance || allowance.since.elapsedMs < allowance.ms) return;
    allowance = undefined;
    const records = activeAttempts(workspace, "").filter((record) => record.run === run);
    // A worker that was asked to stop might exit with 0, which its run would take for a success.
    for (const { family } of records) new ProcessTree(family).kill();
  }, CHECK_INTERVAL_MS);
}
