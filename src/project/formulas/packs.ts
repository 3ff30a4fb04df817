import { dirname, join, resolve } from "node:path";
import { parse } from "smol-toml";
import * as z from "zod/mini";
import { ConvoyError, messageOf } from "../../core/text/errors.ts";
import { LIMITS } from "../../core/text/limits.ts";
import { documentOf } from "../../formula/syntax/document.ts";
import { statIfPresent } from "../../system/files.ts";
import { readTextFile } from "../../system/text-file.ts";

// A pack of Gas City's is a folder with a pack.toml, formulas and assets. Each pack that it imports is a layer below it.

const packSchema = z.object({ imports: z.optional(z.record(z.string(), z.object({ source: z.string() }))) });
const REMOTE = /^(?:[\w+]+:\/\/|git@|[\w-]+(?:\.[\w-]+)+\/)/;

export interface Layers {
  /** The packs' folders, highest first. */
  folders: string[];
  /** How to get each pack that is imported and not here. */
  lacking: string[];
}

/** The layers of the pack that a formula's file lies in. There are none if it lies in no pack. */
export function layersOf(formula: string): Layers {
  const layers: Layers = { folders: [], lacking: [] };
  const visit = (folder: string, chain: string[]): void => {
    const path = join(folder, "pack.toml");
    if (chain.includes(folder))
      throw new ConvoyError(
        "bad_formula",
        `These packs import each other: ${[...chain, folder].join(" → ")}.`,
        "Remove one of those imports.",
      );
    if (layers.folders.includes(folder)) return;
    layers.folders.push(folder);
    // As in Gas City, the import whose name sorts last is the highest.
    for (const [name, { source }] of Object.entries(importsOf(path)).sort(([a], [b]) => (a < b ? 1 : -1))) {
      const local = resolve(folder, source);
      if (statIfPresent(join(local, "pack.toml"))) visit(local, [...chain, folder]);
      else
        layers.lacking.push(
          `${path} imports ${source}, ${REMOTE.test(source) ? "and convoy fetches nothing. Clone that" : "which is not there. Get that pack"}, and set imports.${name}.source to its folder.`,
        );
    }
  };
  const top = dirname(dirname(formula));
  if (statIfPresent(join(top, "pack.toml"))) visit(top, []);
  return layers;
}

function importsOf(path: string): Record<string, { source: string }> {
  const text = readTextFile(path, { label: path, limitBytes: LIMITS.formulaBytes, tooLargeHint: "Is it a pack.toml?" });
  try {
    const { data } = packSchema.safeParse(parse(documentOf(path, text).text));
    if (data) return data.imports ?? {};
    throw new Error('Each import must be a table with a "source".');
  } catch (error) {
    throw new ConvoyError(
      "bad_formula",
      `${path} cannot be read. ${messageOf(error).split("\n", 1)[0]}`,
      "Mend it, then repeat the command.",
    );
  }
}
