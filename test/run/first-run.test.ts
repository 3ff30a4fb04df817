import { expect, test } from "vitest";
import { chain, formulaOf, rigOn } from "../support/rig.ts";
import { runToEnd } from "../support/steering.ts";

/** A project whose test needs what its setup installs, an agent that writes a file, and a formula that asks for all checks. */
async function project() {
  const rig = await rigOn();
  rig.write("package.json", { scripts: { test: "x" }, devDependencies: { x: "1" } });
  rig.write("package-lock.json", "{}");
  rig.write(".gitignore", "node_modules\n");
  const tests = 'test -d node_modules || { echo "Error: no module x"; seq 20; exit 1; }';
  rig.write("../bin/npm", `#!/bin/sh\nif [ "$1" = ci ]; then mkdir node_modules; else ${tests}; fi\n`, 0o755);
  await rig.sh("git init -q; git add -A; git commit -qm first");
  rig.configure('agents.own = { command = ["sh", "-c", "echo x > a; convoy done --result ok"], enforces = ["deny"] }');
  const formula = formulaOf([{ id: "a", convoy: { checks: ["*"] } }], { convoy: { isolation: "worktree" } });
  return { rig, file: rig.write("../f.json", formula) };
}

test("a run says when no check tests its work, also once the config has some that came too late", async () => {
  const { rig, file } = await project();
  expect((await rig.ok("run", file, "--dry-run")).warnings).toEqual([expect.stringMatching(/^No check.*check --init/)]);
  const { mol } = await rig.ok("pour", file);
  await rig.ok("check", "--init");
  expect((await runToEnd(rig, "--mol", mol)).warnings).toContainEqual(
    expect.stringContaining("poured before the config had checks"),
  );
});

test.each([
  ["no config", undefined],
  ["a config that starts with a table", Buffer.from("\ufeff#:schema x\r\n[models]\r\nfast = 'economy'", "utf16le")],
])("check --init gives %s the setup that worktrees need", async (_name, config) => {
  const { rig, file } = await project();
  if (config) rig.write(".convoy/config.toml", config);
  expect((await rig.ok("check", "--init")).setup).toBe("npm ci");
  const { verdict, warnings } = await runToEnd(rig, file);
  expect([verdict, warnings]).toEqual(["complete", undefined]);
});

test("a convoy with no setup is warned of, shows why its check failed, and is mended by the command that is given", async () => {
  const { rig, file } = await project();
  rig.configure('checks = [{ name = "test", run = "npm test" }]');
  const first = await rig.run("run", file, "--attempts", "1");
  expect(first.stderr).toContain('Put setup = "npm ci" at the top');
  expect(first.stdout).toContain("Error: no module x");
  const [mend] = /convoy set .*/.exec((await runToEnd(rig, file)).warnings.join("\n"));
  await rig.sh(`${mend}; convoy retry`);
  expect((await runToEnd(rig, file)).verdict).toBe("complete");
});

test("a setting that was appended to a table is told where to go", async () => {
  const rig = await rigOn();
  rig.write(".convoy/config.toml", '[[checks]]\nname = "t"\nrun = "true"\nsetup = "npm ci"');
  expect((await rig.refused("list")).message).toContain("move it above this table's heading");
});

test("a complete convoy with no branch points to its last result", async () => {
  const rig = await rigOn();
  await rig.pour(chain("other"));
  const mol = await rig.pour(chain("a", "b").map((step) => ({ ...step, convoy: { run: `echo ${step.id} says so` } })));
  const [show] = /convoy show .*/.exec((await rig.run("run", mol)).stdout);
  expect((await rig.sh(show)).stdout).toMatch(/b says so/);
});
