import { requireNotWorker } from "../../core/policy/workers.ts";
import { ConvoyError, usageError } from "../../core/text/errors.ts";
import { advice, command, type Hint } from "../../core/text/hint.ts";
import { convoyPath, idsIn, type StateFolder, stateFolder } from "../../store/local/folders.ts";
import { loadMoleculeFile, type MoleculeFile } from "../../store/local/molecule-file.ts";
import { LocalStore } from "../../store/local/store.ts";
import type { StoreWriter } from "../../store/port.ts";
import { moveSynced } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";

export interface Migration {
  migrated: { mol: string; title: string; steps: number }[];
  /** Convoys that stay in the local store, and why. */
  left: { mol: string; code: string; message: string; hint: Hint }[];
}

/** bd rounds times to seconds. */
const SAME_MOMENT_MS = 2000;

/**
 * A file leaves the local store before it enters beads, so a convoy is never open in both. After a crash it stays in
 * the `migrating` folder, and the next `migrate` imports only what beads does not have yet.
 */
export async function migrate(context: Context): Promise<Migration> {
  const { store, workspace } = context;
  requireNotWorker(context.caller, "move convoys");
  if (store.name !== "beads") {
    throw workspace.beadsFolder
      ? new ConvoyError(
          "bad_config",
          "The store is set to local, so migrated convoys would be out of sight.",
          'Remove store = "local" from the config, and unset CONVOY_STORE.',
        )
      : usageError(
          `${workspace.root} has no beads database to move convoys into.`,
          advice`bd init, then ${command("migrate")}`,
        );
  }
  const state = stateFolder(workspace.root);
  const local = new LocalStore(state, context.timeouts);
  const result: Migration = { migrated: [], left: [] };
  if (!local.exists()) return result;

  await local.writing(async () => {
    for (const folder of ["migrating", "open", "finished"] satisfies StateFolder[]) {
      for (const mol of idsIn(state, folder)) {
        try {
          const file = loadMoleculeFile(convoyPath(state, folder, mol), mol);
          if (!file) continue;
          await store.writing((writer) => move(state, file, writer));
          result.migrated.push({ mol, title: file.root.title, steps: file.beads.size - 1 });
        } catch (error) {
          if (!(error instanceof ConvoyError) || !["store_damaged", "newer_format", "ambiguous"].includes(error.code)) {
            throw error;
          }
          result.left.push({ mol, code: error.code, message: error.message, hint: error.hint });
        }
      }
    }
  });
  return result;
}

async function move(state: string, { path, root, beads }: MoleculeFile, writer: StoreWriter): Promise<void> {
  const existing = (await writer.read(root.id, "quick"))?.root;
  if (existing && Math.abs(Date.parse(existing.createdAt) - Date.parse(root.createdAt)) > SAME_MOMENT_MS) {
    throw new ConvoyError(
      "ambiguous",
      `beads already has another issue with the id ${root.id}.`,
      advice`Rename that one with bd, then repeat ${command("migrate")}.`,
    );
  }
  const inTransit = convoyPath(state, "migrating", root.id);
  if (path !== inTransit) moveSynced(path, inTransit);
  await writer.create([...beads.values()]);
  moveSynced(inTransit, convoyPath(state, "migrated", root.id));
}
