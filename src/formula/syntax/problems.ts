import { ConvoyError, type ErrorCode } from "../../core/text/errors.ts";
import { closest } from "../../core/text/wording.ts";
import { type Document, offsetsOf, parseDocument, type Table } from "./document.ts";
import { SyntaxFault } from "./syntax-fault.ts";
import type { Path } from "./toml-offsets.ts";

/** A spot in a file. Its line is worked out only if something is wrong there. */
export interface Place {
  document: Document;
  path: Path;
}

export function within({ document, path }: Place, ...keys: Path): Place {
  return { document, path: [...path, ...keys] };
}

export function suggestionFor(typed: string, candidates: Iterable<string>): string | undefined {
  const meant = closest(typed, candidates);
  return meant && `Did you mean "${meant}"?`;
}

export interface Problem {
  severity: "error" | "warning";
  file: string;
  line: number;
  column: number;
  /** The line as it is written. */
  source: string;
  message: string;
  suggestion?: string;
}

interface Note extends Pick<Problem, "severity" | "message" | "suggestion"> {
  place: Place;
  offset?: number;
}

/** Ends a compilation that would be too costly or pointless to continue. The problem is already on the report. */
export class GiveUp extends Error {}

const MOST_OF_EACH = 200;
const LONGEST_SOURCE = 160;
const LONGEST_MESSAGE = 1000;

/** Collects problems, so that one compilation can report them all. */
export class ProblemReport {
  readonly #notes = new Map<string, Note>();
  readonly #faulty = new Set<Place>();
  readonly #counts = { error: 0, warning: 0 };

  get hasErrors(): boolean {
    return this.#counts.error > 0;
  }

  /** Lets a caller skip a costly search for a suggestion in every round of a loop. */
  hasErrorAt(place: Place): boolean {
    return this.#faulty.has(place);
  }

  error(place: Place, message: string, suggestion?: string): void {
    this.#faulty.add(place);
    this.#add({ severity: "error", place, message, suggestion });
    if (this.#counts.error >= MOST_OF_EACH) throw new GiveUp();
  }

  warn(place: Place, message: string, suggestion?: string): void {
    if (this.#counts.warning < MOST_OF_EACH) this.#add({ severity: "warning", place, message, suggestion });
  }

  giveUp(place: Place, message: string, suggestion?: string): never {
    this.error(place, message, suggestion);
    throw new GiveUp();
  }

  /** Parses a document. On a syntax error, it reports the error and returns undefined. */
  parse(document: Document): Table | undefined {
    try {
      return parseDocument(document);
    } catch (error) {
      if (!(error instanceof SyntaxFault)) throw error;
      const { message, offset } = error;
      const suggestion = adviceOn(lineAt(document.text, offset).source, document);
      this.#add({ severity: "error", place: { document, path: [] }, offset, message, suggestion });
      return undefined;
    }
  }

  /** The problems, grouped by file and sorted by line. */
  problems(): Problem[] {
    const notes = [...this.#notes.values()];
    return [...new Set(notes.map(({ place }) => place.document))].flatMap((document) => {
      const own = notes.filter(({ place }) => place.document === document);
      const paths = own.map(({ place }) => place.path);
      const offsets = own.some(({ offset }) => offset === undefined) ? offsetsOf(document, paths) : [];
      return own
        .map(({ severity, message, suggestion, offset, place }, index): Problem => {
          const where = lineAt(document.text, offset ?? offsets[index] ?? 0);
          // A problem of the whole file, or of a flag, has no line to quote.
          const source = offset === undefined && place.path.length === 0 ? "" : where.source;
          return { severity, file: document.file, ...where, source, message, suggestion };
        })
        .sort((a, b) => a.line - b.line || a.column - b.column);
    });
  }

  #add(made: Note): void {
    const note = { ...made, place: made.place.document.translated?.origin(made.place.path) ?? made.place };
    const clip = (text: string): string =>
      text.length > LONGEST_MESSAGE ? `${text.slice(0, LONGEST_MESSAGE).toWellFormed()}…` : text;
    const message = clip(note.message);
    // Round numbers are left out of the key, so that a fault in a loop is reported once. So is a warning's place.
    const where = note.severity === "error" ? [note.place.document.file, ...note.place.path] : [];
    const key = [...where, message.replace(/\.iter\d+/g, "")].join("\0");
    if (this.#notes.has(key)) return;
    this.#notes.set(key, { ...note, message, suggestion: note.suggestion && clip(note.suggestion) });
    this.#counts[note.severity]++;
  }
}

function lineAt(text: string, offset: number): Pick<Problem, "line" | "column" | "source"> {
  let line = 1;
  let start = 0;
  for (let next = text.indexOf("\n"); next >= 0 && next < offset; next = text.indexOf("\n", start)) {
    line++;
    start = next + 1;
  }
  const from = Math.max(start, offset - LONGEST_SOURCE / 2);
  const source = text.slice(from, from + LONGEST_SOURCE).split("\n", 1)[0] ?? "";
  return { line, column: offset - start + 1, source: source.toWellFormed() };
}

function adviceOn(source: string, { syntax }: Document): string | undefined {
  if (/[“”‘’]/.test(source)) return "This line has curly quotes, as word processors make them. Use straight ones.";
  if (/[\u00a0\u200b\u202f\u3000]/.test(source)) {
    return "This line has a no-break or invisible space. Use an ordinary one.";
  }
  if (source.startsWith("```")) return "This is a Markdown fence. Remove it, and the one at the end.";
  if (/^(?:<{7}|={7}|>{7})/.test(source)) return "This is a merge conflict that was not resolved.";
  if (syntax === "yaml") return /: .*: /.test(source) ? "Put text that has a colon in quotes." : undefined;
  if (/^\s*[\w-]+:(?:\s|$)/.test(source)) return "This looks like YAML. Write TOML (key = value) or JSON.";
  return /"[^"]*\\[^"\\nt]/.test(source)
    ? "Between double quotes, write a backslash twice. TOML's single quotes take it as it is."
    : undefined;
}

export function formatProblem({ severity, file, line, source, message, suggestion }: Problem): string {
  const quoted = source.trim() === "" ? [] : [`  ${line} | ${source.trim()}`];
  return [`${file}:${line}: ${severity}: ${message}`, ...quoted, ...(suggestion ? [`  ${suggestion}`] : [])].join("\n");
}

/** One error whose message lists every problem of severity "error". */
export class ProblemsError extends ConvoyError {
  constructor(
    code: ErrorCode,
    readonly problems: Problem[],
    hint: string,
  ) {
    const errors = problems.filter(({ severity }) => severity === "error");
    super(code, errors.map(formatProblem).join("\n"), hint);
  }
}
