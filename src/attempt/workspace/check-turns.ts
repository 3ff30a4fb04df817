import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { processSchema } from "../../core/model/records.ts";
import { isRed } from "../../core/policy/checks.ts";
import type { Check } from "../../core/settings/settings.ts";
import { isoTime } from "../../core/text/duration.ts";
import { once } from "../../core/text/values.ts";
import { makeStateFolder, stateFolder } from "../../store/local/folders.ts";
import { namesIn, readJson } from "../../system/files.ts";
import { Lock } from "../../system/lock/lock.ts";
import { currentFacts, processRef } from "../../system/processes/liveness.ts";
import { randomId } from "../../system/random.ts";
import { type CheckOptions, type CheckRun, runChecks } from "./checks.ts";

// Checks of different steps run side by side, and may meet on a port or a database. So one that was red beside another
// runs again alone. Each run of checks leaves a file that names its process, and marks the others' files.

const POLL_MS = 50;
const turnSchema = once(() => z.object({ process: processSchema(), at: z.string() }));

export async function runChecksInTurn(checks: Check[], options: CheckOptions): Promise<CheckRun[]> {
  if (checks.length === 0) return [];
  const folder = join(stateFolder(options.workspace.root), "locks", "checking");
  const { signal } = options;
  const atTheDoor = <T>(use: () => Promise<T>): Promise<T> =>
    Lock.holding(`${folder}-door`, Number.POSITIVE_INFINITY, use, signal);
  const own = join(folder, randomId(8));
  makeStateFolder(stateFolder(options.workspace.root));
  await atTheDoor(async () => {
    const others = underWay(folder);
    mkdirSync(folder, { recursive: true });
    writeFileSync(own, JSON.stringify({ process: processRef(process.pid), at: isoTime(Date.now()) }));
    for (const path of others.length > 0 ? [own, ...others] : []) writeFileSync(path + MET, "");
  });
  let runs: CheckRun[];
  let hasMet: boolean;
  try {
    runs = await runChecks(checks, options);
  } finally {
    rmSync(own, { force: true });
    hasMet = existsSync(own + MET);
    rmSync(own + MET, { force: true });
  }
  const doubtful = checks.filter((_, index) => runs[index] && isRed(runs[index]) && runs[index].status !== "error");
  if (!hasMet || doubtful.length === 0 || signal?.aborted) return runs;
  return atTheDoor(async () => {
    while (underWay(folder).length > 0 && !signal?.aborted) await sleep(POLL_MS);
    options.onOutput?.("[checks] Another step's checks ran beside these, so the red ones run again alone.\n");
    await options.between?.();
    const again = await runChecks(doubtful, options);
    return runs.map((run) => again.find(({ name }) => name === run.name) ?? run);
  });
}

const MET = ".met";

function underWay(folder: string): string[] {
  const paths = namesIn(folder)
    .filter((name) => !name.endsWith(MET))
    .map((name) => join(folder, name));
  return paths.filter((path) => {
    const turn = readJson(path, turnSchema());
    const isAlive = turn !== undefined && currentFacts().isAlive(turn.process, turn.at);
    if (turn && currentFacts().isDead(turn.process, turn.at)) rmSync(path, { force: true });
    return isAlive;
  });
}
