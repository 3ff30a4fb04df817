import {
  closeSync,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  openSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import type { Bead } from "../../core/model/bead.ts";
import { isRecord } from "../../core/text/values.ts";
import { explainFileError, ifPresent, replaceFile } from "../../system/files.ts";
import { checkedToBead, damaged, type RawRow, toBead, toRow } from "../row.ts";
import { isValidated, markValidated, stampOf } from "./validation-cache.ts";

/**
 * One molecule: a row per line, only ever appended to. The last row with an id is that issue.
 * A long history is not repeated in each row: one with `more_comments` adds its comments to those of the row before.
 */
export interface MoleculeFile {
  path: string;
  /** Where the last whole row ends. Anything after it is from an interrupted write that was never acknowledged. */
  validBytes: number;
  endsInNewline: boolean;
  /** The file's stamp, set only while the file holds exactly these beads. */
  stamp: string | undefined;
  root: Bead;
  beads: Map<string, Bead>;
}

const NEWLINE = 0x0a;
const ROW_START = '{"id":"';

export function stampAt(path: string): string | undefined {
  return ifPresent(() => stampOf(statSync(path, { bigint: true })));
}

export function loadMoleculeFile(path: string, rootId: string): MoleculeFile | undefined {
  const before = stampAt(path);
  const bytes = before && ifPresent(() => readFileSync(path));
  if (!bytes) return undefined;
  const stamp = stampAt(path) === before ? before : undefined;
  const { beads, validBytes } = stamp && isValidated(path, stamp) ? readValidated(bytes) : readAndCheck(bytes, path);
  const root = beads.get(rootId);
  if (!root) throw damaged(path, `it has no line for ${rootId}`);
  const endsInNewline = bytes[validBytes - 1] === NEWLINE;
  return { path, validBytes, endsInNewline, stamp: validBytes === bytes.length ? stamp : undefined, root, beads };
}

type Content = Pick<MoleculeFile, "beads" | "validBytes">;

const ADDS_COMMENTS = '"more_comments":true}';
const LONG_HISTORY = 8000;

/** The last of an issue's rows, with the comments of them all. */
function joined(rows: RawRow[]): RawRow {
  const [last = { id: "" }] = rows.slice(-1);
  return rows.length === 1 ? last : { ...last, comments: rows.flatMap(({ comments }) => comments ?? []) };
}

function keep<T>(latest: Map<string, T[]>, id: string, row: T, addsComments: boolean): void {
  const earlier = addsComments && latest.get(id);
  if (earlier) earlier.push(row);
  else latest.set(id, [row]);
}

/** Only the rows that count are parsed. */
function readValidated(bytes: Buffer): Content {
  const latest = new Map<string, string[]>();
  for (const written of bytes.toString().split("\n")) {
    const line = written.trim();
    if (line === "") continue;
    const start = line.startsWith(ROW_START) ? line.slice(ROW_START.length, line.indexOf('"', ROW_START.length)) : "\\";
    keep(latest, start.includes("\\") ? JSON.parse(line).id : start, line, line.endsWith(ADDS_COMMENTS));
  }
  const beads = new Map<string, Bead>();
  for (const lines of latest.values()) {
    const bead = checkedToBead(joined(lines.map((line) => JSON.parse(line))));
    beads.set(bead.id, bead);
  }
  return { beads, validBytes: bytes.length };
}

function readAndCheck(bytes: Buffer, path: string): Content {
  const latest = new Map<string, { row: RawRow; line: number }[]>();
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let start = 0;
  for (let line = 1; start < bytes.length; line++) {
    const newline = bytes.indexOf(NEWLINE, start);
    const end = newline < 0 ? bytes.length : newline + 1;
    const row = parseLine(() => decoder.decode(bytes.subarray(start, end)));
    if (row === "bad" && newline < 0) break;
    if (row === "bad") throw damaged(`${path}:${line}`, "the line is not a JSON issue");
    if (row !== "blank") keep(latest, row.id, { row, line }, row.more_comments === true);
    start = end;
  }
  const beads = new Map(
    [...latest].map(([id, rows]) => [id, toBead(joined(rows.map(({ row }) => row)), `${path}:${rows.at(-1)?.line}`)]),
  );
  return { beads, validBytes: start };
}

function parseLine(decode: () => string): RawRow | "blank" | "bad" {
  try {
    const text = decode();
    if (text.trim() === "") return "blank";
    // Only the last row of each issue is used, so only that one goes through the schema.
    const row: unknown = JSON.parse(text);
    return isRecord(row) && typeof row.id === "string" ? (row as RawRow) : "bad";
  } catch {
    return "bad";
  }
}

/** Each row is validated as a reader would, because the validation cache lets readers skip that. */
function toLines(beads: readonly Bead[], stored?: ReadonlyMap<string, Bead>): string {
  const written = new Map<string, Bead>();
  // Of several versions of an issue in a row, only the last would ever be read.
  const lines = beads
    .filter(({ id }, at) => id !== beads[at + 1]?.id)
    .map((bead) => {
      const { comments = [] } = written.get(bead.id) ?? stored?.get(bead.id) ?? {};
      const isLong = comments.reduce((size, { text }) => size + text.length, 0) > LONG_HISTORY;
      written.set(bead.id, bead);
      const row = isLong
        ? { ...toRow({ ...bead, comments: bead.comments.slice(comments.length) }), more_comments: true }
        : toRow(bead);
      return `${JSON.stringify(row)}\n`;
    });
  for (const line of lines) toBead(JSON.parse(line), "A row that convoy was about to write");
  return lines.join("");
}

export function createMoleculeFile(path: string, beads: readonly Bead[]): void {
  try {
    replaceFile(path, toLines(beads), { sync: true });
  } catch (error) {
    throw explainFileError(error, path);
  }
  markValidated(path, stampAt(path) ?? "");
}

/** Returns once the rows are on disk. If that fails, the file is as it was. */
export function appendRows(file: MoleculeFile, beads: readonly Bead[]): void {
  const text = (file.endsInNewline ? "" : "\n") + toLines(beads, file.beads);
  const descriptor = openSync(file.path, "a");
  const stampNow = (): string => stampOf(fstatSync(descriptor, { bigint: true }));
  try {
    const isAsRead = stampNow() === file.stamp;
    file.stamp = undefined;
    if (!isAsRead) ftruncateSync(descriptor, file.validBytes);
    writeFileSync(descriptor, text);
    const stamp = isAsRead ? stampNow() : undefined;
    fsyncSync(descriptor);
    file.stamp = stamp;
  } catch (error) {
    ftruncateSync(descriptor, file.validBytes);
    throw explainFileError(error, file.path);
  } finally {
    closeSync(descriptor);
  }
  if (file.stamp) markValidated(file.path, file.stamp);
  file.validBytes += Buffer.byteLength(text);
  file.endsInNewline = true;
  for (const bead of beads) file.beads.set(bead.id, bead);
  file.root = file.beads.get(file.root.id) ?? file.root;
}
