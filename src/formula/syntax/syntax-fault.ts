import { LIMITS } from "../../core/text/limits.ts";

export class SyntaxFault extends Error {
  constructor(
    message: string,
    readonly offset: number,
  ) {
    super(message);
  }
}

// One level of steps takes up to three levels of syntax: `loop`, `body` and an item.
export const DEEPEST = LIMITS.nesting * 3 + 16;
export const TOO_DEEP = `It is nested over ${LIMITS.nesting} deep.`;
export const TOO_DENSE = "The file has more tables and keys than 10,000 steps could need.";
