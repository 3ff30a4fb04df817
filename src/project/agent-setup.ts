// What `init --agent` puts into a project for each agent.

/** An entry that a JSON file should have: under `path` itself, or with `inList` in the list there. */
export interface JsonEntry {
  path: string[];
  value: unknown;
  inList?: boolean;
}

export interface AgentSetup {
  skills: string;
  /** Entries by file. Where several names are given, the first that exists is used, or else the last. */
  json: [files: string[], entries: JsonEntry[]][];
  toml?: { file: string; path: string[]; table: string };
  /** What the user must still do. */
  note?: string;
}

/** A hook or tool call that finishes a step gets as long as a check's default timeout. */
const [QUICK_SECONDS, CHECKS_SECONDS] = [60, 1800];
const SERVER = { command: "convoy", args: ["mcp"] };
const MCP_SERVERS: JsonEntry = { path: ["mcpServers", "convoy"], value: SERVER };

/** Someone who shares the repository may not have convoy. */
const hookCommand = (agent: string): string =>
  `if command -v convoy >/dev/null; then convoy hook${agent === "claude" ? "" : ` --agent ${agent}`}; fi`;

function hook(event: string, value: object): JsonEntry {
  return { path: ["hooks", event], value, inList: true };
}

function claudeStyleHooks(agent: string, subagentTools: string): JsonEntry[] {
  const entry = (event: string, timeout: number, matcher?: string): JsonEntry =>
    hook(event, { matcher, hooks: [{ type: "command", command: hookCommand(agent), timeout }] });
  return [
    ...["SessionStart", "Stop", "SubagentStart"].map((event) => entry(event, QUICK_SECONDS)),
    entry("SubagentStop", CHECKS_SECONDS),
    entry("PostToolUse", QUICK_SECONDS, subagentTools),
  ];
}

const VERSION: JsonEntry = { path: ["version"], value: 1 };

export const AGENT_SETUPS = new Map<string, AgentSetup>(
  Object.entries({
    claude: {
      skills: ".claude/skills",
      json: [
        [[".mcp.json"], [MCP_SERVERS]],
        [[".claude/settings.json"], claudeStyleHooks("claude", "Agent|Task")],
      ],
    },
    codex: {
      skills: ".agents/skills",
      json: [[[".codex/hooks.json"], claudeStyleHooks("codex", "wait_agent")]],
      toml: {
        file: ".codex/config.toml",
        path: ["mcp_servers", "convoy"],
        table: `[mcp_servers.convoy]
command = "convoy"
args = ["mcp"]
tool_timeout_sec = ${CHECKS_SECONDS}
env_vars = ["CONVOY_WORKER", "CONVOY_ACTOR", "CONVOY_STORE", "BEADS_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"]
`,
      },
      note: "Codex reads these once you have trusted the project, and runs the hooks once you have reviewed them with /hooks.",
    },
    opencode: {
      skills: ".opencode/skills",
      json: [
        [
          ["opencode.jsonc", "opencode.json"],
          [{ path: ["mcp", "convoy"], value: { type: "local", command: ["convoy", "mcp"] } }],
        ],
      ],
    },
    gemini: {
      skills: ".gemini/skills",
      json: [
        [
          [".gemini/settings.json"],
          [
            MCP_SERVERS,
            ...["SessionStart", "AfterAgent"].map((event) =>
              hook(event, { hooks: [{ name: "convoy", type: "command", command: hookCommand("gemini") }] }),
            ),
          ],
        ],
      ],
    },
    copilot: {
      skills: ".github/skills",
      json: [
        [[".mcp.json"], [MCP_SERVERS]],
        [
          [".github/hooks/convoy.json"],
          [
            VERSION,
            ...["SessionStart", "Stop"].map((event) => hook(event, { type: "command", bash: hookCommand("copilot") })),
          ],
        ],
      ],
    },
    cursor: {
      skills: ".cursor/skills",
      json: [
        [
          [".cursor/mcp.json"],
          // biome-ignore lint/suspicious/noTemplateCurlyInString: Cursor fills it in
          [{ path: MCP_SERVERS.path, value: { ...SERVER, args: ["-C", "${workspaceFolder}", "mcp"] } }],
        ],
        [
          [".cursor/hooks.json"],
          [VERSION, ...["sessionStart", "stop"].map((event) => hook(event, { command: hookCommand("cursor") }))],
        ],
      ],
    },
  } satisfies Record<string, AgentSetup>),
);
