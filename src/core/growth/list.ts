import { dependencyOrder } from "../model/graph.ts";
import type { StepKind } from "../model/step.ts";
import { normalPath } from "../model/step-settings.ts";
import { ConvoyError, messageOf } from "../text/errors.ts";
import { isCutShort, LIMITS, NO_OUTPUT } from "../text/limits.ts";
import { isRecord, textOf } from "../text/values.ts";
import { excerpt } from "../text/wording.ts";

// Reads the list in a step's result. A text that may be anything else is refused, since each line would become work.

export const notAList = (message: string): ConvoyError =>
  new ConvoyError("check_failed", message, "Give the whole list again.");

/** The value at a path in parsed JSON. */
export const valueAt = (value: unknown, path: readonly string[]): unknown =>
  path.reduce((inner, key) => (isRecord(inner) && Object.hasOwn(inner, key) ? inner[key] : undefined), value);

const unfenced = (result: string): string => (/^```\w*\r?\n(.*)```$/s.exec(result.trim())?.[1] ?? result).trim();

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

/** A number that JavaScript would write otherwise, such as 1.10 or a long id, is kept as text. */
export function jsonIn(result: string): unknown {
  const text = unfenced(result);
  try {
    JSON.parse(text);
  } catch (error) {
    throw notAList(`Its result is not JSON: ${excerpt(messageOf(error), 200)}`);
  }
  const kept = (token: string): string =>
    token.startsWith('"') || String(Number(token)) === token ? token : `"${token}"`;
  return JSON.parse(text.replace(STRING_OR_NUMBER, kept));
}

/** A line may begin with a bracket too, as [id].tsx does. */
const LOOKS_LIKE_JSON = /^\{|^\[\s*(?:["{[]|$)|^\[.*\]$/s;

/** With `path`, the result is a JSON object that has the list there. An item that is listed twice counts once. */
export function itemsIn(result: string, by: StepKind, path: readonly string[] = []): unknown[] {
  if (isCutShort(result))
    throw notAList(
      `Its list is over ${LIMITS.resultBytes.toLocaleString("en-US")} bytes. List fewer or shorter items.`,
    );
  if (result.includes("\uFFFD")) throw notAList("Its list has a NUL, or bytes that are not text.");
  const text = result === NO_OUTPUT ? "" : unfenced(result);
  const lines = text.split("\n").flatMap((line) => line.trim() || []);
  const items =
    path.length > 0 || LOOKS_LIKE_JSON.test(text)
      ? arrayIn(text, path)
      : by === "command"
        ? lines.map(unquoted)
        : withoutBullets(lines);
  if (items.some((item) => item === null || textOf(item).trim() === "")) throw notAList("Its list has an empty item.");
  return [...new Map(items.map((item) => [normalPath(textOf(item)), item])).values()];
}

/** git prints a path that is not ASCII in quotes, with its bytes in octal. */
function unquoted(line: string): string {
  const [, inner] = /^"(.*\\.*)"$/.exec(line) ?? [];
  const decoded = (bytes: string): string =>
    Buffer.from(
      bytes
        .split("\\")
        .slice(1)
        .map((digits) => Number.parseInt(digits, 8)),
    ).toString();
  return (
    inner?.replace(/((?:\\[0-7]{3})+)|\\(["\\])/g, (_, bytes?: string, plain = "") =>
      bytes ? decoded(bytes) : plain,
    ) ?? line
  );
}

function arrayIn(text: string, path: readonly string[]): unknown[] {
  const found = valueAt(jsonIn(text), path);
  if (Array.isArray(found)) return found;
  throw notAList(`Its result ${path.length > 0 ? `has no array at ${path.join(".")}` : "is not an array"}.`);
}

const BULLET = /^(?:[-*•]|\d+[.)])\s+/;
const NO_ITEM = /:$|\s.*[.!?]$|^```|^#+ |\[\s*(?:["{]|$)|^(?:none$|nothing$|no )/i;

/** An agent may write a list as Markdown, and add words of its own. */
function withoutBullets(lines: string[]): string[] {
  const isBulleted = lines.some((line) => BULLET.test(line));
  const stray = lines.find((line) => NO_ITEM.test(line) || BULLET.test(line) !== isBulleted);
  if (stray !== undefined)
    throw notAList(`"${excerpt(stray)}" may not be an item. Give a JSON array, and no other text.`);
  return lines.map((line) => line.replace(BULLET, "").replace(/^`([^`]+)`$/, "$1"));
}

/** For each item, the positions of those whose `id` its `needs` names. `order` has each after those. */
export function needsAmong(items: unknown[]): { needs: number[][]; order: number[] } {
  const places = new Map(items.map((item, place) => [valueAt(item, ["id"]), place]));
  const hasIds = [...places.keys()].some((id) => id !== undefined);
  const needs = items.map((item) => {
    const named = hasIds ? ["needs", "depends_on"].flatMap((key) => valueAt(item, [key]) || []) : [];
    return [...new Set(named)].map((id) => {
      const place = places.get(id);
      if (place === undefined) throw notAList(`An item needs ${excerpt(JSON.stringify(id))}, and none has that id.`);
      return place;
    });
  });
  const { order, cycles } = dependencyOrder(items.keys(), (place) => needs[place] ?? []);
  const ids = cycles[0]?.map((place) => textOf(valueAt(items[place], ["id"])));
  if (ids) throw notAList(`These items need each other: ${excerpt(ids.join(" → "), 300)}`);
  return { needs, order };
}
