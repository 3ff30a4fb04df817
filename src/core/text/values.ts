// Helpers for plain values, such as parsed JSON and TOML.

export function once<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const unlessEmpty = <T extends object>(value: T): T | undefined =>
  Object.keys(value).length > 0 ? value : undefined;

/** A replacer for `JSON.stringify`, for texts that are compared. Each store keeps keys in its own order. */
export const inKeyOrder = (_: string, value: unknown): unknown =>
  isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

/** Looks up an own property only, so that a name such as "constructor" finds nothing inherited. */
export function entryOf<T>(table: Record<string, T> | undefined, name: string): T | undefined {
  return table && Object.hasOwn(table, name) ? table[name] : undefined;
}

/** A string as it is, and any other value as JSON. */
export const textOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/** A copy of JSON data in which each string has been changed. Keys stay as they are. */
export const mapStrings = <T>(value: T, change: (text: string) => string): T =>
  value && JSON.parse(JSON.stringify(value), (_key, item) => (typeof item === "string" ? change(item) : item));
