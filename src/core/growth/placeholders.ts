import { textOf } from "../text/values.ts";
import { excerpt } from "../text/wording.ts";
import { notAList, valueAt } from "./list.ts";

// A backslash marks a placeholder that came with a variable's value, and so is text.
const placeholder = (): RegExp => /\{\{(\\*)(item(?:\.[\p{L}\p{N}_-]+)*|index0?)\}\}/gu;

export const isOfCopy = (name: string): boolean => /^(?:item|index0?)$/.test(name);

export const hasPlaceholder = (text: string): boolean =>
  [...text.matchAll(placeholder())].some(([, escaped]) => !escaped);

export const asTextInCopy = (value: string): string => value.replace(placeholder(), "{{\\$1$2}}");

/** The keys that a text asks of each item. */
export const fieldsIn = (text: string): string[] =>
  [...text.matchAll(placeholder())].flatMap(([, escaped, name = ""]) => (!escaped && name.slice("item.".length)) || []);

/** Fills the placeholders in a text. `place` is the item's position in its list, from 0. */
export function withItem(text: string, item: unknown, place: number): string {
  return text.replace(placeholder(), (_, escaped: string, name: string) => {
    if (escaped) return `{{${escaped.slice(1)}${name}}}`;
    if (name.startsWith("index")) return String(name === "index" ? place + 1 : place);
    const path = name.split(".").slice(1);
    const value = valueAt(item, path);
    if (value !== undefined && value !== null) return textOf(value);
    throw notAList(
      `Each item must be a JSON object with "${path.join(".")}", and this is not: ${excerpt(textOf(item))}`,
    );
  });
}
