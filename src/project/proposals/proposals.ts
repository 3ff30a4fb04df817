import type { Check } from "../../core/settings/settings.ts";
import { nodeToolchain } from "./node.ts";
import { type Project, type ProposedCheck, projectIn, type Toolchain } from "./project.ts";
import { pythonToolchain } from "./python.ts";

const MAKE_TARGETS = ["lint", "check", "test"];

/** cargo and go fetch what they need unasked, so they have no setup. */
function toolchainsOf(project: Project): Record<string, Toolchain> {
  const having = (file: string, ...checks: ProposedCheck[]): Toolchain => ({
    checks: project.names.includes(file) ? checks : [],
  });
  return {
    node: nodeToolchain(project),
    python: pythonToolchain(project),
    rust: having("Cargo.toml", ["test", "cargo test"]),
    go: having("go.mod", ["lint", "go vet ./..."], ["test", "go test ./..."]),
  };
}

/** What installs a project's dependencies in a fresh checkout. */
export function proposeSetup(folder: string): string | undefined {
  const commands = Object.values(toolchainsOf(projectIn(folder))).flatMap(({ setup }) => setup ?? []);
  return commands.join(" && ") || undefined;
}

/** Proposes checks from a project's files. If two toolchains want one name, the second adds its own as a prefix. */
export function proposeChecks(folder: string): Check[] {
  const project = projectIn(folder);
  const { read } = project;
  const checks = new Map<string, string>();
  for (const [toolchain, { checks: proposals }] of Object.entries(toolchainsOf(project))) {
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
