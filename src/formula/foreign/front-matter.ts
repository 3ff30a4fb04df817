/** `front` begins where the text does and keeps its first line, so that it is YAML with the file's own line numbers. */
export function splitFrontMatter(text: string): { front?: string; body: string } {
  const opening = /^\s*---[ \t]*\n/.exec(text)?.[0];
  const closing = opening && /^---[ \t]*$/m.exec(text.slice(opening.length));
  if (!opening || !closing) return { body: text.trim() };
  const end = opening.length + closing.index;
  return { front: text.slice(0, end), body: text.slice(end + closing[0].length).trim() };
}
