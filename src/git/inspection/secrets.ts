import type { SecretAlarm } from "../../core/policy/alarms.ts";
import { digest } from "../../core/text/digest.ts";
import { knownSecrets } from "../../system/secrets.ts";
import type { Work } from "../worktree/files.ts";
import type { Worktree } from "../worktree/worktree.ts";
import { named } from "./inspection.ts";

/** The secrets that some work would commit. A person's yes is for the alarm with this id, and no other. */
export async function secretsIn(
  worktree: Worktree,
  { changes }: Work,
  envs: NodeJS.ProcessEnv[],
): Promise<SecretAlarm | undefined> {
  const { git, place } = worktree;
  const moved = new Set(changes.flatMap(({ oldBlob, newBlob }) => (newBlob ? [] : oldBlob)));
  const blob = async (id = ""): Promise<string> => (await git.ask(["cat-file", "blob", id])) ?? "";
  const files = changes
    .filter(({ newBlob }) => newBlob && !moved.has(newBlob))
    .map(({ path, oldBlob, newBlob }) => ({
      path,
      isNew: !oldBlob,
      before: async () => (await git.ask(["cat-file", "--filters", `--path=${path}`, oldBlob ?? ""])) ?? "",
      isEncrypted: async (secret: string) =>
        !/: (?:unspecified|unset|lfs)$/.test((await git.ask(["check-attr", "filter", "--", path])) ?? ": unset") &&
        !(await blob(newBlob)).includes(secret),
    }));
  if (files.length === 0) return undefined;
  const found = await (await import("./secret-scan.ts")).findSecrets(place.path, files, knownSecrets(envs));
  if (found.length === 0) return undefined;
  return { id: digest(found.map(({ path, secret }) => [path, secret])), where: named(found.map(({ where }) => where)) };
}
