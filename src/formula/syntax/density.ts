import { LIMITS } from "../../core/text/limits.ts";

// Far more than the largest convoy needs, and few enough to parse in well under 200 MB.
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

/** Where TOML or JSON text comes to hold too many things to parse. Each costs hundreds of times its size in the file. */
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
