import { existsSync } from "node:fs";
import { isRunning } from "../support/child.ts";
import { chanceFor } from "./chance.ts";
import { isStopped, signal, ticketsIn } from "./processes.ts";

/** Longer than the 15 seconds after which a silent ticket is stale. */
const PAUSE_MS = 17_000;

/** Spreads each kind of fault evenly over the operations, and returns once the size has been reached. */
export async function injectFaults(soak) {
  const { size, figures } = soak;
  const chance = chanceFor(soak.seed, "faults");
  const kills = [killSupervisor, killAgentAtWork, killLockHolder, killCall, killAgentUnderItsCall, killAgent];
  // A supervisor that is killed as often as the others never lives to finish a step.
  const likely = [...kills, ...kills.slice(1), ...kills.slice(1)];
  const spread = (count, faultAt) =>
    Array.from({ length: count }, (_, index) => ({
      at: ((index + chance.below(100) / 100) / count) * size.operations,
      fault: faultAt(index),
    }));
  const schedule = [
    ...spread(size.kills, (index) => kills[index] ?? chance.pick(likely)),
    ...spread(size.pauses, () => pauseLockHolder),
    ...spread(size.restarts, () => restartServer),
    ...spread(size.outOfSpace, () => runOutOfSpace),
  ].sort((a, b) => a.at - b.at);

  for (const { at, fault } of schedule) {
    await soak.until(() => figures.operations >= at);
    // A fault that came too late is tried again after a pause, since only a turn of the event loop forgets its target.
    while (!(await fault(soak, chance))) await soak.sleep(5);
  }
  await soak.until(() => figures.operations >= size.operations);
}

function countKill({ figures }, ...kinds: string[]) {
  for (const kind of ["kills", ...kinds]) figures[kind]++;
  return true;
}

const someAgent = (soak, chance, fits) =>
  soak.until(() => chance.pick(soak.agents.filter((agent) => agent.isAlive && fits(agent))));

async function killAgent(soak, chance) {
  const agent = await someAgent(soak, chance, () => true);
  return agent.kill() && countKill(soak, "agentsKilled");
}

async function killAgentAtWork(soak, chance) {
  const agent = await someAgent(soak, chance, ({ claims }) => claims.size > 0);
  return agent.kill() && countKill(soak, "agentsKilled", "killsUnderClaim");
}

/**
 * The call lives on. It must have come as far as the lock: one that is orphaned while it starts finds no agent above
 * it, and claims as a person does, for good.
 */
async function killAgentUnderItsCall(soak, chance) {
  const isAtLock = ({ process }) => ticketsIn(soak.lockFolder).some(({ pid }) => pid === process.callPid());
  const agent = await someAgent(soak, chance, isAtLock);
  const orphan = agent.process.callPid();
  if (!agent.kill({ withCall: false })) return false;
  soak.orphans.push(orphan);
  return countKill(soak, "agentsKilled");
}

async function killCall(soak, chance) {
  const agent = await someAgent(soak, chance, ({ process }) => process.callPid());
  const pid = agent.process.callPid();
  const before = soak.killedCalls;
  if (!pid || !signal(pid, "SIGKILL")) return false;
  // Only its exit code proves that it had not just ended.
  await soak.until(() => agent.process.callPid() !== pid);
  return soak.killedCalls > before && countKill(soak, "callsKilled");
}

async function killSupervisor(soak) {
  const supervisor = await soak.until(() => soak.supervisor?.hasWorker() && soak.supervisor);
  supervisor.kill();
  return (await supervisor.ended).signal === "SIGKILL" && countKill(soak, "supervisorsKilled");
}

async function killLockHolder(soak) {
  const holder = await stopLockHolder(soak);
  if (!holder) return false;
  const kind = holder.pid === soak.supervisor.pid ? "supervisorsKilled" : "callsKilled";
  signal(holder.pid, "SIGKILL");
  await soak.until(() => !isRunning(holder.pid));
  return countKill(soak, kind, "killsHoldingLock");
}

async function pauseLockHolder(soak) {
  const holder = await stopLockHolder(soak);
  if (!holder) return false;
  await soak.sleep(PAUSE_MS);
  if (!existsSync(holder.path)) soak.surprises.push("The lock was taken from a holder that was only paused.");
  signal(holder.pid, "SIGCONT");
  return ++soak.figures.pauses;
}

/** Stops a process, and lets it go on unless it is then certain to hold the lock. */
async function stopLockHolder(soak) {
  const isOurs = (pid) => pid === soak.supervisor.pid || soak.agents.some(({ process }) => process.callPid() === pid);
  const holder = await soak.until(() =>
    ticketsIn(soak.lockFolder).find(({ isHolding, pid }) => isHolding && isOurs(pid)),
  );
  if (!signal(holder.pid, "SIGSTOP")) return undefined;
  await soak.until(() => isStopped(holder.pid) || !isRunning(holder.pid));
  if (isStopped(holder.pid) && existsSync(holder.path)) return holder;
  signal(holder.pid, "SIGCONT");
}

async function restartServer(soak) {
  await soak.until(() => ticketsIn(soak.lockFolder).some(({ isHolding }) => isHolding));
  await soak.restartServer();
  return ++soak.figures.restarts;
}

async function runOutOfSpace(soak) {
  const before = soak.figures.outOfSpace;
  soak.isShortOfSpace = true;
  await soak.until(() => soak.figures.outOfSpace > before);
  soak.isShortOfSpace = false;
  return true;
}
