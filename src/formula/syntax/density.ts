import { LIMITS } from "../../core/text/limits.ts";

// These limits are far above what the largest convoy needs, and keep parsing well under 200 MB.
const MOST = { tables: LIMITS.steps * 10, keys: LIMITS.steps * 15, items: LIMITS.steps * 30 };
const KINDS: Record<string, keyof typeof MOST> = {
  "[": "tables",
  "[[": "tables",
  "{": "tables",
  ".": "tables",
  "=": "keys",
  ":": "keys",
  ",": "items",
};
const CLOSERS: Record<string, string> = { "#": "\n", "//": "\n", "/*": "*/" };

/** The offset at which TOML or JSON has too many tokens to parse. Each takes hundreds of times its size in memory. */
export function tooDenseAt(text: string): number | undefined {
  const counts = { tables: 0, keys: 0, items: 0 };
  const token = /"""|'''|\/\/|\/\*|\[\[|["'#[{.=:,]/g;
  for (let match = token.exec(text); match; match = token.exec(text)) {
    const [found] = match;
    const kind = KINDS[found];
    if (kind && ++counts[kind] > MOST[kind]) return match.index;
    if (kind) continue;

    const closer = CLOSERS[found] ?? found;
    let at = token.lastIndex;
    while (at < text.length && !text.startsWith(closer, at)) at += closer[0] === '"' && text[at] === "\\" ? 2 : 1;
    // A long string may end in up to two quotes of its own.
    at += closer.length;
    while (closer.length === 3 && text[at] === closer[0]) at++;
    token.lastIndex = at;
  }
  return undefined;
}
