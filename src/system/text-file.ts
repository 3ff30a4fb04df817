import { readSync } from "node:fs";
import { ConvoyError } from "../core/text/errors.ts";
import { count } from "../core/text/wording.ts";
import { explainFileError, statIfPresent, withOpenFile } from "./files.ts";
import { whileBlocked } from "./signals.ts";

export interface TextSource {
  /** The source's name in messages. */
  label: string;
  limitBytes: number;
  /** The limit is on the stored text. In UTF-16 with Windows line ends, its file takes up to four times as much. */
  isStored?: boolean;
  tooLargeHint: string;
}

const mostRead = ({ limitBytes, isStored }: TextSource): number => (isStored ? limitBytes * 4 + 2 : limitBytes);

/** Reads a user's file or pipe, with its byte order mark and Windows line ends removed. */
export function readTextFile(path: string, source: TextSource): string {
  // One byte more than the limit shows that there is more, and an endless file is not read for ever.
  const bytes = Buffer.allocUnsafe(mostRead(source) + 1);
  let size = 0;
  const readAll = (descriptor: number): void => {
    for (let read = -1; read !== 0 && size < bytes.length; size += read) {
      read = readSync(descriptor, bytes, size, bytes.length - size, null);
    }
  };
  try {
    if (statIfPresent(path)?.isFile()) withOpenFile(path, "r", readAll);
    else whileBlocked(() => withOpenFile(path, "r", readAll));
  } catch (error) {
    throw explainFileError(error, source.label);
  }
  requireWithin(size, source);
  return decodeText(bytes.subarray(0, size), source.label);
}

export async function readTextStream(stream: AsyncIterable<Buffer>, source: TextSource): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    size += chunk.length;
    requireWithin(size, source);
  }
  return decodeText(Buffer.concat(chunks), source.label);
}

function requireWithin(size: number, source: TextSource): void {
  if (size <= mostRead(source)) return;
  const { label, limitBytes, tooLargeHint } = source;
  const limit = limitBytes >= 1e6 ? `${Math.floor(limitBytes / 1e6)} MB` : count(limitBytes, "byte");
  throw new ConvoyError("too_large", `${label} is over the limit of ${limit}.`, tooLargeHint);
}

function decodeText(bytes: Buffer, label: string): string {
  const encoding = encodingOf(bytes);
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const line = new TextDecoder(encoding).decode(bytes).split("\uFFFD", 1)[0]?.split("\n").length;
    throw new ConvoyError(
      "file_error",
      `${label} is not ${encoding.toUpperCase()} text (line ${line}), and its encoding cannot be told for certain.`,
      "Save it as UTF-8.",
    );
  }
  if (text.includes("\0")) {
    const message = `${label} holds a NUL byte, so it is not text, or is UTF-16 with no byte order mark.`;
    throw new ConvoyError("file_error", message, "Save it as UTF-8.");
  }
  // Mixed line ends are content, as in a patch. Uniform ones are only how the file was saved.
  return /(?<!\r)\n/.test(text) ? text : text.replaceAll("\r\n", "\n");
}

/** Only a byte order mark says that a file is not UTF-8. */
export function encodingOf(bytes: Buffer): string {
  return { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
}
