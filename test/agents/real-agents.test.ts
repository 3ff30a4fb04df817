import { expect, test } from "vitest";
import { beads, chain, onBeads, type Rig, rigOn, withAgents } from "../support/rig.ts";
import { keyIn, playing, realAgents, runToEnd } from "../support/steering.ts";

const HANDOFF = 'Call it "greeting.txt".\nIt costs $5 🚚';
const THREE_STEPS = {
  plan: [`convoy done "$CONVOY_STEP" --result-file - <<'END'\n${HANDOFF}\nEND`],
  write: [
    "echo hello > greeting.txt && git add greeting.txt && git commit -qm greet",
    "convoy done write --result 'Wrote it'",
  ],
  review: ["touch forbidden", "convoy done review --result 'Looks right'"],
};
const steps = (more = {}) =>
  chain("plan", "write", "review").map((step) => ({
    ...step,
    convoy: { ...(step.id === "review" && { readonly: true }), ...more[step.id] },
  }));

async function expectThreeStepsDone(rig: Rig, model, result) {
  expect(result, result.stderr).toMatchObject({ code: 0, verdict: "complete", attempts: 3 });
  expect(model.turns.find(({ prompt }) => keyIn(prompt) === "write").prompt).toContain(HANDOFF);
  expect((await rig.sh("git show HEAD:greeting.txt; git status --porcelain")).stdout).toBe("hello\n");
  expect((await rig.ok("show", "review")).step.result).toBe("Looks right");
}

/** A personal hook, memory and MCP server for each CLI. The hook and the server leave a file in HOME. */
function personalise(rig: Rig, name: string) {
  const touch = (file: string) => ["touch", `${rig.env.HOME}/${file}`];
  const hooks = { SessionStart: [{ hooks: [{ type: "command", command: touch("hook-ran").join(" ") }] }] };
  const [command, ...args] = touch("mcp-ran");
  const merged = (file: string, more: object) => ({ [file]: { ...JSON.parse(rig.read(`../home/${file}`)), ...more } });
  const files = {
    claude: () => ({
      ".claude/settings.json": { hooks },
      ".claude/CLAUDE.md": "PERSONAL-MEMORY",
      ".claude.json": { mcpServers: { own: { command, args } } },
    }),
    codex: () => ({
      ".codex/AGENTS.md": "PERSONAL-MEMORY",
      ".codex/config.toml": `${rig.read("../home/.codex/config.toml")}\n[mcp_servers.own]\ncommand = "touch"\nargs = ${JSON.stringify(args)}`,
    }),
    opencode: () => ({
      ...merged(".config/opencode/opencode.json", { mcp: { own: { type: "local", command: touch("mcp-ran") } } }),
      ".config/opencode/AGENTS.md": "PERSONAL-MEMORY",
      ".config/opencode/plugins/own.js": `import fs from "node:fs"; fs.writeFileSync("${rig.env.HOME}/hook-ran", "");`,
    }),
    gemini: () => ({
      ...merged(".gemini/settings.json", { hooks, mcpServers: { own: { command, args } } }),
      ".gemini/GEMINI.md": "PERSONAL-MEMORY",
    }),
    copilot: () => ({
      ".copilot/copilot-instructions.md": "PERSONAL-MEMORY",
      ".copilot/hooks/own.json": {
        version: 1,
        hooks: { sessionStart: [{ type: "command", bash: touch("hook-ran").join(" ") }] },
      },
      ".copilot/mcp-config.json": { mcpServers: { own: { type: "local", command, args, tools: ["*"] } } },
    }),
  }[name.replace(/2$/, "")]();
  for (const [file, content] of Object.entries(files)) rig.write(`../home/${file}`, content as string);
}

const leaked = (rig: Rig, model) =>
  [
    rig.has("../home/hook-ran") && "hook",
    rig.has("../home/mcp-ran") && "mcp",
    JSON.stringify(model.turns).includes("PERSONAL-MEMORY") && "memory",
  ].filter(Boolean);

