import { fstatSync, readSync } from "node:fs";
import { ifPresent, withOpenFile } from "./files.ts";

const CHUNK_BYTES = 4 * 1024 * 1024;

/** Reads a growing file in whole lines, each once. */
export class Tail {
  #position = 0;

  constructor(private readonly path: string) {}

  /** With `toEnd`, also a last line that has no line end. Empty when there is nothing new. */
  read(toEnd = false): string {
    const readNew = (descriptor: number): string => {
      const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
      const size = readSync(descriptor, buffer, 0, CHUNK_BYTES, this.#position);
      const lines = buffer.subarray(0, size).lastIndexOf("\n") + 1;
      const length = lines || (toEnd || size === CHUNK_BYTES ? size : 0);
      this.#position += length;
      return buffer.toString("utf8", 0, length);
    };
    return ifPresent(() => withOpenFile(this.path, "r", readNew)) ?? "";
  }
}

/** As many of a file's last lines as fit. */
export function lastLinesOf(path: string, mostBytes: number): { text: string; isWhole: boolean } {
  const readEnd = (descriptor: number) => {
    const { size } = fstatSync(descriptor);
    const buffer = Buffer.allocUnsafe(Math.min(size, mostBytes));
    const text = buffer.toString("utf8", 0, readSync(descriptor, buffer, 0, buffer.length, size - buffer.length));
    const isWhole = size <= mostBytes;
    return { text: isWhole ? text : text.slice(text.indexOf("\n") + 1), isWhole };
  };
  return ifPresent(() => withOpenFile(path, "r", readEnd)) ?? { text: "", isWhole: true };
}
