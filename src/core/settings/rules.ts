import { entryOf } from "../text/values.ts";
import { closest } from "../text/wording.ts";
import type { Settings } from "./settings.ts";

/** A shell that is given no script, and so runs what is piped into it. */
export const PIPE_TO_SHELL = "pipe-to-shell";
/** Only a sandbox can deny this. */
export const NETWORK = "network";

/** The commands whose effect leaves the machine or the user's rights, and cannot be undone. */
export const FAR_REACHING: Record<string, string[]> = {
  "git push": ["git push"],
  "gh pr merge": ["gh pr merge"],
  sudo: ["sudo", "doas"],
  publish: [
    ...["npm", "pnpm", "yarn", "yarn npm", "bun", "cargo", "poetry", "uv"].map((tool) => `${tool} publish`),
    ...["twine upload", "gem push", "docker push", "gh release create"],
  ],
  [PIPE_TO_SHELL]: [PIPE_TO_SHELL],
};

/** These act on what all worktrees share. convoy puts that back, so an agent need not be able to deny them. */
const ON_SHARED_GIT: Record<string, string[]> = {
  "git stash": ["git stash"],
  "git clean -x": ["x", "X", "fx", "xf", "fdx", "fxd", "dfx", "dxf", "xdf", "xfd", "ffdx", "fdX", "f -x", "fd -x"].map(
    (flags) => `git clean -${flags}`,
  ),
  "git config": [
    ...["--global", "--system", "--local", "--add", "--unset", "--unset-all", "--replace-all", "set", "unset"],
    ...["user.name", "user.email", "core.hooksPath", "commit.gpgsign"],
  ].map((word) => `git config ${word}`),
};

/** The commands that a restricted worker may not run. `allow` can lift a whole entry by its key, or one command. */
export const BUILT_IN_DENIALS = { ...FAR_REACHING, ...ON_SHARED_GIT };
export const isFarReaching = (rule: string): boolean => Object.values(FAR_REACHING).flat().includes(rule);

/** A rule for a command also matches that command with further arguments. */
export interface Rules {
  /** The built-in denials that nothing has lifted. */
  builtIn: string[];
  /** What the user denied, apart from tools. */
  denied: string[];
  /** Tools by Claude Code's names. */
  deniedTools: string[];
  allowedTools: string[];
  /** The commands that run unasked under `ask`. */
  allowed: string[];
  /** If this is set, the worker has only these tools and those that read. */
  onlyTools?: string[];
  /** Something that needs the network has been allowed. */
  network: boolean;
  /** Entries of `allow` that are mistyped or narrower than the denial they are aimed at, or that `deny` overrules. */
  ineffective: string[];
}

const isTool = (rule: string): boolean => /^(?:[A-Z][A-Za-z]*(?:\(.*\))?|mcp__.+)$/.test(rule);

/** `Bash(git push:*)`, `git push *` and `git push` are one rule. */
function plain(rule: string): string {
  const command = /^(?:Bash|shell)\((.+)\)$/.exec(rule.trim())?.[1] ?? rule;
  if (/^(?:curl|wget)\b.*\|\s*(?:ba|z)?sh\b/.test(command)) return PIPE_TO_SHELL;
  return (
    command
      .trim()
      .replace(/[\s:]*\*$/, "")
      .replace(/\s+/g, " ") || "Bash"
  );
}

/** A star that is part of a word, as in `npm run deploy*`, covers more than the word alone would. */
function pattern(rule: string): string {
  const command = plain(rule);
  const isBuiltIn = Object.entries(FAR_REACHING).flat(2).includes(command);
  return /[^\s:(*]\*\)?$/.test(rule.trim()) && !isBuiltIn && !isTool(command) ? `${command}*` : command;
}

function isMistyped(rule: string): boolean {
  const names = [NETWORK, ...Object.entries(FAR_REACHING).flat(2)];
  return !names.includes(rule) && closest(rule, names) !== undefined;
}

export function rulesOf({ permission, allow = [], deny = [], tools }: Settings): Rules {
  const expand = (rule: string): string[] => entryOf(BUILT_IN_DENIALS, rule) ?? [rule];
  const [allowed, denied] = [
    allow.map(plain).flatMap(expand),
    deny.map(pattern).flatMap((rule) => entryOf(FAR_REACHING, rule) ?? [rule]),
  ];
  const all = Object.values(BUILT_IN_DENIALS).flat();
  const builtIn = permission === "full" ? [] : all.filter((rule) => !allowed.includes(rule));
  const lifted = all.filter((rule) => !builtIn.includes(rule) && !denied.includes(rule));
  return {
    builtIn,
    denied: denied.filter((rule) => !isTool(rule)),
    deniedTools: denied.filter(isTool),
    allowedTools: allowed.filter(isTool),
    allowed: allow
      .map(pattern)
      .flatMap(expand)
      .filter((rule) => !isTool(rule) && rule !== NETWORK),
    onlyTools: tools,
    network:
      !denied.includes(NETWORK) &&
      (allowed.includes(NETWORK) || lifted.some((rule) => isFarReaching(rule) && !FAR_REACHING.sudo?.includes(rule))),
    ineffective: allowed.filter(
      (rule) =>
        denied.includes(rule) || isMistyped(rule) || [...builtIn, ...denied].some((ban) => rule.startsWith(`${ban} `)),
    ),
  };
}

export function deniedCommands({ builtIn, denied }: Rules): string[] {
  return [...new Set([...builtIn, ...denied])].filter((rule) => rule !== PIPE_TO_SHELL && rule !== NETWORK);
}

export function deniesPipes({ builtIn, denied }: Rules): boolean {
  return builtIn.includes(PIPE_TO_SHELL) || denied.includes(PIPE_TO_SHELL);
}
