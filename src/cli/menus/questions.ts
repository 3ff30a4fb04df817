import { isCancel, multiselect, select, text } from "@clack/prompts";
import { excerpt } from "../../core/text/wording.ts";
import { printable } from "../../present/output.ts";
import { oneLine } from "../../present/style.ts";
import { discardTyped } from "../input/prompt.ts";

// The questions of the menus. Whatever they show may be an agent's text, so it is made one printable line.

export interface Option<T> {
  value: T;
  label: string;
  hint?: string;
}

/** Esc or Ctrl+C at a question. */
export class Cancelled extends Error {}

function answered<T>(answer: T): Exclude<T, symbol> {
  if (isCancel(answer)) throw new Cancelled();
  return answer as Exclude<T, symbol>;
}

/** The room beside a question's own marks. */
const room = (): number => (process.stdout.columns || 80) - 12;
const shown = (written: string, most = room()): string => excerpt(oneLine(printable(written)), Math.max(8, most));

const rowsOf = <T>(options: Option<T>[]) =>
  options.map(({ label, hint }, value) => ({
    value,
    label: shown(label),
    hint: hint && shown(hint, 2 * room() - shown(label).length),
  }));

const maxItems = (): number => Math.max(5, Math.min(12, (process.stdout.rows || 24) - 10));

export async function choose<T>(message: string, options: Option<T>[], initial?: T): Promise<T> {
  await discardTyped();
  const initialValue = Math.max(
    0,
    options.findIndex(({ value }) => value === initial),
  );
  const chosen =
    options[
      answered(
        await select({
          message: shown(message, 2 * room()),
          options: rowsOf(options),
          initialValue,
          maxItems: maxItems(),
        }),
      )
    ];
  if (!chosen) throw new Cancelled();
  return chosen.value;
}

export async function chooseSome<T>(message: string, options: Option<T>[]): Promise<T[]> {
  const initialValues = options.length === 1 ? [0] : [];
  const picked = answered(
    await multiselect({ message, options: rowsOf(options), initialValues, maxItems: maxItems() }),
  );
  return options.flatMap(({ value }, at) => (picked.includes(at) ? [value] : []));
}

/** `faultIn` says what is wrong with an answer, which is then asked for again. */
export async function typeIn(
  message: string,
  initial = "",
  faultIn?: (answer: string) => string | undefined,
): Promise<string> {
  const validate = (answer = ""): string | undefined => faultIn?.(answer.trim());
  return (answered(await text({ message: shown(message, 2 * room()), initialValue: initial, validate })) ?? "").trim();
}

export const notEmpty = (answer: string): string | undefined =>
  answer === "" ? "Type something, or leave with Esc." : undefined;

/** Runs a menu that a person may leave at any question. */
export async function untilCancelled<T>(menu: () => Promise<T>): Promise<T | undefined> {
  try {
    return await menu();
  } catch (error) {
    if (error instanceof Cancelled) return undefined;
    throw error;
  }
}
