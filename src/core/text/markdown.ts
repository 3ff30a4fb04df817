/** Quotes a text byte for byte, in a fence that nothing in the text can close. */
export function fenced(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}\n${text}\n${fence}`;
}

/** Markdown that reads as the text itself. It holds no markup, link, mention, or command for a bot. */
export function asMarkdown(text: string): string {
  return withoutControls(text)
    .replace(/[\\`*_~[\]<>&|$]|^[ \t]*[-+=/]/gm, (found) => `${found.slice(0, -1)}\\${found.at(-1)}`)
    .replace(/[@#]|:(?=\/\/)/g, "$&\u200b");
}

export const asQuote = (text: string): string => asMarkdown(text.trim()).replace(/^/gm, "> ");

/** Joins the parts that are there with empty lines, and changes none of them. */
export const paragraphs = (...parts: (string | false | undefined)[]): string => parts.filter(Boolean).join("\n\n");

/** Like `paragraphs`, for what an author wrote: blank texts are left out, and so is white space before each gap. */
export function joinProse(...texts: (string | undefined)[]): string {
  return texts
    .filter((text) => text?.trim())
    .reduce((all: string, text) => (all ? `${all.trimEnd()}\n\n${text}` : (text ?? "")), "");
}

/** Removes control characters other than newline and tab, and the marks that reorder text. */
export const withoutControls = (text: string): string =>
  text.replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "");
