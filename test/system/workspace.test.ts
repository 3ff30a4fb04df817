import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PROJECT } from "../support/places.ts";
import { chain, onBeads, onBothStores, Rig, rigOn, succeeded } from "../support/rig.ts";

onBothStores("the workspace", (store) => {
  test("is found from a subfolder, with -C, and from a linked worktree, where commands then run", async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour([{ id: "a" }, { id: "where", convoy: { run: "pwd" } }]);
    const tracked = store === "beads" ? "git add -f .beads/metadata.json .beads/config.yaml;" : "";
    succeeded(
      await rig.sh(
        `git init -q; ${tracked} git commit -q --allow-empty -m x; git worktree add -q -b other "../linked tree"; mkdir -p a/b "../linked tree/c"`,
      ),
    );
    expect((await rig.start(["next"], { cwd: join(rig.dir, "a/b") }).ended).json.mol).toBe(mol);
    expect((await rig.start(["-C", "project/a", "next"], { cwd: rig.top }).ended).json.mol).toBe(mol);
    await rig.ok("done", "a", "--result", "from the worktree", "-C", "../linked tree/c");
    await rig.ok("exec", "where", "-C", "../linked tree/c");
    expect((await rig.ok("status")).steps.map(({ result }) => result)).toEqual([
      "from the worktree",
      join(rig.top, "linked tree"),
    ]);
  });
});

onBeads("the choice of store", () => {
  test("BEADS_DIR selects beads, and store = local overrides .beads and says so", async () => {
    const [rig, elsewhere] = [await rigOn("beads"), await rigOn()];
    const mol = await rig.pour(chain("a"));
    elsewhere.installBd();
    expect((await elsewhere.start(["next"], { env: { BEADS_DIR: join(rig.dir, ".beads") } }).ended).json.mol).toBe(mol);
    rig.write(".convoy/config.toml", 'store = "local"');
    expect(await rig.ok("list")).toMatchObject({
      store: "local",
      convoys: [],
      warnings: [expect.stringContaining(".beads are not listed")],
    });
  });
});

describe("settings", () => {
  test("convoy needs no git", async () => {
    const rig = new Rig();
    mkdirSync(join(rig.dir, ".convoy"));
    rig.env.PATH = rig.bin;
    await rig.pour(chain("a"));
    expect((await rig.ok("done", "a", "--result", "x")).state).toBe("complete");
    expect((await rig.ok("doctor")).findings).toContainEqual(expect.objectContaining({ check: "git", status: "warn" }));
  });

  test("the most specific wins: step, formula, project, user", async () => {
    const rig = await rigOn();
    const timeoutOf = async (step = {}, formula = {}) => {
      const mol = await rig.pour([{ id: "slow", convoy: { run: "sleep 1000", ...step } }], { convoy: formula });
      return /timeout of (\S+)\.$/.exec((await rig.refused("exec", `${mol}.1`)).message)[1];
    };
    rig.write("../home/.config/convoy/config.toml", "timeout = 0.01");
    expect(await timeoutOf()).toBe("0.01s");
    rig.write(".convoy/config.toml", 'timeout = "20ms"');
    expect([
      await timeoutOf(),
      await timeoutOf({}, { timeout: 0.03 }),
      await timeoutOf({ timeout: 0.04 }, { timeout: 0.03 }),
    ]).toEqual(["0.02s", "0.03s", "0.04s"]);
  });

  test("an unknown key is an error that gives its line and the right one", async () => {
    const rig = await rigOn();
    rig.write(".convoy/config.toml", "# mine\nmax_reworks = 1\n");
    expect((await rig.refused("list")).message).toMatch(
      /config\.toml:2: error: "max_reworks" is not a setting.*Did you mean "max_rework"/,
    );
    expect((await rig.run("doctor", "--json")).json).toMatchObject({
      ok: false,
      findings: [{}, {}, { check: "config", status: "fail" }],
    });
  });
});

describe("init", () => {
  const SKILL = readFileSync(join(PROJECT, "skills/convoy/SKILL.md"), "utf8");

  test("writes a config whose every line is valid, and the skill where each agent looks", async () => {
    const rig = await rigOn();
    await rig.ok(
      "init",
      ...["claude", "codex", "opencode", "gemini", "copilot", "cursor"].flatMap((agent) => ["--agent", agent]),
    );
    for (const folder of [".claude", ".agents", ".opencode", ".gemini", ".github", ".cursor"]) {
      expect(rig.read(`${folder}/skills/convoy/SKILL.md`)).toBe(SKILL);
    }
    rig.write(".convoy/config.toml", rig.read(".convoy/config.toml").replace(/^# (?=\w+ = )/gm, ""));
    expect(rig.read(".convoy/config.toml")).toMatch(/^max_rework = 3$/m);
    expect((await rig.ok("list")).store).toBe("local");
  });

  test("takes an empty .git above it for no repository", async () => {
    const rig = new Rig();
    await rig.sh("mkdir ../.git");
    expect((await rig.ok("init")).files).toMatchObject([{ path: join(rig.dir, ".convoy/config.toml") }]);
  });

  test("overwrites nothing of the user's", async () => {
    const rig = await rigOn();
    rig.write(".convoy/config.toml", "broken =");
    rig.write(".claude/skills/convoy/SKILL.md", "mine");
    expect((await rig.ok("init", "--agent", "claude,codex", "--skill-only")).files.map(({ action }) => action)).toEqual(
      ["kept", "kept", "created"],
    );
    expect([rig.read(".convoy/config.toml"), rig.read(".claude/skills/convoy/SKILL.md")]).toEqual(["broken =", "mine"]);
  });
});
