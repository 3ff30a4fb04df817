import { lstatSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { digest } from "../../core/text/digest.ts";
import { uncommittedFiles } from "../../git/git.ts";
import { ifPresent, readJson, replaceFile } from "../../system/files.ts";
import { findWorkspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import { runsFolder } from "./run-record.ts";

// Agents that write take turns in a checkout. This remembers which convoy had the last turn, and what it changed.

const turnSchema = z.object({
  mol: z.string(),
  edits: z.array(z.string()),
  /** Set during a turn: each file that was uncommitted at its start, with its size and time then. */
  before: z.optional(z.array(z.tuple([z.string(), z.string()]))),
});
type Turn = z.infer<typeof turnSchema>;

const turnPath = ({ workspace }: Context, checkout: string): string =>
  join(runsFolder(workspace), `turn-${digest(checkout)}.json`);
const loadTurn = (context: Context, checkout: string): Turn | undefined =>
  readJson(turnPath(context, checkout), turnSchema);

function saveTurn(context: Context, checkout: string, turn: Turn): void {
  replaceFile(turnPath(context, checkout), JSON.stringify(turn), { sync: false });
}

async function uncommitted({ env }: Context, checkout: string): Promise<Map<string, string>> {
  const top = ifPresent(() => lstatSync(checkout)) && findWorkspace(checkout, {}).gitTop;
  if (!top) return new Map();
  const stamp = (path: string): string => {
    const stats = ifPresent(() => lstatSync(join(top, path)));
    return `${stats?.size} ${stats?.mtimeMs}`;
  };
  const paths = await uncommittedFiles(top, env);
  return new Map(paths.map((path) => [path, stamp(path)]));
}

/** The files that another convoy changed, and that nobody has committed or put back. */
export async function othersEdits(context: Context, mol: string): Promise<Pick<Turn, "mol" | "edits"> | undefined> {
  const { checkout } = context.workspace;
  const turn = loadTurn(context, checkout);
  if (!turn || turn.mol === mol || turn.edits.length === 0) return undefined;
  const now = await uncommitted(context, checkout);
  const edits = turn.edits.filter((path) => now.has(path));
  return edits.length > 0 ? { mol: turn.mol, edits } : undefined;
}

export async function takeTurn(context: Context, mol: string): Promise<void> {
  const { checkout } = context.workspace;
  const turn = loadTurn(context, checkout);
  saveTurn(context, checkout, {
    mol,
    edits: turn?.mol === mol ? turn.edits : [],
    before: [...(await uncommitted(context, checkout))],
  });
}

export async function noteEdits(context: Context, checkout: string, mol: string): Promise<void> {
  const turn = loadTurn(context, checkout);
  if (turn?.mol !== mol || !turn.before) return;
  const [before, earlier] = [new Map(turn.before), new Set(turn.edits)];
  const now = [...(await uncommitted(context, checkout))];
  saveTurn(context, checkout, {
    mol,
    edits: now.flatMap(([path, stamp]) => (earlier.has(path) || before.get(path) !== stamp ? path : [])),
  });
}
