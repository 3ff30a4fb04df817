import { expect, test } from "vitest";
import { chain, rigOn, rulesOn, withAgents } from "../../support/rig.ts";
import { playing, realAgents, startRun, steeredRig } from "../../support/steering.ts";
import { inTmux } from "../../support/tmux.ts";

const CONFIG = ".convoy/config.toml";
const WRITTEN = `# Ours.

# The cheap one will do.
model = "economy" # for now

[[checks]] # the only one
name = "test"
run = "npm test"
`;

test("lists every setting with its value and where that comes from, and shows no secret", async () => {
  const rig = await rulesOn();
  rig.configure(
    'jobs = 2\nmodel = "premium"\ndeny = ["a"]\nagents.own = { command = ["x"], env = { API_KEY = "s3cr3t-0123456789" } }',
  );
  rig.write(CONFIG, 'model = "economy"\ndeny = ["b"]');
  const { settings } = await rig.ok("config");
  const found = Object.fromEntries(settings.map(({ key, value, from }) => [key, [value, ...from]]));
  expect(found).toMatchObject({
    jobs: [2, "user"],
    model: ["economy", "project"],
    deny: [["a", "b"], "user", "project"],
    attempts: [4, "default"],
    notify: [null, "default"],
  });
  expect(settings.filter(({ meaning }) => !meaning)).toEqual([]);
  expect((await rig.run("config")).stdout).toMatch(/^jobs +user +2$/m);
  expect(JSON.stringify(settings)).not.toContain("s3cr3t");
  expect((await rig.run("config", "get", "model", "--global")).stdout).toBe("premium\n");
  expect((await rig.run("config", "get", "agents.own.command")).stdout).toBe('["x"]\n');
});

