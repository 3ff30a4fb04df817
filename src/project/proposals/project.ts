import { join } from "node:path";
import { namesIn, statIfPresent } from "../../system/files.ts";
import { readTextFile } from "../../system/text-file.ts";

export type ProposedCheck = [name: string, run: string];

/** What one toolchain of a project needs. */
export interface Toolchain {
  setup?: string;
  checks: ProposedCheck[];
}

export interface Project {
  names: string[];
  read: (name: string) => string | undefined;
  /** The value for the first of the table's files that the project has. */
  pick: (table: Record<string, string>) => string | undefined;
}

export function projectIn(folder: string): Project {
  const names = namesIn(folder);
  const read = (name: string): string | undefined =>
    statIfPresent(join(folder, name))?.isFile()
      ? readTextFile(join(folder, name), {
          label: name,
          limitBytes: 5_000_000,
          tooLargeHint: "Write the checks by hand.",
        })
      : undefined;
  const pick = (table: Record<string, string>): string | undefined =>
    Object.entries(table).find(([file]) => names.includes(file))?.[1];
  return { names, read, pick };
}
