import type { Await } from "../../core/model/bead.ts";
import { canEvaluate } from "../../core/model/step.ts";
import { DURATION_HELP, parseDuration } from "../../core/text/duration.ts";
import { closest } from "../../core/text/wording.ts";
import type { GateTable } from "../read/draft.ts";
import { type ProblemReport, within } from "../syntax/problems.ts";
import type { Variables } from "../values/variables.ts";

const FOR_PEOPLE = ["human", "manual"];
const EVALUATED = ["timer", "gh:run", "gh:pr", "bead"];
// The sizes of bd's columns.
const LONGEST_TYPE = 32;
const LONGEST_ID = 255;
/** A placeholder timeout, used while a formula is checked without its variables' values. */
const SOME_TIME_MS = 1000;

export function readAwait(gate: GateTable, variables: Variables, report: ProblemReport): Await {
  const { place } = gate;
  const type = variables.fill(gate.type, within(place, "type")).normalize("NFKC").trim().toLowerCase() || "human";
  const id = variables.fill(gate.id, within(place, "id")).trim();
  const timeout = variables.fillIfKnown(gate.timeout, within(place, "timeout"))?.trim();
  const timeoutMs = timeout === undefined ? SOME_TIME_MS : timeout === "" ? 0 : parseDuration(timeout);
  const awaited = { type, id, timeoutMs: timeoutMs ?? SOME_TIME_MS };

  if (timeoutMs === undefined) {
    report.error(within(place, "timeout"), `"${timeout}" is not a length of time.`, `Give ${DURATION_HELP}.`);
  }
  if (type.length > LONGEST_TYPE || id.length > LONGEST_ID || /\p{Cc}/u.test(type + id)) {
    report.error(
      place,
      `A gate's type is one line of up to ${LONGEST_TYPE} characters, and its id one of up to ${LONGEST_ID}.`,
    );
  }
  if (type === "timer" && timeoutMs === 0) {
    report.error(place, "This timer has no length.", 'Add one, such as timeout = "10m".');
  } else if (FOR_PEOPLE.includes(type)) {
    if (timeout) report.warn(within(place, "timeout"), "A gate for a person never times out. It waits for an answer.");
  } else if (!canEvaluate(awaited)) {
    const meant = closest(type, [...FOR_PEOPLE, ...EVALUATED]);
    const why = !EVALUATED.includes(type)
      ? `of type "${type}"`
      : id === ""
        ? `of type "${type}" with no id`
        : "on another workspace's issue";
    const suggestion = meant && meant !== type ? `Did you mean "${meant}"?` : undefined;
    report.warn(within(place, "type"), `convoy cannot evaluate a gate ${why}, so a person will answer it.`, suggestion);
  }
  return awaited;
}
