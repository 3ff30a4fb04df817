// Bundles src/ into dist/, and writes the JSON Schemas.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { warmUp } from "./warm-up.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { version } = JSON.parse(readFileSync("package.json", "utf8"));
const common = { bundle: true, platform: "node", target: "node20", mainFields: ["module", "main"] };
const shipped = { ...common, format: "cjs", minifyWhitespace: true, minifySyntax: true, metafile: true };
const program = {
  ...shipped,
  supported: { "dynamic-import": false },
  legalComments: "none",
  define: { CONVOY_VERSION: JSON.stringify(version) },
  banner: { js: '(function (module, require, __dirname, __filename) {"use strict";' },
  footer: { js: "})" },
};

/** Each gets a file of its own, so that only a verb that uses it reads it. */
const HEAVY = [
  "execa",
  "re2js",
  "yaml",
  "@secretlint/core",
  "@secretlint/secretlint-rule-preset-recommend",
  "@modelcontextprotocol/sdk/server/mcp.js",
  "@modelcontextprotocol/sdk/server/stdio.js",
  "@agentclientprotocol/sdk",
  "unbash",
  "@clack/prompts",
  "@decimalturn/toml-patch",
  "string-width",
  "wrap-ansi",
];
const fileOf = (library) => `lib/${library.replace(/^@/, "").replaceAll("/", "-")}.cjs`;

// The bundle takes all that a required file exports for its default export.
const footer = { js: 'if (Object.keys(module.exports).join() === "default") module.exports = module.exports.default;' };

const leanStart = {
  name: "lean-start",
  setup(bundler) {
    bundler.onResolve({ filter: /^[^.]/ }, ({ path, importer }) => {
      // The bundle's require is that of bin/load.js.
      if (HEAVY.includes(path)) return { path: `../dist/${fileOf(path)}`, external: true };
      // commander needs it only for commands that are programs of their own, and it loads all of Node's networking.
      if (path === "node:child_process" && importer.includes("commander")) return { path, namespace: "unused" };
    });
    bundler.onLoad({ filter: /./, namespace: "unused" }, () => ({ contents: "module.exports = {}" }));
  },
};

/** What only a claim or `--ready` loads. */
const BEYOND_A_LOOK = /\/(?:next-ready|claim-worktree|adopt|trust|backlog|attempt|pipeline)\.ts$/;

/** A start costs in proportion to the bundle, so a `next` that only looks gets one with no other verb. */
const onlyNext = {
  name: "only-next",
  setup(bundler) {
    bundler.onResolve({ filter: /^\./ }, ({ path, kind, importer }) => {
      if (kind !== "dynamic-import") return undefined;
      if (path === "./handlers/loop.ts") return { path, namespace: "next" };
      return importer.endsWith("verbs.ts") || BEYOND_A_LOOK.test(path) ? { path, namespace: "unused" } : undefined;
    });
    bundler.onLoad({ filter: /./, namespace: "next" }, ({ path }) => ({
      contents: `export { next } from "${path}"`,
      resolveDir: "src/cli",
    }));
  },
};

/** secretlint times every rule, at a cost that grows with the square of the files that it has read. */
const noProfiler = {
  name: "no-profiler",
  setup(bundler) {
    bundler.onResolve({ filter: /^@secretlint\/profiler$/ }, ({ path }) => ({ path, namespace: "idle" }));
    bundler.onLoad({ filter: /./, namespace: "idle" }, () => ({
      contents: "export const secretLintProfiler = { mark() {} }",
    }));
  },
};

rmSync("dist", { recursive: true, force: true });
const bundles = await Promise.all([
  build({ ...program, entryPoints: ["src/cli/entry.ts"], outfile: "dist/convoy.cjs", plugins: [leanStart] }),
  build({
    ...program,
    entryPoints: ["src/cli/main.ts"],
    outfile: "dist/next.cjs",
    plugins: [leanStart, onlyNext],
    minifyIdentifiers: true,
  }),
  ...HEAVY.map((library) =>
    build({ ...shipped, entryPoints: [library], outfile: `dist/${fileOf(library)}`, footer, plugins: [noProfiler] }),
  ),
  build({
    entryPoints: ["app.tsx", "app.css", "layout.ts", "index.html", "icon.svg"].map((file) => `src/ui/page/${file}`),
    loader: { ".html": "copy", ".svg": "copy" },
    outdir: "dist/ui",
    bundle: true,
    minify: true,
    metafile: true,
  }),
]);

// bin/load.js reads them as Latin-1, which needs no decoding. esbuild escapes all but regular expressions.
const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
for (const file of ["dist/convoy.cjs", "dist/next.cjs"])
  writeFileSync(file, readFileSync(file, "utf8").replace(/[\u0080-\uffff]/g, escaped));

// The bundles hold other people's code, so they carry their licences.
const folders = bundles
  .flatMap(({ metafile }) => Object.keys(metafile.inputs))
  .flatMap((path) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
// d3-dag comes with these already bundled into it.
folders.push(...["d3-array", "javascript-lp-solver", "quadprog"].map((name) => `node_modules/${name}`));
const notices = [...new Set(folders)].sort().map((folder) => {
  const { name, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
  return `${name} (${license})\n\n${file ? readFileSync(join(folder, file), "utf8").trim() : ""}\n`;
});
writeFileSync("dist/THIRD-PARTY-LICENSES.txt", notices.join(`\n${"-".repeat(80)}\n\n`));

warmUp();

const generator = await build({
  ...common,
  format: "esm",
  entryPoints: ["src/formula/read/json-schema.ts"],
  write: false,
});
const { jsonSchemas } = await import(`data:text/javascript,${encodeURIComponent(generator.outputFiles[0].text)}`);
mkdirSync("schemas", { recursive: true });
for (const [name, schema] of Object.entries(jsonSchemas())) {
  writeFileSync(`schemas/${name}.schema.json`, `${JSON.stringify(schema, null, 2)}\n`);
}
