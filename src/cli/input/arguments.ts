import type { Settings } from "../../core/settings/settings.ts";
import { usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import type { StepTarget } from "../../transactions/locate.ts";
import type { Flags, Invocation } from "./verb.ts";

export function molOf({ args: [mol], flags }: Invocation): string | undefined {
  if (mol === undefined || flags.mol === undefined || mol === flags.mol) return mol ?? flags.mol;
  throw usageError(`Two convoys are named: ${mol} and ${flags.mol}.`, "Name one.");
}

/** Only a worker of a run may leave its step out. */
export function stepOf({ args: [step], flags }: Invocation): StepTarget {
  if (step === undefined) throw usageError("Name the step, by its id or key.", command("next"));
  return { step, mol: flags.mol };
}

/** Pairs are split at the first `=`, so that a value may hold more. */
export function pairsOf(written: string[] | undefined, example: string): Map<string, string> {
  const pairs = new Map<string, string>();
  for (const pair of written ?? []) {
    const split = pair.indexOf("=");
    if (split < 1) throw usageError(`"${pair}" is not a name and a value.`, `Write it as in ${example}`);
    const name = pair.slice(0, split).trim().normalize();
    if (pairs.has(name)) throw usageError(`"${name}" is given twice.`, "Give it once.");
    pairs.set(name, pair.slice(split + 1));
  }
  return pairs;
}

export function requireNoneBesideOpen(verb: string, { open }: Flags, name: string | undefined): void {
  if (!open || name === undefined) return;
  throw usageError("--open means every open convoy, so none can be named beside it.", command(verb, "--open"));
}

export function landOf({ land, pr }: Flags): Settings["land"] {
  if (land && pr) throw usageError("--land and --pr are both given.", "Give one.");
  return pr ? "pr" : land ? "merge" : undefined;
}
