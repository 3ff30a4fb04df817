import { join } from "node:path";
import picomatch from "picomatch";
import { filesOf, isReadonly } from "../core/scope.ts";
import type { Step } from "../core/step.ts";
import { someOf } from "../core/wording.ts";
import { readIfPresent, statIfPresent } from "../system/files.ts";
import type { Work, Worktree } from "./worktree.ts";

// What is wrong with a step's changes, before any check is run on them.

const named = (paths: string[]): string =>
  someOf(
    paths.map((path) => path.slice(-150)),
    10,
  );

export function unresolvedIn(worktree: Worktree): string[] {
  const hasMarkers = (path: string): boolean =>
    statIfPresent(path)?.isFile() === true && /^(?:<{7}|>{7}) [0-9a-f]{40}/m.test(readIfPresent(path) ?? "");
  return (worktree.notes.conflicts ?? []).filter((path) => hasMarkers(join(worktree.place.path, path)));
}

export function outOfScope(step: Step, { place: { prefix } }: Worktree, { changes, tree }: Work): string | undefined {
  const paths = changes.map(({ path }) => path);
  if (isReadonly(step)) {
    return paths.length > 0
      ? `It is read-only, and changed ${named(paths)}. Those changes were put back. git show ${tree} lists them.`
      : undefined;
  }
  const files = filesOf(step);
  if (files.length === 0) return undefined;
  // A rework of another step may leave nothing to do here.
  if (paths.length === 0) return step.bead.marks.landed ? undefined : `It changed none of its files: ${named(files)}.`;
  const matches = picomatch(
    files.flatMap((pattern) => [pattern, `${pattern}/**`]),
    { dot: true },
  );
  // A name such as app/[id] is a path before it is a pattern.
  const isListed = (path: string): boolean => files.some((file) => `${path}/`.startsWith(`${file}/`)) || matches(path);
  const outside = paths.filter((path) => !path.startsWith(prefix) || !isListed(path.slice(prefix.length)));
  return outside.length > 0
    ? `It changed ${named(outside)}, outside its files: ${named(files)}. Put those back.`
    : undefined;
}

export async function secretsIn(worktree: Worktree, { changes }: Work): Promise<string | undefined> {
  const files = changes
    .filter(({ newBlob }) => newBlob)
    .map(({ path, oldBlob }) => ({
      path,
      isNew: !oldBlob,
      before: async () => (await worktree.git.ask(["cat-file", "blob", oldBlob ?? ""])) ?? "",
    }));
  if (files.length === 0) return undefined;
  const found = await (await import("./secret-scan.ts")).findSecrets(worktree.place.path, files);
  return found.length > 0
    ? `It would commit a secret: ${named(found)}. Nothing was committed. Remove it, or keep its file out of git.`
    : undefined;
}
