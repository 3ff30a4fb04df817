import { type JSONPath, printParseErrorCode, visit } from "jsonc-parser";
import { parse as parseToml, TomlError } from "smol-toml";
import { tooDenseAt } from "./density.ts";
import { DEEPEST, SyntaxFault, TOO_DEEP, TOO_DENSE } from "./syntax-fault.ts";
import { type Path, scanToml } from "./toml-offsets.ts";

export interface Document {
  file: string;
  text: string;
  syntax: "toml" | "json" | "yaml";
  /** Only other tools' files are YAML. Such a document brings its parser, so that reading a config does not load one. */
  readYaml?(text: string, found?: (path: Path, offset: number) => void): unknown;
  /** For another tool's file: the formula that it stands for, and where each part of that was written. */
  translated?: { formula: Table; origin(path: Path): { document: Document; path: Path } };
}

export type Table = Record<string, unknown>;

export function documentOf(file: string, written: string): Document {
  const text = written.replace(/\r\n?/g, "\n");
  // No TOML file begins with a brace or a slash, so content can overrule the name.
  const isJson = /^\s*[{/]/.test(text) || (/\.jsonc?$/i.test(file) && !/^\s*(?:#|[\w-]+\s*=)/.test(text));
  return { file, text, syntax: isJson ? "json" : "toml" };
}

export function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

export function parseDocument({ text, syntax, readYaml, translated }: Document): Table {
  if (translated) return translated.formula;
  if (readYaml) {
    const keys = readYaml(text) ?? {};
    if (isTable(keys)) return keys;
    throw new SyntaxFault("The file must hold keys with their values, as in name: value.", 0);
  }
  const dense = tooDenseAt(text);
  if (dense !== undefined) throw new SyntaxFault(TOO_DENSE, dense);
  const value = syntax === "toml" ? readToml(text) : readJson(text);
  if (!isTable(value)) throw new SyntaxFault("The file must hold one object, in braces.", 0);
  let level: unknown[] = [value];
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > DEEPEST) throw new SyntaxFault(TOO_DEEP, 0);
    level = level.flatMap((item) => (typeof item === "object" && item !== null ? Object.values(item) : []));
  }
  return value;
}

function readToml(text: string): unknown {
  try {
    return parseToml(text, { maxDepth: DEEPEST });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const cause = error.message.split("\n", 1)[0]?.replace("Invalid TOML document: ", "");
    const lineStart = text.split("\n", error.line - 1).reduce((sum, line) => sum + line.length + 1, 0);
    throw new SyntaxFault(
      cause?.includes("nested") ? TOO_DEEP : `This is not valid TOML: ${cause}.`,
      lineStart + error.column - 1,
    );
  }
}

/** Parses JSON with comments and trailing commas. A repeated key is refused, since either value may be meant. */
function readJson(text: string): unknown {
  const top: unknown[] = [];
  const open: (unknown[] | Table)[] = [top];
  let key = "";
  const add = (value: unknown): void => {
    const parent = open.at(-1) ?? top;
    if (Array.isArray(parent)) parent.push(value);
    else parent[key] = value;
  };
  const begin = (container: unknown[] | Table, offset: number): void => {
    if (open.length > DEEPEST) throw new SyntaxFault(TOO_DEEP, offset);
    add(container);
    open.push(container);
  };
  const visitor = {
    onObjectBegin: (offset: number) => begin(Object.create(null), offset),
    onArrayBegin: (offset: number) => begin([], offset),
    onObjectEnd: () => void open.pop(),
    onArrayEnd: () => void open.pop(),
    onLiteralValue: add,
    onObjectProperty: (name: string, offset: number) => {
      if (Object.hasOwn(open.at(-1) ?? top, name)) throw new SyntaxFault(`The key "${name}" is given twice.`, offset);
      key = name;
    },
    onError: (code: number, offset: number) => {
      const cause = printParseErrorCode(code)
        .replace(/(?<=[a-z])(?=[A-Z])/g, " ")
        .toLowerCase();
      throw new SyntaxFault(`This is not valid JSON: ${cause}.`, offset);
    },
  };
  visit(text, visitor, { allowTrailingComma: true });
  return top[0];
}

/** The offset at which each path begins. A path that is not in the file gets that of its nearest table. */
export function offsetsOf({ text, syntax, readYaml }: Document, paths: Path[]): number[] {
  const prefixes = (path: Path): string[] => path.map((_, index) => path.slice(0, index + 1).join("\0"));
  const offsets = new Map<string, number | undefined>(paths.flatMap(prefixes).map((name) => [name, undefined]));
  const found = (path: Path, offset: number): void => {
    const name = path.join("\0");
    if (offsets.has(name) && offsets.get(name) === undefined) offsets.set(name, offset);
  };
  if (syntax === "toml") scanToml(text, found);
  else if (readYaml) readYaml(text, found);
  else {
    const onValue = (offset: number, _length: number, _line: number, _column: number, path: () => JSONPath): void =>
      found(path(), offset);
    visit(text, {
      onObjectProperty: (name, offset, _length, _line, _column, path) => found([...path(), name], offset),
      onLiteralValue: (_value, ...where) => onValue(...where),
      onObjectBegin: onValue,
      onArrayBegin: onValue,
    });
  }
  return paths.map(
    (path) => offsets.get(prefixes(path).findLast((name) => offsets.get(name) !== undefined) ?? "") ?? 0,
  );
}
