import * as z from "zod/mini";
import { ConvoyError, messageOf } from "../../core/text/errors.ts";
import type { Project, ProposedCheck, Toolchain } from "./project.ts";

const RUNNERS = { "pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun" };
/** Each runs a script in every package that has it. */
const IN_EACH: Record<string, (script: string) => string> = {
  npm: (script) => `npm run ${script} --workspaces --if-present`,
  pnpm: (script) => `pnpm --recursive run ${script}`,
  bun: (script) => `bun run --filter '*' ${script}`,
};

const table = z.catch(z.record(z.string(), z.unknown()), {});
const manifestSchema = z.object({
  ...{ scripts: table, dependencies: table, devDependencies: table },
  packageManager: z.catch(z.string(), ""),
  workspaces: z.optional(z.unknown()),
});

function manifestIn(text = "{}"): z.infer<typeof manifestSchema> {
  try {
    return manifestSchema.safeParse(JSON.parse(text)).data ?? manifestSchema.parse({});
  } catch (error) {
    throw new ConvoyError(
      "file_error",
      `package.json is not JSON: ${messageOf(error)}`,
      "Mend it, then repeat the command.",
    );
  }
}

export function nodeToolchain({ names, read, pick }: Project): Toolchain {
  const { scripts, dependencies, devDependencies, packageManager, workspaces } = manifestIn(read("package.json"));
  const isMonorepo = workspaces !== undefined || names.includes("pnpm-workspace.yaml");
  const locked = pick(RUNNERS);
  const runner =
    /^(?:pnpm|yarn|bun)(?=@)/.exec(packageManager)?.[0] ?? locked ?? pick({ "pnpm-workspace.yaml": "pnpm" }) ?? "npm";
  const isReal = (script: unknown): boolean => typeof script === "string" && !script.includes("no test specified");
  // The packages of a monorepo are often checked against each other's builds.
  const order = isMonorepo ? ["build", "lint", "typecheck", "test"] : ["lint", "typecheck", "build", "test"];
  const checks = order
    .filter((name) => isReal(scripts[name]))
    .map((name): ProposedCheck => [name, `${runner} run ${name}`]);
  const test = isMonorepo ? IN_EACH[runner]?.("test") : runner === "bun" ? "bun test" : undefined;
  if (test && !isReal(scripts.test)) checks.push(["test", test]);
  const install =
    runner === "npm" && names.includes("package-lock.json")
      ? "npm ci"
      : `${runner} install${locked === runner ? " --frozen-lockfile" : ""}`;
  const needsPackages = isMonorepo || Object.keys({ ...dependencies, ...devDependencies }).length > 0;
  return { setup: needsPackages ? install : undefined, checks };
}
