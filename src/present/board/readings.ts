import { excerpt, someOf } from "../../core/text/wording.ts";
import type { Reading, Told } from "../../operations/steps/tell.ts";

const READINGS: Record<Reading, string> = {
  in_turn: "within its turn, as soon as its present command has ended",
  on_resume: "in a moment: its turn is ended, and its session goes on with the message",
  on_restart: "in a moment: it is stopped, and starts again with its files and the message",
  at_report: "when its holder reports: that report is refused once, with the message",
  at_start: "when it starts",
};

/** A sentence for each time at which some agent will read a message. */
export function whenRead(readers: Told["readers"]): string[] {
  return Object.entries(READINGS).flatMap(([reading, words]) => {
    const keys = readers.flatMap(({ key, when }) => (when === reading ? key : []));
    return keys.length > 0
      ? `${excerpt(someOf(keys), 400)}${keys.length > 1 ? ": each" : ""} will read it ${words}.`
      : [];
  });
}
