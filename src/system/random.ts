import { closeSync, openSync, readSync } from "node:fs";

const ALPHABET = "0123456789abcdefghijklmnopqrstuvwxyz";

/** From the kernel: Node's crypto takes milliseconds to load. */
export function randomWords(length: number): Uint32Array {
  const words = new Uint32Array(length);
  const descriptor = openSync("/dev/urandom", "r");
  try {
    readSync(descriptor, words);
  } finally {
    closeSync(descriptor);
  }
  return words;
}

export const randomId = (length: number): string =>
  Array.from(randomWords(length), (value) => ALPHABET[value % ALPHABET.length]).join("");
