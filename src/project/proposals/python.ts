import { parse } from "smol-toml";
import * as z from "zod/mini";
import { ConvoyError, messageOf } from "../../core/text/errors.ts";
import { excerpt } from "../../core/text/wording.ts";
import type { Project, ProposedCheck, Toolchain } from "./project.ts";

export const PYTHON_FILES = ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"];
const TOOLS = { ruff: ["lint", "ruff check ."], mypy: ["typecheck", "mypy ."], pytest: ["test", "pytest"] } as const;
const FOR_CHECKS = /^(?:dev|develop(?:ment)?|tests?|testing|lint|typing)$/;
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
  const tools = Object.entries(TOOLS).filter(
    ([name]) => new RegExp(`\\b${name}\\b`).test(text) || (name === "pytest" && hasTests),
  );
  const runner = pick({ "uv.lock": "uv run ", "poetry.lock": "poetry run " }) ?? "";
  const checks = tools.map(
    ([, [name, run]]): ProposedCheck => [name, runner + (name === "typecheck" && tool.mypy.files ? "mypy" : run)],
  );
  checks.push(
    ...hooks(
      runner === "uv run " && !text.includes("pre-commit")
        ? "uv run --with pre-commit "
        : runner === "poetry run " && !text.includes("pre-commit")
          ? ""
          : runner,
    ),
  );

  const extras = Object.keys(project?.["optional-dependencies"] ?? {}).filter((name) => FOR_CHECKS.test(name));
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
