import type { BacklogFilter } from "../../core/settings/run-options.ts";
import { usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import type { Flags } from "./verb.ts";

/** The flags that choose among ready issues. Undefined without `--ready`. `named` is a convoy that was given too. */
export function backlogFilterOf(flags: Flags, verb: string, named?: string): BacklogFilter | undefined {
  const { ready, label, excludeLabel, parent, type, priority, limit, discovered } = flags;
  const chosen = { label, "exclude-label": excludeLabel, parent, type, priority, limit, discovered };
  const [stray] = Object.entries(chosen).find(([, value]) => value !== undefined) ?? [];
  if (!ready && stray)
    throw usageError(`--${stray} chooses among ready issues, and --ready is not given.`, "Add --ready.");
  if (!ready) return undefined;
  if (named !== undefined)
    throw usageError(
      "--ready picks its own issues, so none can be named beside it.",
      command(verb, "--ready", "--parent", named),
    );
  return {
    labels: listOf("--label", label),
    withoutLabels: listOf("--exclude-label", excludeLabel),
    parent,
    types: listOf("--type", type),
    priorities: listOf("--priority", priority)?.flatMap(prioritiesIn),
  };
}

/** As in bd, a value may be a list with commas. */
function listOf(flag: string, values: string[] | undefined): string[] | undefined {
  const list = values?.flatMap((value) => value.split(",")).map((value) => value.trim());
  if (list?.includes("")) throw usageError(`${flag} has an empty value. Is a shell variable unset?`, "Give one.");
  return list;
}

function prioritiesIn(written: string): number[] {
  const [, from, to = from] = /^P?([0-4])(?:-P?([0-4]))?$/i.exec(written) ?? [];
  const priorities = [0, 1, 2, 3, 4].filter((each) => each >= Number(from) && each <= Number(to));
  if (priorities.length === 0)
    throw usageError(`--priority ${written} is no priority.`, "Give 0 to 4, or a range such as 0-2.");
  return priorities;
}

export function limitOf({ limit }: Flags): number | undefined {
  if (limit === undefined || /^[1-9]\d*$/.test(limit)) return limit === undefined ? undefined : Number(limit);
  throw usageError(`--limit ${limit} is no number of issues.`, "Give a whole number, 1 or more.");
}
