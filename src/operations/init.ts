import { lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ConvoyError } from "../core/errors.ts";
import { didYouMean } from "../core/wording.ts";
import { ifPresent, readIfPresent } from "../system/files.ts";
import { packageFolder } from "../system/workspace.ts";
import { projectConfigPath } from "../work/config.ts";
import type { Surroundings } from "./context.ts";

/** Where each agent looks for a project's skills. */
const SKILL_FOLDERS = new Map([
  ["claude", ".claude/skills"],
  ["codex", ".agents/skills"],
  ["opencode", ".opencode/skills"],
  ["gemini", ".gemini/skills"],
  ["copilot", ".github/skills"],
  ["cursor", ".cursor/skills"],
]);

const CONFIG = `# convoy's settings for this project. A formula's or a step's own settings win over these.
# Each line shows the default.

# Where convoys are kept: "beads" if the project has .beads, and otherwise "local" (.convoy/state).
# store = "local"

# The agent that convoy run starts. The default is the first that is installed.
# agent = "claude"

# How many workers at once, how often an agent may fail at a step, and the pause after its first failure.
# jobs = 4
# attempts = 4
# retry_delay = "30s"

# How long an agent or a command may take over a step. 0 is no limit.
# timeout = "30m"

# "worktree" gives each step a checkout of its own, and lands the work on one branch.
# isolation = "none"

# How many times one gate may send work back before a rejection fails it.
# max_rework = 3
`;

export interface Initialized {
  /** `kept` is a file of the user's that differs from what would have been written. */
  files: { path: string; action: "created" | "unchanged" | "kept" }[];
}

export function init({ workspace }: Surroundings, agents: string[]): Initialized {
  const skills = [...new Set(agents)].map((agent) => {
    const folder = SKILL_FOLDERS.get(agent);
    if (folder) return join(workspace.checkout, folder, "convoy", "SKILL.md");
    const known = [...SKILL_FOLDERS.keys()];
    throw new ConvoyError(
      "usage",
      `"${agent}" is not an agent that convoy knows.${didYouMean(agent, known)}`,
      `convoy init --agent ${known.join("|")}`,
    );
  });
  const skill = readFileSync(join(packageFolder(), "skills", "convoy", "SKILL.md"), "utf8");
  return {
    files: [writeIfAbsent(projectConfigPath(workspace), CONFIG), ...skills.map((path) => writeIfAbsent(path, skill))],
  };
}

function writeIfAbsent(path: string, content: string): Initialized["files"][number] {
  if (ifPresent(() => lstatSync(path))) return { path, action: readIfPresent(path) === content ? "unchanged" : "kept" };
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { flag: "wx" });
  return { path, action: "created" };
}
