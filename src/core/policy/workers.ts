import type { Caller } from "../model/caller.ts";
import { ConvoyError } from "../text/errors.ts";

// What a process that a run started may not do. This guards against mistakes, not against a hostile process.

const HINTS = {
  step: 'If you need a person: convoy ask "<question>". Otherwise do your step, and report it with convoy done or convoy fail.',
  molecule: 'If you need a person: convoy ask "<question>". At a gate, end your turn: the run tells the user.',
  command: "Leave that to a person. A command step reports by its exit code.",
};

/** For the decisions that are a person's. */
export function requireNotWorker({ worker }: Pick<Caller, "worker">, action: string): void {
  if (worker) throw new ConvoyError("not_allowed", `A worker that convoy run started cannot ${action}.`, HINTS[worker]);
}

/** For the verbs of the loop, which a worker with one step has no use for. */
export function requireLoopAllowed(caller: Caller): void {
  if (caller.worker !== "molecule") requireNotWorker(caller, "take, close or give back steps: the run does that");
}
