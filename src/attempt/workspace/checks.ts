import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import type { CheckResult } from "../../core/model/records.ts";
import { isRed, type Verification } from "../../core/policy/checks.ts";
import type { Check } from "../../core/settings/settings.ts";
import { formatDuration, timeoutMsOf } from "../../core/text/duration.ts";
import { firstTelling } from "../../core/text/gist.ts";
import { headWithin, LIMITS, storedBytes, tailWithin } from "../../core/text/limits.ts";
import { excerpt } from "../../core/text/wording.ts";
import { worktreesFolder } from "../../git/worktree-places.ts";
import { ifPresent, isUnder } from "../../system/files.ts";
import { describeExit, runShell, type ShellPlace, succeeded } from "../../system/processes/shell.ts";
import { homeIn, type Workspace } from "../../system/workspace.ts";
import type { Watch } from "./command.ts";

export interface CheckRun extends CheckResult {
  run: string;
  /** How the check ended, worded to follow its name in a sentence. */
  how: string;
  /** The end of the output, with secrets masked. */
  output: string;
  repairHint?: string;
  /** The check's asset was refused, so the check never started. */
  unfit?: boolean;
}

export interface CheckOptions extends ShellPlace, Watch {
  workspace: Workspace;
  between?(): Promise<void>;
}

const DEFAULT_TIMEOUT = "30m";
const CHECK_OUTPUT_KEPT = 64_000;
/** What a shell exits with for a program that it cannot start. */
const CANNOT_START = [126, 127];

/** Runs every check in turn, even after a failure, so that one repair can mend everything. */
export async function runChecks(checks: Check[], options: CheckOptions): Promise<CheckRun[]> {
  const runs: CheckRun[] = [];
  for (const check of checks) {
    if (options.signal?.aborted) break;
    if (runs.length > 0) await options.between?.();
    runs.push(await runCheck(check, options));
  }
  return runs;
}

async function runCheck(check: Check, options: CheckOptions): Promise<CheckRun> {
  const { name, run, blocking = true, repair_hint: repairHint, timeout = DEFAULT_TIMEOUT } = check;
  const facts = { name, run, blocking, repairHint };
  const asset = check.asset === undefined ? {} : checkAsset(check.asset, options);
  if (asset.fault)
    return { ...facts, status: "error", ms: 0, how: `was not run: ${asset.fault}`, output: "", unfit: true };

  options.onOutput?.(`[check ${name}] ${excerpt(run, 200)}\n`);
  const timeoutMs = timeoutMsOf(timeout);
  const started = performance.now();
  const { exit, stoppedBy, tail } = await runShell(run, {
    ...options,
    env: { ...options.env, CONVOY_ASSET: asset.path },
    timeoutMs,
    keep: CHECK_OUTPUT_KEPT,
    plain: true,
  });
  const ran = { ...facts, ms: Math.round(performance.now() - started), output: tail.trim() };
  if (stoppedBy === "timeout")
    return { ...ran, status: "timeout", how: `was ended at its timeout of ${formatDuration(timeoutMs)}` };
  if (stoppedBy) return { ...ran, status: "error", how: "was stopped" };
  if ("code" in exit && CANNOT_START.includes(exit.code))
    return { ...ran, status: "error", how: `could not be run: it ${describeExit(exit)}` };
  return { ...ran, status: succeeded(exit) ? "passed" : "failed", how: describeExit(exit) };
}

/** An independent check is worth something only if no worker can edit what it tests with. Links are followed. */
function checkAsset(written: string, { workspace, env }: CheckOptions): { path?: string; fault?: string } {
  const { root, gitTop, checkout } = workspace;
  const reach = [root, gitTop ?? checkout, worktreesFolder(workspace, env)];
  const filled = written.replace(/^\$\{(\w+)\}/, (whole, name: string) => env[name] || whole);
  const path = resolve(root, filled.replace(/^~(?=\/)/, homeIn(env)));
  const real = ifPresent(() => realpathSync(path));
  if (!real) return { fault: `its asset ${path} does not exist` };
  const inside = reach
    .map((folder) => ifPresent(() => realpathSync(folder)) ?? folder)
    .find((folder) => isUnder(folder, real) || isUnder(folder, path));
  return inside ? { fault: `its asset ${path} lies inside ${inside}, where a worker can change it` } : { path: real };
}

export function judged(runs: CheckRun[], lead?: string): Verification {
  const checks = runs.map(resultOf);
  if (!runs.some(isRed)) return { is: "passed", checks };
  return { is: "red", checks, reason: repairBrief(runs, lead), hopeless: runs.some((run) => isRed(run) && run.unfit) };
}

const resultOf = ({ name, status, blocking, ms }: CheckRun): CheckResult => ({ name, status, blocking, ms });

/** What an agent needs to mend the failed checks, short enough to be stored. */
export function repairBrief(runs: CheckRun[], lead = ""): string {
  const red = runs.filter(isRed);
  const share = Math.floor((LIMITS.reasonBytes - 400 - storedBytes(lead)) / Math.max(1, red.length)) - 4;
  const one = ({ name, how, run, output, repairHint }: CheckRun): string => {
    const head = headWithin(`The check "${name}" ${how}.\n$ ${excerpt(run, 200)}`, share);
    const hint = repairHint ? headWithin(`\nHint: ${repairHint}`, Math.max(4, share - storedBytes(head))) : "";
    const room = share - storedBytes(head + hint) - 2;
    return `${head}${output && room > 100 ? `\n${failureExcerpt(output, room)}` : ""}${hint}`;
  };
  return lead + red.map(one).join("\n\n");
}

/** A test runner often ends with a long list of passes, so earlier lines that name a failure are kept too. */
function failureExcerpt(output: string, room: number): string {
  if (storedBytes(output) <= room) return output;
  const end = tailWithin(output, Math.floor(room * 0.6));
  const lines = output.slice(0, -end.length).split("\n");
  const first = firstTelling(lines);
  return first < 0
    ? tailWithin(output, room)
    : `${headWithin(lines.slice(first).join("\n"), room - storedBytes(end) - 2)}\n${end}`;
}
