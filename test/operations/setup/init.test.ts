import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { parse } from "jsonc-parser";
import { lock } from "proper-lockfile";
import { expect, test } from "vitest";
import { PROJECT } from "../../support/places.ts";
import { rigOn } from "../../support/rig.ts";

const ALL = ["--agent", "claude,codex,opencode,gemini,copilot,cursor"];
const actions = ({ files }) => [...new Set(files.map(({ action }) => action))];

test("it wires what the plugin has, and a second time changes nothing", async () => {
  const rig = await rigOn();
  expect(actions(await rig.ok("init", ...ALL))).toEqual(["created"]);
  expect(actions(await rig.ok("init", ...ALL))).toEqual(["unchanged"]);
  const [plugin, { version }] = [".claude-plugin/plugin.json", "package.json"].map((file) =>
    JSON.parse(readFileSync(join(PROJECT, file), "utf8")),
  );
  expect(plugin).toMatchObject({
    version,
    ...JSON.parse(rig.read(".mcp.json")),
    ...JSON.parse(rig.read(".claude/settings.json")),
  });
  const { command } = plugin.hooks.Stop[0].hooks[0];
  expect(await rig.sh(`PATH=/nowhere; ${command}`)).toMatchObject({ code: 0, text: "" });
});

test("it adds to the user's files, and keeps their entries, comments, line ends, links and modes", async () => {
  const rig = await rigOn();
  const own = { hooks: [{ type: "command", command: "echo convoy hook is off" }] };
  rig.write("elsewhere.json", `\uFEFF{\r\n\t// mine\r\n\t"hooks": { "Stop": [${JSON.stringify(own)}], },\r\n}`, 0o600);
  await rig.sh("mkdir .claude && ln -s ../elsewhere.json .claude/settings.json");
  const server = '{"mcpServers":{"convoy":{"command":"/my/convoy"}}}';
  rig.write(".mcp.json", server);
  rig.write("opencode.jsonc", '{ "model": "m" /* why */ }');
  rig.write(".codex/config.toml", '# mine\n[mcp_servers.own]\ncommand = "own"');
  await rig.ok("init", ...ALL);

  const settings = rig.read("elsewhere.json");
  expect(settings).toMatch(/^\uFEFF\{\r\n\t\/\/ mine\r\n/);
  expect(settings).not.toMatch(/[^\r]\n/);
  expect(parse(settings.slice(1)).hooks.Stop).toMatchObject([
    own,
    { hooks: [{ command: expect.stringContaining("convoy hook") }] },
  ]);
  expect(statSync(join(rig.dir, "elsewhere.json")).mode & 0o777).toBe(0o600);
  expect([rig.read(".mcp.json"), rig.has("opencode.json")]).toEqual([server, false]);
  expect(rig.read("opencode.jsonc")).toMatch(/"model": "m".*\/\* why \*\//s);
  expect(parse(rig.read("opencode.jsonc")).mcp.convoy.command).toEqual(["convoy", "mcp"]);
  expect(rig.read(".codex/config.toml")).toMatch(/^# mine\n.*command = "own"\n\n\[mcp_servers.convoy\]\n/s);
});

test.each([
  [".mcp.json", '{\n"a": ', "line 2 is not JSON"],
  [".mcp.json", '{"mcpServers": []}', "mcpServers is not an object"],
  [".mcp.json", '{"mcpServers": {}, "mcpServers": {}}', 'it has "mcpServers" twice'],
  [".mcp.json", Buffer.from("\uFEFF{}", "utf16le"), "it is not UTF-8"],
  [".claude/settings.json", '{"hooks": {"Stop": {}}}', "hooks.Stop is not an array"],
  [
    ".codex/config.toml",
    "mcp_servers = { own = {} }",
    "its mcp_servers is written inline, and not as [mcp_servers.NAME] tables",
  ],
])("a %s that cannot be added to is left as it is (%#)", async (file, content, reason) => {
  const rig = await rigOn();
  const path = rig.write(file, content);
  const { code, json } = await rig.run("init", "--agent", "claude,codex", "--json");
  expect([code, json.files.filter(({ action }) => action !== "created")]).toEqual([
    1,
    [{ path, action: "kept", reason }],
  ]);
  expect(readFileSync(path)).toEqual(Buffer.from(content));
});

test("an edit waits for one that is under way, and keeps its change", async () => {
  const rig = await rigOn();
  rig.write("package.json", { scripts: { test: "node test.js" } });
  const config = rig.write(".convoy/config.toml", "# mine\n");
  const release = await lock(config, { realpath: false });
  // Each try for the lock is a mkdir, which this reports.
  const report = `const fs = require("fs"), { mkdir } = fs;
    fs.mkdir = (path, done) => mkdir(path, (error) => { if (error) console.error("waiting"); done(error); });`;
  const edit = rig.start(["check", "--init"], {
    env: { NODE_OPTIONS: `--require ${rig.write("../report.cjs", report)}` },
  });
  await edit.prints(/waiting/);
  rig.write(".convoy/config.toml", "# mine\njobs = 3\n");
  await release();
  expect((await edit.ended).code).toBe(0);
  expect(rig.read(".convoy/config.toml")).toMatch(/^# mine\njobs = 3\n\n\[\[checks\]\]\nname = "test"/);
});
