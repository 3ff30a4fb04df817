import type { Molecule } from "../model/molecule.ts";
import type { Step } from "../model/step.ts";
import type { Ending } from "../policy/attempts.ts";
import { isRed, type Verification } from "../policy/checks.ts";
import { verdictIn } from "../policy/review.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { textOf } from "../text/values.ts";
import { copiesOf } from "./copies.ts";
import { itemsIn, jsonIn, valueAt } from "./list.ts";

// The results that convoy itself reads: a list, and a judge's word on a round.

/** Why a result does not have the form that its step was asked for. */
export function faultOfForm(molecule: Molecule, step: Step, result: string): string | undefined {
  const { lists, judge } = step.bead.frozen;
  if (judge?.by === "verdict" && !verdictIn(result))
    return "Its result must begin with PASS: or BLOCK:, colon included.";
  try {
    if (judge?.by === "output") jsonIn(result);
    for (const group of lists ? molecule.steps : []) {
      const { pattern } = group.bead.frozen;
      if (pattern?.list !== step.id) continue;
      const [items, { first = 1, count = 0 } = {}] = [itemsIn(result, step.kind, pattern.path), group.bead.marks.grown];
      copiesOf(molecule, { group, pattern, items, first: first + count, at: isoTime(molecule.now) });
    }
  } catch (error) {
    if (!(error instanceof ConvoyError)) throw error;
    return `${error.message} Give the whole result again.`;
  }
  return undefined;
}

/** A script that asks to be tried again, or that could not start, has not judged the work. */
const NO_JUDGEMENT = [75, 126, 127];

/** What the judge of a round has against it. Undefined if it passed the round, or could not judge it. */
export function findingsOf({ bead }: Step, ending: Ending, verification?: Verification): string | undefined {
  const { judge } = bead.frozen;
  if (judge?.by === "outcome") {
    if (ending.is === "failed") return NO_JUDGEMENT.includes(ending.code ?? 0) ? undefined : ending.reason;
    const isJudged = verification?.checks.some((check) => isRed(check) && check.status !== "error");
    return verification?.is === "red" && isJudged ? verification.reason : undefined;
  }
  if (!judge || ending.is !== "done" || verification?.is !== "passed") return undefined;
  if (judge.by !== "output") return verdictIn(ending.result)?.passes ? undefined : ending.result;
  const value = valueAt(jsonIn(ending.result), judge.path);
  return value !== undefined && (textOf(value) === judge.value) !== judge.isNegated ? undefined : ending.result;
}
