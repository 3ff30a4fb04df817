import { customAlphabet } from "nanoid/non-secure";

// Ids must be unique but not secret, so they avoid Node's crypto module, which takes milliseconds to load.

export const randomId = customAlphabet("0123456789abcdefghijklmnopqrstuvwxyz");
/** The alphabet has no zero, so that the number keeps its length when it is parsed. */
export const randomDigits = customAlphabet("123456789");
