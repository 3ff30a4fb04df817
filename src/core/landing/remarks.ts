import { type Molecule, stepsInRole } from "../model/molecule.ts";
import type { StoredRemark } from "../model/records.ts";
import { endingOf, isFinished } from "../model/step.ts";
import type { Write } from "../model/write.ts";
import { digest } from "../text/digest.ts";
import { headWithin, storedBytes } from "../text/limits.ts";
import { isPlainApproval } from "../text/plain-approval.ts";
import { addOwnStep } from "../transitions/add.ts";

// Which reviews and comments on a pull request reach an agent, and which must pass a gate first.

/** A review, or a comment that is not resolved. */
export interface Remark {
  id: string;
  author: string;
  isBot: boolean;
  /** Its author has write access, or is a bot that the config names. */
  isTrusted: boolean;
  kind: "changes" | "review" | "thread" | "comment";
  thread?: string;
  /** Its file and line. */
  place?: string;
  url: string;
  body: string;
}

const REMARK_BYTES = 4000;

const MOST_OPEN_GATES = 10;

function stored({ id, author, kind, place, url, body, thread }: Remark): StoredRemark {
  const what = kind === "changes" ? "requests changes" : place ? `on ${headWithin(place, 300)}` : "says";
  const isCut = storedBytes(body) > REMARK_BYTES;
  const text = `${author} ${what}:\n${headWithin(body.trim(), REMARK_BYTES) || "(no text)"}${isCut ? `\nThe rest is at ${url}` : ""}`;
  return { id: digest(id), text, thread };
}

/** Thanks ask for nothing, nor do the status notes that apps leave on every pull request. */
function asksForWork({ kind, body, isBot, isTrusted }: Remark): boolean {
  if (kind === "changes") return true;
  const isCourtesy = isPlainApproval(body) || /^(?:thanks|thank you)?[\s.!]*$/i.test(body.trim());
  return !isCourtesy && !(kind === "comment" && isBot && !isTrusted);
}

export function newRemarks(molecule: Molecule, remarks: Remark[]): Remark[] {
  const gated = stepsInRole(molecule, "remark").map(({ bead }) => bead.frozen.remark?.id);
  const known = new Set([...(molecule.root.marks.pullRequest?.heard ?? []), ...gated]);
  return remarks.filter((remark) => asksForWork(remark) && !known.has(digest(remark.id)));
}

/** A gate for each remark whose author may not send work back. It holds the text as it is now, whatever is edited later. */
export function gateRemarks(molecule: Molecule, remarks: Remark[], mask: (text: string) => string): Write[] {
  const room = MOST_OPEN_GATES - stepsInRole(molecule, "remark").filter((gate) => !isFinished(gate)).length;
  const strangers = newRemarks(molecule, remarks).filter(({ isTrusted }) => !isTrusted);
  return strangers.slice(0, Math.max(0, room)).map((each) => {
    const remark = stored({ ...each, body: mask(each.body) });
    const title = "May an agent act on an outsider's comment?";
    const description = `Its author has no write access. A yes gives it to an agent, and a no sets it aside. ${each.url}`;
    return addOwnStep(
      molecule,
      `r${remark.id}`,
      { key: `comment-${remark.id}`, title, description, human: true },
      { role: "remark", remark },
    );
  });
}

export function remarksToHear(molecule: Molecule, remarks: Remark[]): StoredRemark[] {
  const heard = new Set(molecule.root.marks.pullRequest?.heard);
  const admitted = stepsInRole(molecule, "remark").flatMap(({ bead }) => {
    const { remark } = bead.frozen;
    if (!remark || heard.has(remark.id) || endingOf(bead)?.how !== "approved") return [];
    const note = isPlainApproval(bead.closeReason)
      ? ""
      : `\nThe user, who admitted this, adds: ${headWithin(bead.closeReason, REMARK_BYTES)}`;
    return { ...remark, text: remark.text + note };
  });
  return [
    ...newRemarks(molecule, remarks)
      .filter(({ isTrusted }) => isTrusted)
      .map(stored),
    ...admitted,
  ];
}
