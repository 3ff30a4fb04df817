import { join } from "node:path";
import { advice, command, type Hint } from "../../../core/text/hint.ts";
import { statIfPresent } from "../../../system/files.ts";
import type { Abilities } from "./abilities.ts";
import { atLeast, BD, compareVersions, type Version } from "./version.ts";

export interface Hazard {
  /** convoy refuses to write while a fatal hazard holds. */
  fatal?: boolean;
  message: string;
  fix: Hint | string;
}

const UPGRADE = "Upgrade bd to 1.3.2 or later.";

/** The known faults by which this bd, set up this way, can lose or undo a write. */
export function hazardsOf({ version, columns }: Abilities, folder: string): Hazard[] {
  const name = `bd ${version.join(".")}`;
  const is = (...other: Version): boolean => compareVersions(version, other) === 0;
  const before = (...other: Version): boolean => !atLeast(version, other);
  const onServer = columns !== undefined;
  const exportFile = join(folder, "issues.jsonl");
  const hasExport = Boolean(statIfPresent(exportFile)?.size);

  const hazards: (Hazard | false)[] = [
    compareVersions(version, BD.newestTried) > 0 && {
      message: `${name} is newer than any that convoy has been tried with, which is ${BD.newestTried.join(".")}. convoy asks it what it can do, and uses that.`,
      fix: advice`None is needed. If bd ready and ${command("status")} ever disagree, upgrade convoy.`,
    },
    onServer &&
      is(...BD.reimportsExport) && {
        fatal: hasExport,
        message: `On a server, ${name} imports ${exportFile} again before each write, which undoes newer changes.`,
        fix: `Run bd config set export.auto false, and move that file away. Or: ${UPGRADE}`,
      },
    is(1, 0, 5) && { message: `${name} was withdrawn for a fault that can lose data.`, fix: UPGRADE },
    (is(1, 1, 1) || is(1, 2, 0) || is(1, 2, 1)) && {
      message: `${name} was released by accident and retracted. Older releases may refuse a database that it has opened.`,
      fix: UPGRADE,
    },
    onServer &&
      before(1, 3, 2) && {
        message: `On a server, a write by ${name} can revert what another client has just committed. convoy's own changes to steps are guarded, and those made with bd itself are not.`,
        fix: `Do not write with bd while agents work on the same database. Or: ${UPGRADE}`,
      },
    before(1, 0, 4) && {
      message: `With ${name}, a bd update --claim run by hand reopens a closed step, and a second bd close overwrites its result.`,
      fix: `Claim and close a convoy's steps through convoy. Or: ${UPGRADE}`,
    },
    {
      message:
        "bd gc deletes old closed steps even while their convoy is open, with their results. That convoy cannot go on.",
      fix: advice`Run bd gc only when ${command("list")} shows nothing open.`,
    },
  ];
  return hazards.filter((hazard) => hazard !== false);
}
