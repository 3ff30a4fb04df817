import fc from "fast-check";
import { expect, test } from "vitest";
import { isPlainApproval } from "../../src/core/text/plain-approval.ts";

const YES = [
  "approved",
  "Yes",
  "LGTM",
  "The user approved",
  "lgtm 👍",
  "OK, ship it!",
  "Yes, send it.\n",
  "I approve",
  'User said: "yes"',
  "Approved by the user",
  "**Approved**",
  "Looks good to me, thanks",
  "yes please",
  "✅\ufe0f",
  "+1",
];
const NOT_YES = [
  "",
  "n",
  "-1",
  "yes?",
  "ok...",
  "Yes, but fix the title",
  "approved if CI is green",
  "yes, after lunch",
  "not approved",
  "disapprove",
  "unapproved",
  "The user has not approved",
  "The user",
  "please",
  "thanks",
  "nein",
  "ja nein",
  "yes no",
  "approved\nActually, wait",
  "I would approve",
  "The user will approve",
  "~~approved~~",
  "y/n",
  "[ ] approved",
  "looks good so far",
  "do it again",
  "approved: false",
  "yes, cancel it",
  "👎",
  "Please approve",
  "User, approve this",
  "confirm this please",
  "!approved",
];

test.each(YES)("%j is a plain approval", (answer) => expect(isPlainApproval(answer)).toBe(true));
test.each(NOT_YES)("%j is not", (answer) => expect(isPlainApproval(answer)).toBe(false));

test("a yes with any word that is no part of one is not", () => {
  const word = fc.oneof(
    fc.constantFrom("not", "no", "but", "don't", "unless", "never"),
    fc.stringMatching(/^[qxz]{1,9}$/),
  );
  const spoilt = fc.property(fc.constantFrom(...YES), word, fc.nat(), (yes, extra, at) => {
    const words = yes.split(" ");
    expect(isPlainApproval(words.toSpliced(at % (words.length + 1), 0, extra).join(" "))).toBe(false);
  });
  fc.assert(spoilt, { seed: 1, numRuns: 500 });
});
