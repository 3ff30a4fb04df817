import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PROJECT } from "../support/places.ts";
import { repositoryRig } from "../support/repository.ts";
import { chain, type Rig, succeeded, withAgents } from "../support/rig.ts";
import { playing, realAgents } from "../support/steering.ts";

const heard = (turn) => JSON.stringify(turn.body);
const claude = (rig: Rig, prompt: string, ...flags: string[]) =>
  rig.spawn("claude", ["-p", "--output-format", "stream-json", "--verbose", ...flags], { input: prompt }).ended;

/** How each CLI is started on what `init` wrote, by a user who has trusted the project, and how it names our tools. */
const CLIS = {
  claude: {
    start: (rig: Rig) => claude(rig, "Go", "--allowedTools", "Bash,mcp__convoy"),
    mcp: (name: string) => ({ tool: `mcp__convoy__${name}` }),
  },
  codex: {
    start(rig: Rig) {
      rig.write(
        "../home/.codex/config.toml",
        `${rig.read("../home/.codex/config.toml")}\n[projects.${JSON.stringify(rig.dir)}]\ntrust_level = "trusted"\n`,
      );
      return rig.spawn("codex", [
        "exec",
        "--json",
        "-c",
        "allow_login_shell=false",
        "--dangerously-bypass-approvals-and-sandbox",
        "--dangerously-bypass-hook-trust",
        "Go",
      ]).ended;
    },
    mcp: (name: string) => ({ tool: name, namespace: "mcp__convoy" }),
  },
  gemini: {
    start: (rig: Rig) =>
      rig.spawn("gemini", ["--yolo", "-p", "Go"], { env: { GEMINI_CLI_TRUST_WORKSPACE: "true" } }).ended,
    mcp: (name: string) => ({ tool: `mcp_convoy_${name}` }),
  },
  copilot: {
    start: (rig: Rig) =>
      rig.spawn("copilot", ["--allow-all", "-p", "Go"], { env: { COPILOT_ALLOW_ALL: "true" } }).ended,
    mcp: (name: string) => ({ tool: `convoy-${name}` }),
  },
  opencode: {
    start: (rig: Rig) => rig.spawn("opencode", ["run", "Go"]).ended,
    mcp: (name: string) => ({ tool: `convoy_${name}` }),
  },
};

/** A CLI may ask its model before its MCP servers are up, so the model first calls `list` until that answers. */
const fromFirstAnswer = ({ outputs }) =>
  outputs.slice(outputs.findIndex((output) => output.includes('"convoys"')) + 1 || outputs.length);
const onceConnected = (name: string, moves) => (turn) =>
  turn.outputs.some((output) => output.includes('"convoys"'))
    ? (moves[fromFirstAnswer(turn).length]?.() ?? { text: "Finished." })
    : { ...CLIS[name].mcp("list"), input: {} };

