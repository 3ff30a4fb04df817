import { atLeast, parseVersion } from "../../src/store/beads/program/version.ts";

/** The tests of what only a newer bd does, by title, each with the first bd that it runs on. */
export const NEEDS_NEWER_BD = {
  "what bd stores as blocked is what bd itself would work out, after each of many random changes": {
    version: "1.0.5",
    mode: "server",
  },
  "a remote host in the environment makes an embedded workspace a shared one, with its guards": {
    version: "1.3.0",
    mode: "server",
  },
  "a claim has no lease of bd's, so bd reclaim leaves it": { version: "1.3.0" },
  "a claim does not inherit the lease of one that was made with bd": { version: "1.3.0", mode: "server" },
  "a close with bd between convoy's read and its own is not taken for convoy's": { version: "1.0.5" },
  "callers that queue for the lock share one read, and see each other's writes": { version: "1.0.0", mode: "embedded" },
  "a caller that arrives after a shared read sees what was written with bd meanwhile": {
    version: "1.0.0",
    mode: "embedded",
  },
};
export type NeedsNewerBd = keyof typeof NEEDS_NEWER_BD;

export function canRun(title: NeedsNewerBd, beads) {
  const { version, mode = beads?.mode } = NEEDS_NEWER_BD[title] as { version: string; mode?: string };
  return Boolean(beads) && atLeast(parseVersion(beads.version), parseVersion(version)) && mode === beads.mode;
}

/** A line for each test that this bd cannot run. */
export const leftOut = (beads) =>
  Object.entries(NEEDS_NEWER_BD)
    .filter(([title]) => !canRun(title as NeedsNewerBd, beads))
    .map(([title, needs]) => `"${title}", which needs bd ${Object.values(needs).join(" or later, ")}.`);
