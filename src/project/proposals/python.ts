import { parse } from "smol-toml";
import * as z from "zod/mini";
import { ConvoyError, messageOf } from "../../core/text/errors.ts";
import { excerpt, shellWord } from "../../core/text/wording.ts";
import type { Project, ProposedCheck, Toolchain } from "./project.ts";

export const PYTHON_FILES = ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"];
const TOOLS = { ruff: ["lint", "ruff check ."], mypy: ["typecheck", "mypy ."], pytest: ["test", "pytest"] } as const;
const FOR_CHECKS = /^(?:dev(?:el|elop|elopment)?|tests?|testing|lint|typing)$/;
const REQUIREMENTS = /^(?:(?:dev|tests?)[-_]requirements|requirements(?:[-_](?:dev|tests?))?)\.txt$/;

const table = z.catch(z.record(z.string(), z.unknown()), {});
const pyprojectSchema = z.object({
  project: z.optional(z.object({ "optional-dependencies": table })),
  "dependency-groups": table,
  "build-system": z.optional(z.unknown()),
  tool: z.catch(z.object({ mypy: table }), { mypy: {} }),
});

function pyprojectIn(text = ""): z.infer<typeof pyprojectSchema> {
  try {
    return pyprojectSchema.parse(parse(text));
  } catch (error) {
    throw new ConvoyError(
      "file_error",
      `pyproject.toml cannot be read: ${excerpt(messageOf(error), 200)}`,
      "Mend it, then repeat the command.",
    );
  }
}

export function pythonToolchain({ names, read, pick }: Project): Toolchain {
  const hasHooks = names.includes(".pre-commit-config.yaml");
  const hooks = (runner: string): ProposedCheck[] =>
    hasHooks ? [["pre-commit", `${runner}pre-commit run --all-files`]] : [];
  if (!PYTHON_FILES.some((name) => names.includes(name))) return { checks: hooks("") };

  const { project, "dependency-groups": groups, "build-system": builds, tool } = pyprojectIn(read("pyproject.toml"));
  const requirements = names.filter((name) => REQUIREMENTS.test(name));
  const text = [...PYTHON_FILES, ...requirements].map((name) => read(name)?.replace(/#.*/g, "") ?? "").join("\n");
  const hasTests = ["tests", "test", "pytest.ini", "conftest.py"].some((name) => names.includes(name));
  const isDeclared = (name: string): boolean => new RegExp(`(?:^\\s*|["'])${name}(?![\\w.-])`, "m").test(text);
  // A linter that the project only configures is one that pre-commit runs, in a version of its own.
  const isUsed = (name: string): boolean =>
    isDeclared(name) ||
    (name === "pytest" ? hasTests || text.includes("tool.pytest") : !hasHooks && text.includes(`tool.${name}`));
  const tools = Object.entries(TOOLS).filter(([name]) => isUsed(name));
  const runner = pick({ "uv.lock": "uv run ", "poetry.lock": "poetry run " }) ?? "";
  const lock = read("uv.lock");
  // pytest would also collect a submodule's own tests.
  const ofOthers = [...(read(".gitmodules") ?? "").matchAll(/^\s*path\s*=\s*(.*\S)/gm)]
    .map(([, path = ""]) => ` --ignore=${shellWord(path)}`)
    .join("");
  const starting = (name: string): string =>
    lock && !lock.includes(`name = "${name}"`) ? `uv run --with ${name} ` : runner;
  const checks = tools.map(
    ([name, [check, run]]): ProposedCheck => [
      check,
      starting(name) + (name === "mypy" && tool.mypy.files ? name : run) + (name === "pytest" ? ofOthers : ""),
    ],
  );
  checks.push(...hooks(starting("pre-commit")));

  const declared = [...Object.keys(project?.["optional-dependencies"] ?? {}), ...extrasOfSetuptools(read)];
  const extras = [...new Set(declared)].filter((name) => FOR_CHECKS.test(name));
  const flags = (flag: string, values: string[]): string[] => values.map((value) => `${flag} ${value}`);
  const groupFlags = flags(
    "--group",
    Object.keys(groups).filter((name) => FOR_CHECKS.test(name)),
  );
  if (runner === "poetry run ") return { setup: "poetry install", checks };
  if (runner) return { setup: ["uv sync --frozen", ...flags("--extra", extras), ...groupFlags].join(" "), checks };

  const isPackage = (project ?? builds) !== undefined || names.includes("setup.py");
  const wanted = [
    ...flags("-r", requirements),
    ...(isPackage ? [extras.length > 0 ? `-e '.[${extras.join(",")}]'` : "-e ."] : []),
    ...groupFlags,
    ...tools.map(([name]) => name),
    ...(hasHooks ? ["pre-commit"] : []),
  ];
  // The virtualenv ignores itself, and --group needs a recent pip.
  const venv = `python3 -m venv ${groupFlags.length > 0 ? "--upgrade-deps " : ""}.venv && echo '*' > .venv/.gitignore`;
  return {
    setup: wanted.length > 0 ? `${venv} && .venv/bin/pip install --quiet ${wanted.join(" ")}` : undefined,
    checks,
  };
}

function extrasOfSetuptools(read: Project["read"]): string[] {
  const inScript = read("setup.py")
    ?.split("extras_require")[1]
    ?.match(/\w+(?=["']\s*:)/g);
  const inConfig = read("setup.cfg")
    ?.split("[options.extras_require]")[1]
    ?.split("\n[")[0]
    ?.match(/^\w+(?=\s*=)/gm);
  return [...(inScript ?? []), ...(inConfig ?? [])];
}
