const ALPHABET = "0123456789abcdefghijklmnopqrstuvwxyz";

export function randomId(length: number): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(length)), (value) => ALPHABET[value % ALPHABET.length]).join(
    "",
  );
}
