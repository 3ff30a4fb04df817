import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Input } from "../core/model/inputs.ts";
import { digest } from "../core/text/digest.ts";
import { count } from "../core/text/wording.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { statIfPresent } from "../system/files.ts";
import type { Workspace } from "../system/workspace.ts";

/** With the longest instructions beside them, a prompt stays under 100 KB. */
const MOST_BYTES = 50_000;

export const inputsFolder = ({ root }: Workspace): string => join(stateFolder(root), "inputs");

/** The inputs that fit an agent's prompt, and one that names the files with the rest. Plain results make way first. */
export function shownInputs(workspace: Workspace, mol: string, inputs: Input[]): Input[] {
  const isPressing = ({ source }: Input): boolean => ["rework", "failure", "item", "message"].includes(source ?? "");
  const rank = (input: Input): number =>
    isPressing(input) ? 0 : input.source === "gate" || input.source === "request" ? 1 : 2;
  let room = MOST_BYTES;
  const rest = new Set(
    inputs
      .toSorted((a, b) => rank(a) - rank(b))
      .filter((input) => {
        if (room >= 0) room -= Buffer.byteLength(JSON.stringify(input));
        return room < 0;
      }),
  );
  if (rest.size === 0) return inputs;
  const folder = filed(workspace, mol, [...rest]);
  const result = `These are too long to show here, and are as much your inputs as the others. Each is a file in ${folder}`;
  const more = { id: mol, key: "more", title: count(rest.size, "more input"), result, source: "files" } as const;
  return [...inputs.filter((input) => !rest.has(input)), more];
}

/** The folder appears whole, so one that is there needs no second writing. */
function filed(workspace: Workspace, mol: string, inputs: Input[]): string {
  const parent = join(inputsFolder(workspace), mol);
  const folder = join(parent, digest(inputs));
  if (statIfPresent(folder)) return folder;
  makeStateFolder(stateFolder(workspace.root));
  mkdirSync(parent, { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  for (const [place, { key, title, result }] of inputs.entries()) {
    const name = `${String(place + 1).padStart(4, "0")}-${key.replace(/[^\w.-]/g, "_").slice(0, 100)}.md`;
    writeFileSync(join(draft, name), `# From ${key}: ${title}\n\n${result}\n`);
  }
  try {
    renameSync(draft, folder);
  } catch (error) {
    rmSync(draft, { recursive: true });
    if (!statIfPresent(folder)) throw error;
  }
  return folder;
}
