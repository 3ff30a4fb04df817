import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { didYouMean } from "../../core/text/wording.ts";
import { AGENT_SETUPS, type AgentSetup } from "../../project/agent-setup.ts";
import { projectConfigPath } from "../../project/config/config.ts";
import { whileEditing } from "../../project/config/edit-config.ts";
import { type FileEdit, mergeJson, mergeToml } from "../../project/merge-agent-setup.ts";
import { errnoOf, readIfPresent } from "../../system/files.ts";
import { packageFolder } from "../../system/workspace.ts";
import type { Surroundings } from "../../transactions/context.ts";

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

# With worktrees, "auto", "fast" or "panel" has other agents review each step before it is merged.
# review = "none"

# How many times one gate may send work back before a rejection fails it.
# max_rework = 3
`;

export interface Initialized {
  /** `kept` is a file of the user's that differs from what would have been written, or could not be added to. */
  files: FileEdit[];
  /** What the user must still do. */
  notes: string[];
}

export async function init({ workspace }: Surroundings, agents: string[], skillOnly: boolean): Promise<Initialized> {
  const setups = [...new Set(agents)].map(setupOf);
  const inProject = (file: string): string => join(workspace.checkout, file);
  const skill = readFileSync(join(packageFolder(), "skills", "convoy", "SKILL.md"), "utf8");
  const config = projectConfigPath(workspace);
  const files = [
    await whileEditing(config, () => writeIfAbsent(config, CONFIG)),
    ...setups.map(({ skills }) => writeIfAbsent(inProject(`${skills}/convoy/SKILL.md`), skill)),
  ];
  if (skillOnly) return { files, notes: [] };
  for (const { json, toml } of setups) {
    for (const [names, entries] of json) {
      const path = names.map(inProject).find((each, place) => existsSync(each) || place === names.length - 1) ?? "";
      if (!files.some((file) => file.path === path)) files.push(await mergeJson(path, entries));
    }
    if (toml) files.push(await mergeToml(inProject(toml.file), toml));
  }
  return { files, notes: setups.flatMap(({ note }) => note ?? []) };
}

function setupOf(agent: string): AgentSetup {
  const setup = AGENT_SETUPS.get(agent);
  if (setup) return setup;
  const known = [...AGENT_SETUPS.keys()];
  throw usageError(
    `"${agent}" is not an agent that convoy knows.${didYouMean(agent, known)}`,
    command("init", "--agent", known.join("|")),
  );
}

function writeIfAbsent(path: string, content: string): FileEdit {
  mkdirSync(dirname(path), { recursive: true });
  try {
    writeFileSync(path, content, { flag: "wx" });
    return { path, action: "created" };
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
    return { path, action: readIfPresent(path) === content ? "unchanged" : "kept" };
  }
}
