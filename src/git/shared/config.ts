import { isDeepStrictEqual } from "node:util";
import { entryOf } from "../../core/text/values.ts";
import type { Git } from "../git.ts";
import { WORK_BRANCHES } from "../worktree-places.ts";
import { branchesWrittenBy } from "./branches.ts";
import type { GitCommand } from "./trace.ts";

/** The values of each key, by the scope, a space and the key. */
export type Config = Record<string, string[]>;

export async function readConfig(git: Git): Promise<Config> {
  const listing = (await git.ask(["config", "--list", "-z", "--show-scope", "--no-includes"])) ?? "";
  const config: Config = {};
  for (const [, scope, key, value = "true"] of listing.matchAll(/([^\0]+)\0([^\0\n]+)(?:\n([^\0]*))?\0/g))
    if (scope === "local" || scope === "global")
      config[`${scope} ${key}`] = [...(config[`${scope} ${key}`] ?? []), value];
  return config;
}

/** The keys that other commands than `git config` write. */
const WRITTEN_BY: Record<string, RegExp> = {
  "sparse-checkout":
    /^(?:extensions\.worktreeconfig|core\.(?:repositoryformatversion|bare|worktree|sparsecheckout\w*))$/,
  submodule: /^submodule\./,
  "submodule--helper": /^submodule\./,
  maintenance: /^maintenance\./,
};
/** These write the keys of a remote or branch that they name. */
const WRITE_BY_NAME = ["remote", "branch", "switch", "checkout", "push", "worktree"];

const mayWriteConfig = ({ verb }: GitCommand): boolean =>
  verb === "config" || Object.hasOwn(WRITTEN_BY, verb) || WRITE_BY_NAME.includes(verb);

function writes({ verb, args }: GitCommand, key: string, values: string[]): boolean {
  const section = key.slice(0, key.lastIndexOf("."));
  if (verb === "config") {
    const named = (name: string): number => args.findIndex((arg) => arg.toLowerCase() === name.toLowerCase());
    const removes = args.some((arg) => /^(?:--)?(?:unset|remove-section|rename-section)/.test(arg));
    if (removes) return Math.max(named(key), named(section)) >= 0;
    // git respells a typed value. Any other that the command does not name was set by someone else since.
    const isTyped = args.some((arg) => /^--(?:type|bool|int|path)/.test(arg));
    return named(key) >= 0 && values.some((value) => isTyped || args.slice(named(key) + 1).includes(value));
  }
  const [, kind, name = ""] = /^(remote|branch)\.(.+)/.exec(section) ?? [];
  if (!kind) return entryOf(WRITTEN_BY, verb)?.test(key) ?? false;
  if (kind === "remote")
    return verb === "remote" && /^(?:add|set-|rename|remove|rm)/.test(args[0] ?? "") && args.includes(name);
  return name.startsWith(WORK_BRANCHES) || branchesWrittenBy({ verb, args }).includes(name);
}

/** Puts back the keys that these commands changed, and returns them. */
export async function restoreConfig(git: Git, before: Config, commands: GitCommand[]): Promise<string[]> {
  const writers = commands.filter(mayWriteConfig);
  if (writers.length === 0) return [];
  const now = await readConfig(git);
  const restored: string[] = [];
  for (const entry of new Set([...Object.keys(before), ...Object.keys(now)])) {
    const [old = [], values = []] = [before[entry], now[entry]];
    const [scope, key] = [`--${entry.split(" ", 1)}`, entry.slice(entry.indexOf(" ") + 1)];
    if (isDeepStrictEqual(old, values) || !writers.some((each) => writes(each, key, values))) continue;
    const [first, ...more] = old;
    await git.run([
      "config",
      scope,
      ...(first === undefined ? ["--unset-all", "--", key] : ["--replace-all", "--", key, first]),
    ]);
    for (const value of more) await git.run(["config", scope, "--add", "--", key, value]);
    restored.push(key);
  }
  return restored;
}
