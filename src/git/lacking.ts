import { isFiled } from "../core/model/bead.ts";
import type { Molecule } from "../core/model/molecule.ts";
import type { Step } from "../core/model/step.ts";

export const STEP_TRAILER = "Convoy-Step";

/** The id of a user's issue does not tell which convoy it is in. */
export const CONVOY_TRAILER = "Convoy-Of";

export const trailersOf = ({ root }: Molecule, step: Step): string =>
  `${STEP_TRAILER}: ${step.id}${isFiled(root) ? `\n${CONVOY_TRAILER}: ${root.id}` : ""}`;

const MOST_PATHS = 500;
const RAW = [
  "-c",
  "core.quotePath=false",
  "--literal-pathspecs",
  "log",
  "--no-show-signature",
  "--raw",
  "--no-abbrev",
  "--no-renames",
  "--no-color",
];

/** Each file that a raw log changes, as its new blob and its path. */
const versionsIn = (log: string): { blob: string; path: string }[] =>
  [...log.matchAll(/^:\d+ \d+ \w+ (\w+) \w+\t(.+)/gm)].map(([, blob = "", path = ""]) => ({ blob, path }));

/** The steps whose commits these refs have in no form. A rebase keeps the trailer, and a squash the last version of a file. */
export function lacking(
  output: (...args: string[]) => string | undefined,
  landed: { step: string; commit: string }[],
  refs: string[],
): string[] {
  const beyond = output("rev-list", "--ignore-missing", ...landed.map(({ commit }) => commit), "--not", ...refs, "--");
  const listed = new Set(beyond?.split("\n"));
  const absent = landed
    .filter(({ commit }) => listed.has(commit))
    .map((each) => ({
      ...each,
      versions: versionsIn(output(...RAW, "-1", "--first-parent", "--format=", each.commit, "--") ?? ""),
    }));
  if (!absent[0]) return [];
  const paths = [...new Set(absent.flatMap(({ versions }) => versions.map(({ path }) => path)))];
  const near = paths.length > MOST_PATHS || paths.some((path) => path.startsWith('"')) ? [] : paths;
  const log =
    output(
      ...RAW,
      "--full-history",
      "--ignore-missing",
      "--format=%B",
      ...refs,
      "--not",
      `${absent[0].commit}^`,
      "--",
      ...near,
    ) ?? "";
  const kept = new Set(versionsIn(log).map(({ blob, path }) => `${blob} ${path}`));
  const named = new Set([...log.matchAll(new RegExp(`${STEP_TRAILER}: (\\S+)`, "g"))].map(([, step]) => step));
  // The newest commit comes first, since its version of a file holds the changes of those before it.
  const keptPaths = new Set<string>();
  return absent.reverse().flatMap(({ step, versions }) => {
    for (const { blob, path } of versions) if (kept.has(`${blob} ${path}`)) keptPaths.add(path);
    return named.has(step) || versions.every(({ path }) => keptPaths.has(path)) ? [] : step;
  });
}
