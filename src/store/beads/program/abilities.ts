import { realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { digest } from "../../../core/text/digest.ts";
import { ConvoyError } from "../../../core/text/errors.ts";
import { readIfPresent } from "../../../system/files.ts";
import { type Bd, BdFailure } from "./bd.ts";
import { StampedCache } from "./cache.ts";
import { layoutOf } from "./layout.ts";
import { atLeast, BD, parseVersion, type Version } from "./version.ts";

/** What this bd reports that it can do in this workspace. */
export interface Abilities {
  version: Version;
  /** `bd update` has `--if-assignee` and `--if-status`. */
  guardsUpdates: boolean;
  /** `bd todo done` closes an issue with a reason. */
  closesAlone: boolean;
  /** The server's columns, as `table.column`. Absent for an embedded bd, which runs no SQL. */
  columns?: string[];
}

/** Cached for each binary and set-up. The version that bd notes in the workspace reveals an upgrade behind a shim. */
export async function abilitiesOf(bd: Bd): Promise<Abilities> {
  const cache = new StampedCache<Abilities>(join(bd.ownFolder, "version.json"));
  const cached = cache.get(stampOf(bd), "abilities");
  if (cached) return cached;
  const abilities = await ask(bd);
  cache.put(stampOf(bd), { abilities });
  return abilities;
}

function stampOf(bd: Bd): string {
  const path = realpathSync(bd.path());
  const { size, mtimeMs } = statSync(path);
  const noted = readIfPresent(join(bd.folder, ".local_version"));
  return [path, size, mtimeMs, noted, digest(layoutOf(bd.folder, bd.env).address)].join(" ");
}

async function ask(bd: Bd): Promise<Abilities> {
  const version = await versionOf(bd);
  const help = (...command: string[]): Promise<string> => bd.call(["help", ...command]);
  const [update, todoDone, columns] = await Promise.all([help("update"), help("todo", "done"), columnsOf(bd)]);
  return {
    version,
    guardsUpdates: update.includes("--if-assignee") && update.includes("--if-status"),
    closesAlone: todoDone.includes("todo done <id>") && todoDone.includes("--reason"),
    columns,
  };
}

async function versionOf(bd: Bd): Promise<Version> {
  const text = await bd.call(["--version"]);
  const version = parseVersion(text);
  if (!version) {
    const message = `${bd.path()} --version printed ${JSON.stringify(text.slice(0, 80))}.`;
    throw new BdFailure(message, "Put beads' bd first on PATH.");
  }
  if (atLeast(version, BD.oldestSupported)) return version;
  throw new ConvoyError("store_unsafe", `bd ${version.join(".")} is too old for convoy.`, "Install bd 0.62 or later.");
}

const COLUMNS = `SELECT CONCAT(table_name, '.', column_name) AS name FROM information_schema.columns
  WHERE table_schema = DATABASE() AND table_name IN ('issues', 'dependencies', 'wisps', 'wisp_dependencies', 'leases')`;

async function columnsOf(bd: Bd): Promise<string[] | undefined> {
  if (layoutOf(bd.folder, bd.env).mode === "embedded") return undefined;
  try {
    const rows = await bd.withRetries(() => bd.json(["sql", COLUMNS], z.array(z.object({ name: z.string() }))));
    return rows.map(({ name }) => name);
  } catch (error) {
    if (error instanceof BdFailure && /supported in embedded mode/.test(error.message)) return undefined;
    throw error;
  }
}
