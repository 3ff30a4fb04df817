import * as z from "zod/mini";
import { excerpt } from "../../core/text/wording.ts";

export const lineCommentSchema = z.strictObject({
  path: z.string(),
  line: z.int(),
  /** `old` counts lines as they were before the change. */
  side: z.enum(["old", "new"]),
  code: z.string(),
  text: z.string(),
});
export type LineComment = z.infer<typeof lineCommentSchema>;

/** A rejection's reason, then each comment with its place. The line is quoted too, since later work can move it. */
export function withComments(reason: string, comments: LineComment[] = []): string {
  const parts = comments.map(({ path, line, side, code, text }) =>
    [
      `${path}:${line}${side === "old" ? " (a removed line)" : ""}`,
      code.trim() && `> ${excerpt(code.trim(), 60)}`,
      text.trim(),
    ]
      .filter(Boolean)
      .join("\n"),
  );
  return [reason.trim(), ...parts].filter(Boolean).join("\n\n");
}
