import { ConvoyError, usageError } from "./errors.ts";
import { command, type Hint } from "./hint.ts";

// bd copies a whole issue, as JSON, into a 64 KB column on every update. A fresh step, its result,
// two reasons, a claim, its checks and what it spent must fit there together.
export const LIMITS = {
  formulaBytes: 5 * 1024 * 1024,
  steps: 10_000,
  edges: 100_000,
  nesting: 32,
  titleCharacters: 500,
  /** The longest title that bd can store. */
  bdTitleBytes: 500,
  labelCharacters: 255,
  holderCharacters: 120,
  instructionBytes: 32_000,
  freshStepBytes: 35_000,
  /** All the text of an issue that convoy adopts. */
  issueBytes: 26_000,
  resultBytes: 16_000,
  reasonBytes: 4_000,
  /** What a worker asks to do, which a person is shown whole. */
  requestBytes: 24_000,
  /** All the open points of one step. */
  openBytes: 2_000,
  /** How many of a step's changed files are stored by name. */
  pathsNamed: 8,
  /** The limit on a worker's report. The run keeps in a file whatever is too long to store. */
  reportBytes: 1_000_000,
} as const;

export const USE_A_FILE = 'Keep the long text in a file, and give its path instead, as in "See docs/notes.md".';

/** The size of a text or record inside bd's JSON, where `<`, `>` and `&` take six bytes each. */
export function storedBytes(value: string | object): number {
  const json = JSON.stringify(value);
  const markup = json.match(/[<>&]/g)?.length ?? 0;
  const separators = json.match(/[\u2028\u2029]/g)?.length ?? 0;
  return Buffer.byteLength(json) + markup * 5 + separators * 3 - (typeof value === "string" ? 2 : 0);
}

/** Why bd could not store this text, if it could not. */
export function textProblem(text: string, limit: number): string | undefined {
  if (text.includes("\0")) return "holds a NUL byte, so it is not text";
  const bytes = storedBytes(text);
  if (bytes <= limit) return undefined;
  const why = Buffer.byteLength(text) <= limit ? " (a newline or quote takes 2, and <, > or & takes 6)" : "";
  return `takes ${bytes.toLocaleString("en-US")} bytes as stored${why}, and the limit is ${limit.toLocaleString("en-US")}`;
}

export function titleProblem(title: string): string | undefined {
  if (title.trim() === "") return "is empty";
  const length = [...title].length;
  if (length > LIMITS.titleCharacters) return `has ${length} characters, and the limit is ${LIMITS.titleCharacters}`;
  return textProblem(title, LIMITS.instructionBytes);
}

/** A title as bd can hold it, cut between characters. */
export function titleForBd(title: string): string {
  if (Buffer.byteLength(title) <= LIMITS.bdTitleBytes) return title;
  const { read } = new TextEncoder().encodeInto(title, new Uint8Array(LIMITS.bdTitleBytes - Buffer.byteLength("…")));
  return `${title.slice(0, read)}…`;
}

export function checkText(name: string, text: string, limit: number): void {
  const problem = textProblem(text, limit);
  if (problem) {
    throw new ConvoyError(
      text.includes("\0") ? "usage" : "too_large",
      `The ${name} ${problem}. Nothing was written.`,
      USE_A_FILE,
    );
  }
}

/** Whether a text is one of the placeholders that hints show, such as `<why>`. */
export const isPlaceholder = (text: string): boolean =>
  /^<(?:handoff|why|answer|question|point|title|text)>$/.test(text);

function checkWords(name: string, text: string, limit: number, hint: Hint | string, whyNeeded = ""): void {
  if (isPlaceholder(text))
    throw usageError(`${text} only marks where your own words go.`, "Repeat the command with them.");
  if (text.trim() === "") throw usageError(`The ${name} is empty.${whyNeeded}`, hint);
  checkText(name, text, limit);
}

export function checkResult(result: string, limit: number = LIMITS.resultBytes): void {
  const hint = 'Pass --result "<what was done, and where it is>" or --result-file FILE.';
  checkWords("result", result, limit, hint, " It is all that the next step learns of this one.");
}

export function checkReason(reason: string, limit: number = LIMITS.reasonBytes): void {
  checkWords("reason", reason, limit, 'Pass --reason "<why>".');
}

export function checkOpenPoints(points: string[] = []): void {
  for (const point of points) checkWords("open point", point, LIMITS.openBytes, 'Pass --open "<point>".');
  checkText("list of open points", points.join("\n\n"), LIMITS.openBytes);
}

const MOST_FOUND = 10;

export function checkFound(found: string[] = [], hasTracker = true): void {
  if (found.length > 0 && !hasTracker)
    throw usageError("--found files an issue in beads, which this workspace lacks.", "Use --open.");
  if (found.length > MOST_FOUND) throw usageError(`A report can file ${MOST_FOUND} issues.`, "Join some into one.");
  for (const text of found) checkWords("issue", text, LIMITS.reasonBytes, 'Pass --found "<title>".');
}

export function checkMessage(text: string): void {
  checkWords("message", text, LIMITS.resultBytes, 'Pass it in quotes: convoy tell STEP "Use the old parser".');
}

export function checkQuestion(question: string, limit: number = LIMITS.resultBytes): void {
  checkWords("question", question, limit, command("ask", "<question>"));
}

const CUT = "[earlier output cut]\n";
export const TOO_LONG = "This is too long to store.";
export const NO_OUTPUT = "The command succeeded, with no output.";

export const isCutShort = (result: string): boolean => result.startsWith(CUT) || result.startsWith(TOO_LONG);

/** As much of the end of a program's output as can be stored. */
export function tailWithin(output: string, limit: number): string {
  const text = output.replaceAll("\0", "\uFFFD");
  if (storedBytes(text) <= limit) return text;
  const characters = [...text.slice(-limit)];
  let room = limit - storedBytes(CUT);
  let start = characters.length;
  while (start > 0) {
    room -= storedBytes(characters[start - 1] ?? "");
    if (room < 0) break;
    start--;
  }
  return CUT + characters.slice(start).join("");
}

/** As much of the start of a text as can be stored. */
export function headWithin(whole: string, limit: number): string {
  const text = whole.replaceAll("\0", "\uFFFD");
  if (storedBytes(text) <= limit) return text;
  let room = limit - storedBytes("…");
  let head = "";
  for (const character of text) {
    room -= storedBytes(character);
    if (room < 0) break;
    head += character;
  }
  return `${head}…`;
}

/** A reason that leads with its cause, and has as much of the end of the output as can be stored. */
export function withEvidence(cause: string, output: string): string {
  const room = Math.max(100, LIMITS.reasonBytes - storedBytes(`${cause}\n`));
  return `${cause}\n${tailWithin(output.toWellFormed().trim(), room)}`.trimEnd();
}

/** Enough characters of a program's output to fill a result. */
export const OUTPUT_KEPT = LIMITS.resultBytes * 2;