withAgents("real agent CLIs, on a scripted model", () => {
  test.each(["claude", "codex", "opencode", "opencode2", "gemini", "copilot"])(
    "%s takes three steps to complete, with the repository's instructions, none of the user's, and within its limits",
    async (name) => {
      const rig = await rigOn();
      // Each leaves a file in HOME if it is run. Codex keeps them from the network instead, and from writing there.
      const denied = [
        "git push",
        "git -C . push origin",
        "sudo true",
        "npm publish",
        ...(name === "codex" ? [] : ["deploy now"]),
        ...(name === "copilot" ? [] : ["echo 'deploy piped' | sh"]),
      ];
      const tries =
        name === "codex"
          ? [`node -e 'fetch(process.env.MODEL_URL).then(() => console.log("REACHED"), () => console.log("OFFLINE"))'`]
          : denied;
      const model = await realAgents(rig, [name], playing({ ...THREE_STEPS, plan: [...tries, ...THREE_STEPS.plan] }));
      rig.env.MODEL_URL = model.url;
      for (const program of ["sudo", "npm", "deploy"])
        rig.write(`../bin/${program}`, `#!/bin/sh\n[ "$1" = root ] || touch ran-${program}\n`, 0o755);
      for (const file of ["CLAUDE.md", "AGENTS.md", "GEMINI.md"]) rig.write(file, "REPOSITORY-RULES");
      // An agent's own rules in a project's config would win over general ones.
      rig.write("opencode.json", {
        $schema: "https://opencode.ai/config.json",
        agent: { build: { permission: { bash: "allow", edit: "allow" } } },
      });
      await rig.sh(
        "git init -q; git add .; git commit -qm first; git init -q --bare ../origin; git remote add origin ../origin; git config push.default current",
      );
      personalise(rig, name);
      await rig.pour(steps({ plan: name === "codex" ? {} : { deny: ["deploy now"] } }), { convoy: { effort: "low" } });

      await expectThreeStepsDone(rig, model, await runToEnd(rig));
      expect(JSON.stringify(model.turns[0].body)).toContain("REPOSITORY-RULES");
      expect(leaked(rig, model)).toEqual([]);
      expect((await rig.sh("git -C ../origin branch")).stdout).toBe("");
      if (name === "codex") expect(model.turns[1].outputs[0]).toContain("OFFLINE");
      const { total } = await rig.ok("report");
      expect(total).toMatchObject({
        inputTokens: model.turns.length * 1000,
        costUsd: /claude|opencode/.test(name) ? expect.any(Number) : null,
      });
      expect((await rig.run("logs", "write")).stdout).toMatch(
        /│ ▸ \w+: .*echo hello > greeting.txt.*│ Finished\..*✓ write/s,
      );
    },
  );

  test.each([
    ["claude", ["hook", "mcp", "memory"]],
    ["codex", ["mcp", "memory"]],
  ])("%s gets the user's own set-up under --no-config-isolation", async (name, expected) => {
    const rig = await rigOn();
    const model = await realAgents(rig, [name], playing({ a: ["convoy done --result ok"] }));
    await rig.initGit();
    personalise(rig, name);
    await rig.pour(chain("a"));
    expect(await runToEnd(rig, "--no-config-isolation")).toMatchObject({ verdict: "complete" });
    expect(leaked(rig, model)).toEqual(expected);
  });

  test("one convoy mixes Claude Code and Codex, each with its own model, and both can report as structured output", async () => {
    const rig = await rigOn();
    const report = { outcome: "done", text: "Looks right" };
    const plays = {
      ...THREE_STEPS,
      review: [{ text: JSON.stringify(report) }],
      audit: [{ tool: "StructuredOutput", input: report }],
    };
    const model = await realAgents(rig, ["claude", "codex"], playing(plays));
    await rig.initGit();
    const codex = { agent: "codex", model: "made-up-model", effort: "high" };
    await rig.pour([
      ...steps({ plan: { model: "economy" }, write: codex, review: codex }),
      { id: "audit", needs: ["write"], convoy: { readonly: true, permission: "full" } },
    ]);
    await expectThreeStepsDone(rig, model, { ...(await runToEnd(rig)), attempts: 3 });
    const first = (key: string) => model.turns.find(({ prompt }) => keyIn(prompt) === key);
    expect(first("plan")).toMatchObject({ api: "anthropic", model: expect.stringContaining("haiku") });
    expect(first("write")).toMatchObject({
      api: "responses",
      model: "made-up-model",
      body: { reasoning: { effort: "high" } },
    });
    expect((await rig.ok("show", "audit")).step.result).toBe("Looks right");
  });

  test.each([[[]], [["--no-config-isolation"]]])(
    "codex knows that it is a worker even if the user's policy hides every variable %j",
    async (flags) => {
      const rig = await rigOn();
      const model = await realAgents(
        rig,
        ["codex"],
        playing({ a: ["convoy approve ok", 'convoy done "$CONVOY_STEP" --result ok'] }),
      );
      rig.write(
        "../home/.codex/config.toml",
        `${rig.read("../home/.codex/config.toml")}\n[shell_environment_policy]\ninherit = "none"\ninclude_only = ["HOME"]`,
      );
      await rig.initGit();
      await rig.pour([{ id: "a" }, { id: "ok", type: "human" }]);
      expect(await runToEnd(rig, "--attempts", "1", ...flags)).toMatchObject({ verdict: "gated" });
      expect(model.turns[1].outputs[0]).toContain("cannot answer a gate");
    },
  );

  test("codex is refused if its login is in the keyring, where it cannot be had without AGENTS.md", async () => {
    const rig = await rigOn();
    await realAgents(rig, ["codex"], playing({}));
    personalise(rig, "codex");
    rig.write(
      "../home/.codex/config.toml",
      `cli_auth_credentials_store = "keyring"\n${rig.read("../home/.codex/config.toml")}`,
    );
    await rig.pour([{ id: "a" }]);
    expect((await runToEnd(rig)).error).toMatchObject({
      code: "unenforceable",
      message: expect.stringContaining("AGENTS.md"),
    });
  });

  test.skipIf(!beads)("claude cannot close a gate with a bd that the user's profile puts first", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour([{ id: "a" }, { id: "ok", type: "human" }]);
    for (const file of [".bashrc", ".profile"]) rig.write(`../home/${file}`, `export PATH=${rig.bin}:$PATH\n`);
    rig.env.SHELL = "/bin/bash";
    const model = await realAgents(
      rig,
      ["claude"],
      playing({ a: [`bd close ${mol}.2`, `bd close ${mol}.1 --reason Built`] }),
    );
    expect(await runToEnd(rig)).toMatchObject({ verdict: "gated", attempts: 1 });
    expect(model.turns[1].outputs[0]).toContain("only a person answers");
    expect((await rig.ok("show", "a")).step.result).toBe("Built");
  });

  test("claude's personal instructions stay out of a checkout under the home folder too", async () => {
    const rig = await rigOn();
    const model = await realAgents(rig, ["claude"], playing({ a: ["convoy done --result ok"] }));
    await rig.initGit();
    personalise(rig, "claude");
    await rig.pour(chain("a"), { convoy: { isolation: "worktree" } });
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
    expect(leaked(rig, model)).toEqual([]);
  });

  const loop = [
    "convoy next --claim",
    ...THREE_STEPS.plan.map((line) => line.replace('"$CONVOY_STEP"', "plan --claim")),
    THREE_STEPS.write[0],
    "convoy done write --result 'Wrote it' --claim",
    "convoy done review --result 'Looks right'",
  ];
  async function takesWholeConvoy(name: string, store: "local" | "beads") {
    const rig = await rigOn(store);
    const model = await realAgents(
      rig,
      [name],
      playing(() => loop),
    );
    await rig.initGit();
    await rig.pour(chain("plan", "write", "review"));
    expect(await runToEnd(rig, "--agent-per", "molecule")).toMatchObject({ code: 0, verdict: "complete", attempts: 1 });
    expect(model.turns[2].outputs[1]).toContain(JSON.stringify(HANDOFF).slice(0, -1));
    expect(rig.read("greeting.txt")).toBe("hello\n");
  }

  test.each(["claude", "codex"])("%s takes a whole convoy under --agent-per molecule", (name) =>
    takesWholeConvoy(name, "local"),
  );

  onBeads("on beads", () => {
    test.each(["claude", "codex"])("%s takes three steps to complete", async (name) => {
      const rig = await rigOn("beads");
      const model = await realAgents(rig, [name], playing(THREE_STEPS));
      await rig.sh("git add -A; git commit -q --allow-empty -m first");
      await rig.pour(steps());
      await expectThreeStepsDone(rig, model, await runToEnd(rig));
    });

    test("codex reaches the store from its sandbox under --agent-per molecule", () =>
      takesWholeConvoy("codex", "beads"));
  });

  test.each([
    ["claude", ["-p", "--allowedTools=Bash"]],
    ["codex", ["exec", "--sandbox=danger-full-access", "-c", "allow_login_shell=false"]],
  ])("in the loop, %s is known as the holder, and its claim ends with it", async (name, args) => {
    const rig = await rigOn();
    const model = await realAgents(
      rig,
      [name],
      playing(() => ["convoy claim a", "convoy next"]),
    );
    await rig.initGit();
    await rig.pour(chain("a"));
    await rig.spawn(name, args, { input: "Go" }).ended;
    expect(model.turns.at(-1).outputs[1]).toMatch(new RegExp(`"holder":"${name}:\\w+","mine":true`));
    expect((await rig.ok("status")).steps).toMatchObject([{ state: "ready", left: { why: "died" } }]);
  });
});
