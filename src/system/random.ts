import { customAlphabet } from "nanoid/non-secure";

// Ids only have to differ, and none is a secret. So they do without Node's crypto, which takes milliseconds to load.

export const randomId = customAlphabet("0123456789abcdefghijklmnopqrstuvwxyz");
/** With no zero, so that it is a number of just that many digits. */
export const randomDigits = customAlphabet("123456789");
