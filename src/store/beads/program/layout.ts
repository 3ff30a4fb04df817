import { join } from "node:path";
import * as z from "zod/mini";
import { readIfPresent, statIfPresent } from "../../../system/files.ts";
import { inspectProcess } from "../../../system/processes/process-table.ts";
import { homeIn } from "../../../system/workspace.ts";

/** How bd reaches its database, told from its files so that no bd need start. */
export interface Layout {
  /** `unsure`: the settings mean one thing to one bd and another to the next, so only bd can tell. */
  mode: "embedded" | "server" | "unsure";
  /** Changes with any setting that says where the database is. */
  address: string;
  /** Dolt's files, where they are on this machine and are certainly the ones in use. */
  nomsFolder?: string;
}

const metadataSchema = z.partial(
  z.object({
    dolt_mode: z.string(),
    dolt_database: z.string(),
    dolt_server_host: z.string(),
    dolt_data_dir: z.string(),
  }),
);

const REDIRECTING_VARIABLE =
  /\b(?:BEADS_DOLT_(?:SERVER_(?:MODE|HOST|PORT|SOCKET|DATABASE)|SHARED_SERVER|DATA_DIR|PORT)|BEADS_DB|BD_DB)\b/;
const SERVER_VARIABLE = /\bBEADS_DOLT_(?:SERVER_MODE|SHARED_SERVER)=["']?(?:1|true)/i;
const SHARED_SERVER_SETTING = /^[^#\n]*shared-server:\s*["']?true/m;
const REDIRECTING_SETTING = /^\s*(?:db|(?:dolt\.)?(?:host|port|socket|mode|database)):/m;
const JOURNAL = "v".repeat(32);

export function layoutOf(folder: string, env: NodeJS.ProcessEnv): Layout {
  const metadata = readMetadata(folder);
  const variables = [
    ...Object.entries(env).flatMap(([name, value]) => (value && /^(?:BEADS|BD)_/.test(name) ? `${name}=${value}` : [])),
    readIfPresent(join(folder, ".env")) ?? "",
  ].join("\n");
  const settings = [
    folder,
    join(homeIn(env), ".beads"),
    join(env.XDG_CONFIG_HOME || join(homeIn(env), ".config"), "bd"),
  ]
    .map((where) => readIfPresent(join(where, "config.yaml")) ?? "")
    .join("\n");

  const shared = SERVER_VARIABLE.test(variables) || SHARED_SERVER_SETTING.test(settings);
  const hasEmbeddedFiles = statIfPresent(join(folder, "embeddeddolt")) !== undefined;
  const written = metadata.dolt_mode?.toLowerCase() || (hasEmbeddedFiles ? "embedded" : "server");
  const redirected = shared || REDIRECTING_VARIABLE.test(variables) || REDIRECTING_SETTING.test(settings);
  const isEmbedded = written === "embedded" && !redirected && (metadata.dolt_mode || !metadata.dolt_server_host);
  const mode = shared || written === "server" ? "server" : isEmbedded ? "embedded" : "unsure";

  const addresses = `${variables}\n${settings}`
    .split("\n")
    .filter((line) => REDIRECTING_VARIABLE.test(line) || REDIRECTING_SETTING.test(line));
  const layout = { mode, address: JSON.stringify([mode, metadata, addresses]) } as const;
  if (redirected || mode === "unsure" || metadata.dolt_data_dir || !metadata.dolt_database) return layout;
  if (mode === "server" && !runsOwnServer(folder, metadata.dolt_server_host)) return layout;
  const data = mode === "embedded" ? "embeddeddolt" : "dolt";
  return { ...layout, nomsFolder: join(folder, data, metadata.dolt_database, ".dolt", "noms") };
}

function readMetadata(folder: string): z.infer<typeof metadataSchema> {
  try {
    return metadataSchema.parse(JSON.parse(readIfPresent(join(folder, "metadata.json")) ?? "{}"));
  } catch {
    // bd will say what is wrong with it.
    return {};
  }
}

/** Files left behind by an earlier server never change, so the server must be alive and on the port that bd uses. */
function runsOwnServer(folder: string, host = "127.0.0.1"): boolean {
  const pid = Number(readIfPresent(join(folder, "dolt-server.pid")));
  const port = readIfPresent(join(folder, "dolt-server.port"))?.trim();
  if (!["127.0.0.1", "localhost"].includes(host) || !Number.isInteger(pid) || !port) return false;
  const args = inspectProcess(pid)?.args() ?? [];
  return args.includes("sql-server") && args.includes(port);
}

/** Uses the size of Dolt's journal, which grows only with writes. File times change on reads too. */
export function fingerprintOf({ nomsFolder }: Layout): string | undefined {
  if (!nomsFolder) return undefined;
  const journal = statIfPresent(join(nomsFolder, JOURNAL));
  const [, , , rootHash, collection] = readIfPresent(join(nomsFolder, "manifest"))?.split(":") ?? [];
  return journal && rootHash ? [nomsFolder, journal.ino, journal.size, rootHash, collection].join(" ") : undefined;
}
