/** `front` keeps the opening `---` and all before it, so that its YAML has the file's own line numbers. */
export function splitFrontMatter(text: string): { front?: string; body: string } {
  const opening = /^\s*---[ \t]*\n/.exec(text)?.[0];
  const closing = opening && /^---[ \t]*$/m.exec(text.slice(opening.length));
  if (!opening || !closing) return { body: text.trim() };
  const end = opening.length + closing.index;
  return { front: text.slice(0, end), body: text.slice(end + closing[0].length).trim() };
}
