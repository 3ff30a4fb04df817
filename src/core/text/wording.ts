import { distance } from "fastest-levenshtein";

/** The candidate that was most likely meant, if one is close enough to be a slip. */
export function closest(typed: string, candidates: Iterable<string>): string | undefined {
  const word = fold(typed);
  if (word.length === 0 || word.length > 200) return undefined;
  let best: string | undefined;
  let bestDistance = Math.min(3, Math.max(1, Math.floor(word.length / 3))) + 1;
  for (const candidate of candidates) {
    const other = fold(candidate);
    if (Math.abs(other.length - word.length) >= bestDistance) continue;
    const edits = isSwap(word, other) ? 1 : distance(word, other);
    if (edits < bestDistance) [best, bestDistance] = [candidate, edits];
  }
  return best;
}

function fold(word: string): string {
  return word.toLowerCase().replace(/[-_ ]/g, "");
}

/** Two neighbours swapped is one slip of the fingers, though it is two edits. */
function isSwap(a: string, b: string): boolean {
  if (a.length !== b.length || a === b) return false;
  let at = 0;
  while (a[at] === b[at]) at++;
  return a[at] === b[at + 1] && a[at + 1] === b[at] && a.slice(at + 2) === b.slice(at + 2);
}

/** A sentence to append to a message, or nothing. */
export function didYouMean(typed: string, candidates: Iterable<string>): string {
  const meant = closest(typed, candidates);
  return meant === undefined ? "" : ` Did you mean "${meant}"?`;
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** The first few names and how many follow, so that a message stays short in a convoy of any size. */
export function someOf(names: readonly string[], most = 5): string {
  const shown = names.slice(0, most).join(", ");
  return names.length > most ? `${shown} and ${names.length - most} more` : shown;
}

/** The first line, cut to a length without splitting a character. */
export function excerpt(text: string, most = 80): string {
  const trimmed = text.trim();
  const line = [...(trimmed.split("\n", 1)[0] ?? "").slice(0, most * 2)].slice(0, most).join("");
  return line.length < trimmed.length ? `${line.replace(/\.$/, "")}…` : line;
}

/** One word of a suggested command, safe to paste into a shell. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/** Makes a slug from a text that is not yet in `taken`, and adds it to `taken`. */
export function freeName(text: string, taken: Set<string>, most = 60): string {
  const words =
    text
      .normalize()
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
  const stem = [...words.join("-")].slice(0, most).join("").replace(/-$/, "") || "unnamed";
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem}-${number}`;
  taken.add(name);
  return name;
}

/** A commit's id as messages show it. */
export const shortCommit = (commit: string): string => commit.slice(0, 10);
