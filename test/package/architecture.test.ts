import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { PROJECT } from "../support/places.ts";

const SRC = join(PROJECT, "src");
const LAYERS =
  "core formula system store project git forge transactions agents attempt run operations present hooks mcp ui cli".split(
    " ",
  );
const layerOf = (file: string) => LAYERS.indexOf(file.split("/")[0]);

const sources = readdirSync(SRC, { recursive: true, encoding: "utf8" })
  .filter((file) => /\.tsx?$/.test(file))
  .map((file) => {
    const text = readFileSync(join(SRC, file), "utf8");
    return {
      file,
      text,
      imports: [...text.matchAll(/(?:\bfrom |\bimport\(|^import )"([^"]+)"/gm)].map(([, target]) => target),
    };
  });

const edges = sources.flatMap(({ file, imports }) =>
  imports
    .filter((target) => target.startsWith("."))
    .map((target) => ({ file, target: relative(SRC, resolve(SRC, dirname(file), target)) })),
);

test("a folder imports only from itself and those above it", () => {
  expect(edges.length).toBeGreaterThan(100);
  expect(sources.filter(({ file }) => layerOf(file) < 0)).toEqual([]);
  expect(edges.filter(({ file, target }) => layerOf(target) > layerOf(file))).toEqual([]);
});

test("CONTRIBUTING.md lists the layers in their order", () => {
  const table = readFileSync(join(PROJECT, "CONTRIBUTING.md"), "utf8").match(/^\| `src\/[^|]+/gm) ?? [];
  expect(table.flatMap((cell) => [...cell.matchAll(/src\/(\w+)/g)].map(([, name]) => name))).toEqual(LAYERS);
});

test("no folders import each other in a cycle, at any depth", () => {
  // An import joins the two folders at which its paths part. A folder's own files count as one more of its children.
  const imported = new Map<string, Set<string>>();
  for (const { file, target } of edges) {
    const [from, to] = [file, target].map((path) => [...dirname(path).split("/"), "."]);
    const depth = from.findIndex((name, at) => name !== to[at]);
    if (depth < 0) continue;
    const [importer, other] = [from, to].map((names) => names.slice(0, depth + 1).join("/"));
    imported.set(importer, (imported.get(importer) ?? new Set()).add(other));
  }
  const isOnCycle = (folder: string) => {
    const reached = new Set(imported.get(folder));
    for (const each of reached) for (const next of imported.get(each) ?? []) reached.add(next);
    return reached.has(folder);
  };
  expect([...imported.keys()]).toContain("core/transitions");
  expect([...imported.keys()].filter(isOnCycle)).toEqual([]);
});

test("no folder holds more than 15 files", () => {
  const folders = sources.map(({ file }) => dirname(file));
  expect([...new Set(folders)].filter((folder) => folders.filter((each) => each === folder).length > 15)).toEqual([]);
});

test("the rules and the compiler touch no file, process, clock or chance", () => {
  const impure = sources
    .filter(({ file }) => layerOf(file) <= 1)
    .filter(
      ({ text, imports }) =>
        imports.some((target) => /^node:/.test(target)) ||
        /\bprocess\.(?:env|pid|cwd|exit|std)|Date\.now\(|new Date\(\)|Math\.random|crypto\./.test(text),
    );
  expect(impure.map(({ file }) => file)).toEqual([]);
});

test("next loads no parser, colour or process library", async () => {
  const options = {
    bundle: true,
    write: false,
    metafile: true,
    platform: "node",
    format: "esm",
    packages: "external",
  } as const;
  const entries = ["src/cli/main.ts", "src/cli/handlers/loop.ts", "src/store/beads/store.ts"];
  const { metafile } = await build({ ...options, absWorkingDir: PROJECT, entryPoints: entries, outdir: "unused" });
  const loaded = new Set(entries);
  for (const file of loaded) {
    for (const { path, kind } of metafile.inputs[file]?.imports ?? []) {
      if (kind === "import-statement") loaded.add(path);
    }
  }
  const libraries = [...loaded].filter((path) => !/^(?:src\/|node:|\.)/.test(path));
  expect(libraries.sort()).toEqual(["commander", "fastest-levenshtein", "nanoid/non-secure", "zod/mini"]);
});

test("the lock file names no download address", () => {
  expect(readFileSync(join(PROJECT, "package-lock.json"), "utf8")).not.toContain('"resolved"');
});
