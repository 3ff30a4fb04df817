import { closeSync, fsyncSync, ftruncateSync, openSync, readFileSync, writeFileSync } from "node:fs";
import type { Bead } from "../../core/bead.ts";
import { explainFileError, ifPresent, replaceFile } from "../../system/files.ts";
import { damaged, type RawRow, toBead, toRow } from "../row.ts";

/** One molecule: a row per line, only ever appended to. The last row with an id is that issue. */
export interface MoleculeFile {
  path: string;
  /** Where the last whole row ends. What follows is a write that was cut, and never acknowledged. */
  soundBytes: number;
  endsInNewline: boolean;
  root: Bead;
  beads: Map<string, Bead>;
}

const NEWLINE = 0x0a;

export function loadMoleculeFile(path: string, rootId: string): MoleculeFile | undefined {
  const bytes = ifPresent(() => readFileSync(path));
  if (!bytes) return undefined;

  const latest = new Map<string, { row: RawRow; line: number }>();
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let start = 0;
  for (let line = 1; start < bytes.length; line++) {
    const newline = bytes.indexOf(NEWLINE, start);
    const end = newline < 0 ? bytes.length : newline + 1;
    const row = parseLine(() => decoder.decode(bytes.subarray(start, end)));
    if (row === "bad" && newline < 0) break;
    if (row === "bad") throw damaged(`${path}:${line}`, "the line is not a JSON issue");
    if (row !== "blank") latest.set(row.id, { row, line });
    start = end;
  }

  const beads = new Map([...latest].map(([id, { row, line }]) => [id, toBead(row, `${path}:${line}`)]));
  const root = beads.get(rootId);
  if (!root) throw damaged(path, `it has no line for ${rootId}`);
  return { path, soundBytes: start, endsInNewline: bytes[start - 1] === NEWLINE, root, beads };
}

function parseLine(decode: () => string): RawRow | "blank" | "bad" {
  try {
    const text = decode();
    if (text.trim() === "") return "blank";
    // Only the last row of each issue is used, so only that one goes through the schema.
    const row: unknown = JSON.parse(text);
    return typeof row === "object" && row !== null && "id" in row && typeof row.id === "string"
      ? (row as RawRow)
      : "bad";
  } catch {
    return "bad";
  }
}

const toLines = (beads: readonly Bead[]): string => beads.map((bead) => `${JSON.stringify(toRow(bead))}\n`).join("");

export function createMoleculeFile(path: string, beads: readonly Bead[]): void {
  try {
    replaceFile(path, toLines(beads), { sync: true });
  } catch (error) {
    throw explainFileError(error, path);
  }
}

/** Returns once the rows are on disk. If that fails, the file is as it was. */
export function appendRows(file: MoleculeFile, beads: readonly Bead[]): void {
  const text = (file.endsInNewline ? "" : "\n") + toLines(beads);
  const descriptor = openSync(file.path, "a");
  try {
    ftruncateSync(descriptor, file.soundBytes);
    writeFileSync(descriptor, text);
    fsyncSync(descriptor);
  } catch (error) {
    ftruncateSync(descriptor, file.soundBytes);
    throw explainFileError(error, file.path);
  } finally {
    closeSync(descriptor);
  }
  file.soundBytes += Buffer.byteLength(text);
  file.endsInNewline = true;
  for (const bead of beads) file.beads.set(bead.id, bead);
  file.root = file.beads.get(file.root.id) ?? file.root;
}