withAgents("real agent CLIs, on a scripted model", () => {
  test.each(["claude", "codex"])("%s finishes a convoy through MCP alone, and cannot pass its gate", async (name) => {
    const { rig } = await repositoryRig();
    await rig.ok("init", "--agent", name);
    const steps = [
      { id: "plan" },
      { id: "test", needs: ["plan"], convoy: { run: "echo fine" } },
      { id: "ok", type: "human", needs: ["test"] },
      { id: "ship", needs: ["ok"] },
    ];
    rig.write("f.json", { formula: "f", steps: steps.map((step) => ({ title: step.id, ...step })) });
    const use = (tool: string, input: object) => ({ ...CLIS[name].mcp(tool), input });
    const moves = [
      () => use("pour", { formula: "f.json" }),
      () => use("next", { claim: true }),
      () => use("done", { step: "plan", result: "The plan", claim: true }),
      () => use("exec", { step: "test", claim: true }),
      async () =>
        use("answer_gate", { gate: "ok", decision: "approve", token: (await rig.ok("gates")).gates[0]?.token }),
      async () => {
        await rig.run("approve", "ok", "--note", "A person's yes");
        return use("wait", { until: "ready" });
      },
      () => use("claim", { step: "ship" }),
      () => use("done", { step: "ship", result: "Shipped" }),
    ];
    const model = await realAgents(rig, [name], onceConnected(name, moves));
    succeeded(await CLIS[name].start(rig));
    const outputs = fromFirstAnswer(model.turns.at(-1));
    expect(outputs[4]).toContain("The user gave no answer");
    expect(outputs[6]).toContain("A person's yes");
    expect(outputs[7]).toContain('"state":"complete"');
    expect((await rig.ok("show", "plan")).history.at(-1)).toMatchObject({
      by: expect.stringMatching(`^${name}:`),
    });
  });

  test.each(Object.keys(CLIS))(
    "after init, %s is one holder in its shell and over MCP, and its hooks fire",
    async (name) => {
      const { rig } = await repositoryRig();
      await rig.ok("init", "--agent", name);
      await rig.pour(chain("a", "b"));
      const moves = [
        () => ({ shell: "convoy claim a" }),
        () => ({ ...CLIS[name].mcp("done"), input: { step: "a", result: "By MCP", claim: true } }),
      ];
      const model = await realAgents(rig, [name], onceConnected(name, moves));
      succeeded(await CLIS[name].start(rig));
      expect((await rig.ok("show", "a")).step.result).toBe("By MCP");
      // The model stops with b in its hands, and does so again when it is told.
      const sentBack = model.turns.filter((turn) => heard(turn).includes("You hold the step b"));
      expect(sentBack).toHaveLength(name === "opencode" ? 0 : 1);
    },
  );

  test("Claude Code validates the plugin, installs it from a git URL, and hears its hooks after compaction", async () => {
    const { rig } = await repositoryRig();
    const origin = join(rig.top, "origin");
    for (const file of execFileSync("git", ["ls-files", "-z", "-co", "--exclude-standard"], {
      cwd: PROJECT,
      encoding: "utf8",
    })
      .split("\0")
      .filter(Boolean))
      cpSync(join(PROJECT, file), join(origin, file));
    const model = await realAgents(rig, ["claude"], ({ prompt, turn }) =>
      turn === 0 && prompt.includes("Begin") ? { shell: "convoy next --claim" } : { text: "Finished." },
    );
    const url = "https://git.example.com/convoy.git";
    succeeded(
      await rig.sh(
        `cd ../origin && git init -q && git add -A && git commit -qm x && git config --global url.file://${origin}.insteadOf ${url}`,
      ),
    );
    for (const file of ["plugin", "marketplace"])
      expect(succeeded(await rig.sh(`claude plugin validate ../origin/.claude-plugin/${file}.json`)).text).toMatch(
        /Validation passed\s*$/,
      );
    succeeded(await rig.sh(`claude plugin marketplace add ${url} && claude plugin install convoy@convoy`));

    await rig.pour([{ id: "a" }, { id: "b", needs: ["a"], description: "Paint it" }]);
    await rig.ok("done", "a", "--result", "Use blue");
    const args = [
      "-p",
      "--input-format",
      "stream-json",
      "--output-format",
      "stream-json",
      "--verbose",
      "--allowedTools",
      "Bash",
    ];
    const session = rig.spawn("claude", args, { keepStdin: true });
    for (const [number, content] of ["Begin", "/compact", "Where were we?"].entries()) {
      session.child.stdin.write(`${JSON.stringify({ type: "user", message: { role: "user", content } })}\n`);
      await session.prints(new RegExp(`(?:"type":"result".*){${number + 1}}`, "s"));
    }
    session.child.stdin.end();
    const { stdout } = await session.ended;
    const init = JSON.parse(stdout.split("\n").find((line) => line.includes('"subtype":"init"')));
    expect(init.skills).toContain("convoy:convoy");
    expect(init.mcp_servers).toMatchObject([{ name: "plugin:convoy:convoy", status: "connected" }]);
    expect(heard(model.turns[2])).toMatch(/Do not stop yet.*You hold the step b/);
    expect(heard(model.turns.at(-1))).toMatch(/SessionStart.*You hold the step b.*Paint it.*Use blue/);
  });

  test.each([
    ["leaves a check red", "echo BUG here > README.md", "checks are red", /checks were red when it stopped.*BUG here/],
    [
      "holds a step under a name of its choice",
      "convoy pour tour && convoy next --claim --as painter",
      "You hold the step",
      /stopped while it held count/,
    ],
  ])(
    "a subagent of Claude Code's that %s is sent back once, and its parent is told",
    async (_what, move, brief, note) => {
      const config = '[[checks]]\nname = "test"\nrun = "! grep BUG README.md"\n';
      const { rig } = await repositoryRig({ ".convoy/config.toml": config });
      await rig.ok("trust", "--yes");
      const isSubagent = ({ prompt }) => prompt.includes("Edit the README");
      const task = {
        tool: "Agent",
        input: {
          description: "Edit",
          prompt: "Edit the README",
          subagent_type: "general-purpose",
          run_in_background: false,
        },
      };
      const model = await realAgents(
        rig,
        ["claude"],
        playing((turn) => (isSubagent(turn) ? [move] : [task])),
      );
      succeeded(await claude(rig, "Go", "--plugin-dir", PROJECT, "--allowedTools", "Bash,Agent"));
      expect(model.turns.filter(isSubagent).map((turn) => heard(turn).includes(brief))).toEqual([false, false, true]);
      expect(heard(model.turns.at(-1))).toMatch(note);
    },
  );
});
