import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { PROJECT } from "../support/places.ts";

const SRC = join(PROJECT, "src");
const LAYERS = [
  ["core"],
  ["formula"],
  ["system"],
  ["store"],
  ["work"],
  ["operations"],
  ["agents"],
  ["run"],
  ["board", "hooks"],
  ["cli", "mcp", "ui"],
];
const layerOf = (file: string) => LAYERS.findIndex((names) => names.includes(file.split("/")[0]));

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

test("a folder imports only from itself and those above it", () => {
  const edges = sources.flatMap(({ file, imports }) =>
    imports
      .filter((target) => target.startsWith("."))
      .map((target) => ({ file, target: relative(SRC, resolve(SRC, dirname(file), target)) })),
  );
  expect(edges.length).toBeGreaterThan(100);
  expect(sources.filter(({ file }) => layerOf(file) < 0)).toEqual([]);
  expect(edges.filter(({ file, target }) => layerOf(target) > layerOf(file))).toEqual([]);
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
  expect(libraries.sort()).toEqual(["commander", "fastest-levenshtein", "zod/mini"]);
});

test("the lock file names no download address", () => {
  expect(readFileSync(join(PROJECT, "package-lock.json"), "utf8")).not.toContain('"resolved"');
});
