import { stripVTControlCharacters } from "node:util";
import { headWithin } from "../../core/text/limits.ts";
import { withoutControls } from "../../core/text/markdown.ts";
import { excerpt } from "../../core/text/wording.ts";
import { CONVOY_TRAILER, STEP_TRAILER, trailersOf } from "../../git/lacking.ts";
import type { Candidate } from "./attempt.ts";

const MOST_BYTES = 60_000;

/** The agent's own subject, text and trailers if it made commits, then the step's result. */
export function messageOfCommit({ attempt: { molecule, step, context }, worktree, result }: Candidate): string {
  const [first, ...later] = worktree.notes.messages ?? [];
  const subject = first?.subject || `${step.key}: ${excerpt(step.title, 100)}`;
  const parts = [subject, first?.body, ...later.flatMap((each) => [`* ${each.subject}`, each.body])].filter(Boolean);
  const own = new Set(worktree.notes.messages?.flatMap(({ trailers }) => trailers));
  const trailers = [...own].filter(
    (line) => ![STEP_TRAILER, CONVOY_TRAILER].some((key) => line.toLowerCase().startsWith(key.toLowerCase())),
  );
  const text = [headWithin(parts.join("\n\n"), MOST_BYTES), result.trim(), trailers.join("\n")].join("\n\n");
  return `${context.mask(asPlainText(text))}${trailers.length > 0 ? "\n" : ""}${trailersOf(molecule, step)}`;
}

/** git log prints a message as it is, so it must hold nothing that a terminal would act on. */
export const asPlainText = (text: string): string =>
  withoutControls(stripVTControlCharacters(text.replace(/\r\n?/g, "\n")));
