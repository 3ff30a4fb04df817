import { join } from "node:path";
import * as z from "zod/mini";
import type { Check } from "../core/settings/settings.ts";
import { ConvoyError, messageOf } from "../core/text/errors.ts";
import { namesIn, statIfPresent } from "../system/files.ts";
import { readTextFile } from "../system/text-file.ts";

const SCRIPTS = ["lint", "typecheck", "build", "test"];
const MAKE_TARGETS = ["lint", "check", "test"];
const RUNNERS = { "pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun" };
const PYTHON_RUNNERS = { "uv.lock": "uv run ", "poetry.lock": "poetry run " };
const PYTHON_TOOLS = {
  ruff: ["lint", "ruff check ."],
  mypy: ["typecheck", "mypy ."],
  pytest: ["test", "pytest"],
} as const;

type Proposal = [name: string, run: string];
const manifestSchema = z.record(z.string(), z.catch(z.record(z.string(), z.unknown()), {}));

function manifestIn(text = "{}"): z.infer<typeof manifestSchema> {
  try {
    return manifestSchema.safeParse(JSON.parse(text)).data ?? {};
  } catch (error) {
    throw new ConvoyError(
      "file_error",
      `package.json is not JSON: ${messageOf(error)}`,
      "Mend it, then repeat the command.",
    );
  }
}

interface Project {
  names: string[];
  read: (name: string) => string | undefined;
  /** The value for the first of the table's files that the project has. */
  pick: (table: Record<string, string>) => string | undefined;
}

function projectIn(folder: string): Project {
  const names = namesIn(folder);
  const read = (name: string): string | undefined =>
    statIfPresent(join(folder, name))?.isFile()
      ? readTextFile(join(folder, name), {
          label: name,
          limitBytes: 5_000_000,
          tooLargeHint: "Write the checks by hand.",
        })
      : undefined;
  const pick = (table: Record<string, string>): string | undefined =>
    Object.entries(table).find(([file]) => names.includes(file))?.[1];
  return { names, read, pick };
}

/** What installs a project's dependencies in a fresh checkout. cargo, go and uv fetch theirs unasked. */
export function proposeSetup(folder: string): string | undefined {
  const { names, read, pick } = projectIn(folder);
  const { dependencies, devDependencies, workspaces } = manifestIn(read("package.json"));
  const runner = pick(RUNNERS);
  const npm = names.includes("package-lock.json") ? "npm ci" : "npm install";
  const needsPackages = workspaces || Object.keys({ ...dependencies, ...devDependencies }).length > 0;
  const commands = [
    needsPackages && (runner ? `${runner} install --frozen-lockfile` : npm),
    names.includes("poetry.lock") && "poetry install",
  ];
  return commands.filter(Boolean).join(" && ") || undefined;
}

/** Proposes checks from a project's files. If two toolchains want one name, the second adds its own as a prefix. */
export function proposeChecks(folder: string): Check[] {
  const { names, read, pick } = projectIn(folder);
  const { scripts = {} } = manifestIn(read("package.json"));
  const isReal = (script: unknown): boolean => typeof script === "string" && !script.includes("no test specified");
  const pyproject = read("pyproject.toml")?.replace(/#.*/g, "") ?? "";
  const toolchains: Record<string, Proposal[]> = {
    node: SCRIPTS.filter((name) => isReal(scripts[name])).map((name) => [
      name,
      `${pick(RUNNERS) ?? "npm"} run ${name}`,
    ]),
    python: Object.entries(PYTHON_TOOLS)
      .filter(
        ([tool]) =>
          new RegExp(`\\b${tool}\\b`).test(pyproject) ||
          (tool === "pytest" && pyproject !== "" && names.includes("tests")),
      )
      .map(([, [name, run]]) => [name, `${pick(PYTHON_RUNNERS) ?? ""}${run}`]),
    rust: names.includes("Cargo.toml") ? [["test", "cargo test"]] : [],
    go: names.includes("go.mod")
      ? [
          ["lint", "go vet ./..."],
          ["test", "go test ./..."],
        ]
      : [],
  };

  const checks = new Map<string, string>();
  for (const [toolchain, proposals] of Object.entries(toolchains)) {
    for (const [name, run] of proposals) checks.set(checks.has(name) ? `${toolchain}-${name}` : name, run);
  }
  // A Makefile usually wraps those same commands, so it only fills gaps.
  const makefile = read("GNUmakefile") ?? read("makefile") ?? read("Makefile") ?? "";
  for (const name of MAKE_TARGETS.filter((target) => !checks.has(target))) {
    if (new RegExp(`^(?:[\\w.-]+ )*${name}(?: [\\w.-]+)* *::?(?!=)`, "m").test(makefile))
      checks.set(name, `make ${name}`);
  }
  return [...checks].map(([name, run]) => ({ name, run }));
}
