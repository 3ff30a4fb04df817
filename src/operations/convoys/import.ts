import { usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { printFormula } from "../../formula/syntax/print.ts";
import type { Problem } from "../../formula/syntax/problems.ts";
import type { Surroundings } from "../../transactions/context.ts";
import { compiled } from "../../transactions/plans.ts";

export interface Imported {
  formula: string;
  file: string;
  toml: string;
  /** What did not carry over. */
  problems: Problem[];
}

/** Translates another tool's file into a formula's TOML, without writing anything. */
export function importFile(surroundings: Surroundings, typed: string, lossy: boolean): Imported {
  const { plan, file, problems, translation } = compiled(surroundings, typed, { purpose: "check", lossy });
  if (!translation) throw usageError(`${file} is a formula already.`, command("pour", typed, "--dry-run"));
  // The warnings become comments, so that a later reader knows what the import dropped.
  const comments = [`Imported from ${typed}.`, ...problems.map(({ message }) => message)];
  return { formula: plan.formula, file, toml: printFormula(translation, [...new Set(comments)]), problems };
}
