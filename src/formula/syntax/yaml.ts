import { CST, isAlias, isMap, isScalar, isSeq, Lexer, type ParsedNode, parseDocument, type YAMLMap } from "yaml";
import { LIMITS } from "../../core/text/limits.ts";
import type { Document } from "./document.ts";
import { DEEPEST, SyntaxFault, TOO_DEEP, TOO_DENSE } from "./syntax-fault.ts";
import type { Path } from "./toml-offsets.ts";

/** The parser takes about a kilobyte of memory for each token. */
const MOST_TOKENS = 250_000;
/** The parser builds a quoted string a character at a time, which is slow. No field can store this much. */
const LONGEST_TEXT = 200_000;
const MOST_VALUES = LIMITS.steps * 30;
const TOO_MANY_COPIES = "With what its aliases repeat, the file is larger than a formula may be.";

/** Refuses text that is too deep or too large, before the parser builds a tree for it. */
function requireParsableSize(text: string): void {
  let [offset, tokens, brackets, inLine] = [0, 0, 0, 0];
  for (const token of new Lexer().lex(text)) {
    const type = CST.tokenType(token);
    if (type === "flow-map-start" || type === "flow-seq-start") brackets++;
    if (type === "flow-map-end" || type === "flow-seq-end") brackets--;
    if (type === "seq-item-ind" || type === "explicit-key-ind") inLine++;
    if (type === "newline") inLine = 0;
    if (brackets + inLine > DEEPEST) throw new SyntaxFault(TOO_DEEP, offset);
    if (token === CST.SCALAR || token === CST.DOCUMENT || token === CST.FLOW_END) continue;
    if (token.length > LONGEST_TEXT)
      throw new SyntaxFault("This text is longer than any that a step can hold.", offset);
    if (++tokens > MOST_TOKENS) throw new SyntaxFault(TOO_DENSE, offset);
    offset += token.length;
  }
}

/** The last parse is cached, since a file is read to detect its format, for each pipeline, and to find lines. */
let last: { text: string; tree: ParsedNode | null } | undefined;

function treeOf(text: string): ParsedNode | null {
  if (last?.text === text) return last.tree;
  requireParsableSize(text);
  const { contents, errors, warnings } = parseDocument(text, {
    uniqueKeys: false,
    prettyErrors: false,
    schema: "core",
  });
  // An ignored tag would change a value: `run: !test -f x` would lose its first word.
  const fault = errors[0] ?? warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  if (fault?.code === "MULTIPLE_DOCS") throw new SyntaxFault("A second YAML document begins here.", fault.pos[0]);
  if (fault) throw new SyntaxFault(`This is not valid YAML: ${fault.message.slice(0, 200)}.`, fault.pos[0]);
  last = { text, tree: contents };
  return contents;
}

/**
 * Builds the values itself, because the library's `toJS` limits the number of aliases and not their size, and takes
 * quadratic time on aliases and repeated keys. `found` is told where each key and item begins.
 */
function readYaml(text: string, found?: (path: Path, offset: number) => void): unknown {
  const contents = treeOf(text);
  const anchors = new Map<string, { value: unknown; values: number; characters: number; depth: number } | undefined>();
  const size = { values: 0, characters: 0, depth: 0 };
  const spend = (values: number, characters: number, depth: number, offset: number): void => {
    size.values += values;
    size.characters += characters;
    size.depth = Math.max(size.depth, depth);
    if (depth > DEEPEST) throw new SyntaxFault(TOO_DEEP, offset);
    if (size.values > MOST_VALUES || size.characters > LIMITS.formulaBytes)
      throw new SyntaxFault(TOO_MANY_COPIES, offset);
  };

  const read = (node: ParsedNode | null, path: Path): unknown => {
    if (!node) return null;
    const [offset] = node.range;
    if (isAlias(node)) {
      const known = anchors.get(node.source);
      if (!known)
        throw new SyntaxFault(
          `*${node.source} names no anchor that ends before it. If it is text, put it in quotes.`,
          offset,
        );
      spend(known.values, known.characters, path.length + known.depth, offset);
      return known.value;
    }
    const before = { ...size };
    size.depth = 0;
    if (node.anchor) anchors.set(node.anchor, undefined);
    spend(1, isScalar(node) ? node.source.length : 0, path.length, offset);
    const value = isMap(node)
      ? tableOf(node, path)
      : isSeq(node)
        ? node.items.map((item, index) => itemOf(item, [...path, index]))
        : scalarOf(node.value, node.source);
    if (node.anchor) {
      const [values, characters] = [size.values - before.values, size.characters - before.characters];
      anchors.set(node.anchor, { value, values, characters, depth: size.depth - path.length });
    }
    size.depth = Math.max(size.depth, before.depth);
    return value;
  };
  const itemOf = (node: ParsedNode, path: Path): unknown => {
    found?.(path, node.range[0]);
    return read(node, path);
  };
  const tableOf = ({ items, range }: YAMLMap.Parsed, path: Path): Record<string, unknown> => {
    const table: Record<string, unknown> = Object.create(null);
    const merged: unknown[] = [];
    for (const { key, value } of items) {
      if (!isScalar(key))
        throw new SyntaxFault("A key must be text. If this is text with braces, put it in quotes.", range[0]);
      const name = key.source;
      if (Object.hasOwn(table, name)) throw new SyntaxFault(`The key "${name}" is given twice.`, key.range[0]);
      spend(0, name.length, 0, key.range[0]);
      found?.([...path, name], key.range[0]);
      if (name === "<<") merged.push(read(value, path));
      else table[name] = read(value, [...path, name]);
    }
    for (const other of merged.flat()) {
      if (typeof other !== "object" || other === null)
        throw new SyntaxFault("<< takes keys with their values.", range[0]);
      for (const [name, value] of Object.entries(other)) if (!Object.hasOwn(table, name)) table[name] = value;
    }
    return table;
  };
  return read(contents, []);
}

/** A number that would print differently, such as the id 01 or the version 1.10, stays as the text that was typed. */
function scalarOf(value: unknown, typed: string): unknown {
  if (typeof value === "number") return String(value) === typed ? value : typed;
  return value === null || typeof value === "boolean" || typeof value === "string" ? value : typed;
}

export const asYaml = ({ file, text }: Pick<Document, "file" | "text">): Document => ({
  file,
  text,
  syntax: "yaml",
  readYaml,
});
