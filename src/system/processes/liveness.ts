import { readFileSync, readlinkSync } from "node:fs";
import { hostname, uptime } from "node:os";
import type { Facts } from "../../core/model/caller.ts";
import type { ProcessRef } from "../../core/model/records.ts";
import { once } from "../../core/text/values.ts";
import { errnoOf } from "../files.ts";
import { inspectProcess } from "./process-table.ts";

export type Life = "alive" | "dead" | "unknown";
type Place = Pick<ProcessRef, "host" | "machine" | "boot" | "namespace">;

let place: Place | undefined;

/** The host, boot and namespace in which this process's pids are valid. With no namespace, no pid is trusted. */
export function here(): Place {
  place ??= {
    host: hostname(),
    ...(process.platform === "linux" ? linuxPlace() : { machine: "", boot: "", namespace: "host" }),
  };
  return place;
}

function linuxPlace(): Omit<Place, "host"> {
  // A sandbox may show the /proc of the namespace outside it.
  const procIsOurs = orEmpty(() => readlinkSync("/proc/self")) === String(process.pid);
  return {
    // Only a prefix is stored, because the whole machine id is meant to stay private.
    machine: machineId().slice(0, 8),
    boot: orEmpty(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8")),
    namespace: procIsOurs ? orEmpty(() => readlinkSync("/proc/self/ns/pid")) : "",
  };
}

export const machineId = once((): string => orEmpty(() => readFileSync("/etc/machine-id", "utf8")));

function orEmpty(read: () => string): string {
  try {
    return read().trim();
  } catch {
    return "";
  }
}

const startOf = (pid: number): string => inspectProcess(pid)?.start ?? "";
const ownStart = once(() => startOf(process.pid));

export function processRef(pid: number): ProcessRef {
  return { ...here(), pid, start: pid === process.pid ? ownStart() : startOf(pid) };
}

/** `seenAt` is a time at which the process ran. */
export function lifeOf(ref: ProcessRef, seenAt: number): Life {
  const { host, machine, boot, namespace } = here();
  if (ref.host !== host || ref.machine !== machine || ref.namespace !== namespace || namespace === "") return "unknown";
  if (ref.boot !== boot) {
    // Machines made from one image can share a name and an id, so also require that this one started since.
    const startedSince = ref.boot !== "" && boot !== "" && Date.now() - uptime() * 1000 > seenAt;
    return startedSince ? "dead" : "unknown";
  }
  if (ref.pid === process.pid && ref.start === ownStart()) return "alive";
  if (!pidExists(ref.pid)) return "dead";
  const entry = inspectProcess(ref.pid);
  if (!entry || ref.start === "") return "unknown";
  return entry.isZombie || entry.start !== ref.start ? "dead" : "alive";
}

function pidExists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) !== "ESRCH";
  }
}

/** Signals a process that convoy started. One that is already gone is no fault. */
export function signalProcess(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (errnoOf(error) !== "ESRCH" && errnoOf(error) !== "EPERM") throw error;
  }
}

export function signalGroup(leader: number, signal: NodeJS.Signals): void {
  signalProcess(-leader, signal);
}

export function currentFacts(): Facts {
  const is =
    (life: Life) =>
    (ref: ProcessRef, seenAt: string): boolean =>
      lifeOf(ref, Date.parse(seenAt)) === life;
  return { now: Date.now(), isDead: is("dead"), isAlive: is("alive") };
}
