/** The arguments with which git lists what differs from HEAD or is untracked. */
export const STATUS = ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"];

/** The files of that list, as paths from the top of the checkout. */
export function filesInStatus(status = ""): { path: string; isTracked: boolean }[] {
  return status
    .split("\0")
    .map((entry) => ({ path: entry.slice(3), isTracked: !entry.startsWith("??") }))
    .filter(({ path }) => path && !isStoreFile(path.replace(/^.*\/(?=\.(?:beads|convoy)\/)/, "")));
}

/** What a store writes as a side effect, and is nobody's work. People edit the other files of `.beads`. */
export const isStoreFile = (path: string): boolean =>
  /^\.(?:beads\/(?!formulas\/|hooks\/|\.gitignore$|[^/]+\.(?:md|ya?ml)$)|convoy\/state\/)/.test(path);