test.each([
  [["jobs", "2"], 2],
  [["model", "4.5"], "4.5"],
  [["convoy_budget", "$20"], 20],
  [["permission", "Ask"], "ask"],
  [["allow", "npm test"], ["npm test"]],
  [
    ["allow", "npm test", "make"],
    ["npm test", "make"],
  ],
  [
    ["deny", '["a", "b"]'],
    ["a", "b"],
  ],
  [["setup", 'echo "$X" # \'\n[x]'], 'echo "$X" # \'\n[x]'],
  [["setup", "true"], "true"],
  [["models.fast", "haiku"], "haiku"],
  [['prices."gpt-5.1"', "{ input = 1, output = 2 }"], { input: 1, output: 2 }],
  [["agents.own.command", "my-agent"], ["my-agent"]],
  [["checks.lint", "npm run lint"], "npm run lint"],
  [["max_concurrent", "3"], 3],
  [["checks.test.when", "final"], "final"],
])("set %j and unset keep the file's comments and line ends", async ([key, ...words], value) => {
  const rig = await rulesOn();
  rig.write(CONFIG, `\uFEFF${WRITTEN.replaceAll("\n", "\r\n")}`);
  await rig.ok("config", "set", key, ...words);
  expect((await rig.ok("config", "get", key)).value).toEqual(value);
  expect(rig.read(CONFIG)).toMatch(/^\uFEFF# Ours.*# for now.*# the only one/s);
  expect(rig.read(CONFIG)).not.toMatch(/[^\r]\n/);
  await rig.ok("config", "unset", key);
  expect((await rig.ok("config", "get", key)).value).toBe(key === "jobs" ? 4 : null);
  expect((await rig.ok("config", "get", "checks")).value).toEqual([{ name: "test", run: "npm test" }]);
  for (const comment of ["# Ours.", "# The cheap one will do.", "# the only one"])
    expect(rig.read(CONFIG)).toContain(comment);
});

test("a bad key or value writes nothing, and a config that is broken can be mended", async () => {
  const rig = await rulesOn();
  rig.write(CONFIG, WRITTEN);
  for (const [words, cause] of [
    [["set", "job", "2"], 'Did you mean "jobs"'],
    [["set", "jobs", "0"], "1 or more"],
    [["set", "agent", "claud"], 'Did you mean "claude"'],
    [["set", "setup", "npm", "ci"], "takes one value"],
    [["set", "prices.x.input", "1"], "output"],
    [["set", "jobs"], "KEY VALUE"],
    [["set", "jobs=1\nx", "2"], "no key"],
    [["sett"], 'Did you mean "set"'],
    [["unset", "job"], "not a setting"],
  ] as const)
    expect((await rig.refused("config", ...words)).message).toContain(cause);
  expect(rig.read(CONFIG)).toBe(WRITTEN);
  rig.write(CONFIG, `jbos = 2\n${WRITTEN}`);
  expect((await rig.refused("config", "set", "jobs", "2")).message).toContain("jbos");
  await rig.ok("config", "unset", "jbos");
  expect((await rig.ok("config", "get", "model")).value).toBe("economy");
});

test("unset leaves a comment in its place, and says if the other config still sets the key", async () => {
  const rig = await rulesOn();
  rig.configure('model = "premium"');
  rig.write(CONFIG, WRITTEN);
  expect((await rig.run("config", "unset", "model")).stdout).toContain("Add --global");
  expect(rig.read(CONFIG)).toMatch(/^# Ours.\n.*# The cheap one will do.\n.*\[\[checks\]\].*"npm test"\n$/s);
});

test("a duration is saved with its unit, and a new file ends in a line break", async () => {
  const rig = await rulesOn();
  await rig.ok("config", "set", "timeout", "10");
  expect(rig.read(CONFIG)).toBe('timeout = "10s"\n');
});

test("what is typed is trusted, and what came with a clone is not trusted with it", async () => {
  const rig = await rulesOn();
  expect(await rig.ok("config", "set", "checks.test", "true")).toMatchObject({ trusted: true });
  expect((await rig.run("check")).code).toBe(0);
  rig.write(CONFIG, `notify = "touch ran"\n${rig.read(CONFIG)}`);
  expect(await rig.ok("config", "set", "setup", "true")).toMatchObject({ trusted: false });
  expect((await rig.refused("check")).code).toBe("not_trusted");
});

test("settings that are set at once are all kept", async () => {
  const rig = await rigOn();
  const keys = ["jobs", "attempts", "max_rework", "max_concurrent"];
  await Promise.all(keys.map((key) => rig.ok("config", "set", key, "7", "--global")));
  for (const key of keys) expect(await rig.ok("config", "get", key)).toMatchObject({ value: 7, from: ["user"] });
});

test("edit writes only a valid text, and keeps one that is not", async () => {
  const rig = await rigOn();
  rig.write(CONFIG, WRITTEN);
  rig.env.EDITOR = "sed -i s/model/modle/";
  const { message } = await rig.refused("config", "edit");
  expect([message, rig.read(CONFIG)]).toEqual([expect.stringContaining("modle"), WRITTEN]);
  expect((await rig.sh(`cat ${/is in (\S+)\.$/.exec(message)[1]}`)).stdout).toContain("modle");
  rig.env.EDITOR = "sed -i s/economy/premium/";
  await rig.ok("config", "edit");
  expect(rig.read(CONFIG)).toBe(WRITTEN.replace("economy", "premium"));
});

test("a worker can read the config and change none, from any folder", async () => {
  const { rig, fake } = await steeredRig();
  await rig.pour(chain("a"));
  const run = startRun(rig);
  const worker = await fake.next();
  for (const words of [
    "set permission full",
    "set permission full --global",
    "unset agents --global",
    "edit",
    "set jobs 1 --global -C /",
  ])
    expect((await worker.sh(`EDITOR=true convoy config ${words} --json`)).stdout, words).toContain("not_allowed");
  expect((await worker.sh("convoy config get jobs")).stdout).toBe("4\n");
  await worker.done();
  await run.ended;
});

test("on a terminal of 80 by 24 it is an editor, which Ctrl+C leaves with what was saved", async () => {
  const rig = await rigOn();
  rig.write(CONFIG, WRITTEN);
  const { type, press, shows, screen } = await inTmux(rig);
  await type("convoy config; echo ended $?");
  await press("Enter");
  await shows(/Changes go to .convoy\/config.toml.*● Done.*model\s+economy \[project\]/s);
  await press(...Array(9).fill("Down"));
  await shows(/● permission\s+\(restricted\) \[default\].*ask for each/s);
  await press("Enter");
  await shows(/● Not set here.*○ restricted.*○ ask.*○ full/s);
  await press("Down", "Down", "Enter");
  await shows(/Saved.*● permission\s+ask \[project\]/s);
  await press(...Array(5).fill("Down"), "Enter");
  await shows(/◆ +attempts: How often/);
  await type("many");
  await press("Enter");
  await shows("must be a whole number");
  await press("Escape");
  await shows(/● attempts\s+4 \[default\]/);
  await press("C-c");
  await shows("ended 130");
  expect(rig.read(CONFIG)).toBe(WRITTEN.replace("# for now\n", '# for now\npermission = "ask"\n'));
  await type("echo typed-$((6 * 7))");
  await press("Enter");
  await shows(/echo typed-.*^typed-42$/ms);
  expect(await screen()).not.toContain("rror");
});

withAgents("doctor --agents", () => {
  test("says that it will call each configured agent, and shows which could report", async () => {
    const rig = await rigOn();
    const reports = playing(() => ["convoy done --result ok"]);
    const model = await realAgents(rig, ["claude", "codex"], (turn) =>
      turn.api === "anthropic" ? reports(turn) : { text: "No." },
    );
    rig.configure('reviewers = ["codex"]');
    await rig.ok("doctor");
    expect(model.turns).toEqual([]);
    const { code, stdout, stderr } = await rig.run("doctor", "--agents");
    expect([code, stderr]).toEqual([1, expect.stringContaining("one small real call to claude, codex")]);
    expect(stdout).toMatch(
      /✓ agent +claude reported in \S+ on \S*haiku.*\$.*✗ agent +codex exited with 0, and made no report/s,
    );
  });
});
