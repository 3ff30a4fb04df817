import { existsSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { stringify } from "smol-toml";
import { requireNotWorker } from "../../core/policy/workers.ts";
import type { Check } from "../../core/settings/settings.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { unlessEmpty } from "../../core/text/values.ts";
import { Git } from "../../git/git.ts";
import { INCLUDE_FILE, ignoredIn } from "../../git/worktree/includes.ts";
import { loadConfig, projectConfigPath } from "../../project/config/config.ts";
import { rewriteText, whileEditing } from "../../project/config/edit-config.ts";
import { proposeChecks, proposeSetup } from "../../project/proposals/proposals.ts";
import { configIsPinned, pinConfig } from "../../project/trust.ts";
import type { Context } from "../../transactions/context.ts";

export interface Proposed {
  checks: Check[];
  /** Absent if the project needs none, or the config has one. */
  setup?: string;
  toml: string;
  /** The ignored .env files that a new `.worktreeinclude` lists. */
  include?: string[];
  /** The file that the checks were added to. Absent if it has checks already, or for a dry run. */
  written?: string;
}

export async function proposeFor(context: Context, dryRun: boolean): Promise<Proposed> {
  const { workspace, config, projectConfig, caller, env } = context;
  const checks = proposeChecks(workspace.checkout);
  if (checks.length === 0) {
    const message = `No package.json, pyproject.toml, Cargo.toml, go.mod or Makefile in ${workspace.checkout} names a test or lint command.`;
    throw new ConvoyError(
      "not_found",
      message,
      'Add [[checks]] with name = "test" and run = "COMMAND" to .convoy/config.toml.',
    );
  }
  const setup = config.setup ? undefined : proposeSetup(workspace.checkout);
  const include = await proposeIncludes(context);
  const proposed = { checks, setup, include, toml: stringify({ setup, checks }).trim() };
  if (dryRun || projectConfig.checks) return proposed;
  requireNotWorker(caller, "change the config");
  const path = projectConfigPath(workspace);
  return whileEditing(path, async () => {
    // Another command may have edited the config since it was read.
    const { projectConfig: before } = await loadConfig(workspace, env);
    if (before.checks) return proposed;
    const wasPinned = configIsPinned(workspace, before);
    addTo(path, setup && !before.setup ? `${stringify({ setup }).trim()}\n` : "", `${stringify({ checks }).trim()}\n`);
    if (include) writeFileSync(join(workspace.checkout, INCLUDE_FILE), `${include.join("\n")}\n`);
    if (wasPinned) pinConfig(workspace, (await loadConfig(workspace, env)).projectConfig);
    return { ...proposed, written: path };
  });
}

async function proposeIncludes({ workspace: { checkout, gitTop }, env }: Context): Promise<string[] | undefined> {
  if (!gitTop || [checkout, gitTop].some((folder) => existsSync(join(folder, INCLUDE_FILE)))) return undefined;
  // The settings of a live system are not for a worker.
  const isLocal = (path: string): boolean =>
    /(?:^|\/)\.env(?:\.[\w.]+)?$/.test(path) && !/\.(?:prod|stag|live)/.test(basename(path));
  return unlessEmpty(
    (await ignoredIn(new Git(checkout, env))).filter(isLocal).map((path) => `/${path.replace(/[[*?\\]/g, "\\$&")}`),
  );
}

/** `key` goes at the top, since TOML needs it above any table. */
function addTo(path: string, key: string, tables: string): void {
  rewriteText(path, (old) => {
    const [comments = ""] = /^(?:[ \t]*(?:#.*)?\n)*/.exec(old) ?? [];
    const head = comments + key + old.slice(comments.length);
    return `${head}${head === "" ? "" : head.endsWith("\n") ? "\n" : "\n\n"}${tables}`;
  });
}
