import { expect, test } from "vitest";
import { finished, repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, onBeads, type Rig, rigOn } from "../support/rig.ts";
import { inTmux } from "../support/tmux.ts";

const PROJECT = { "package.json": '{ "scripts": { "test": "true" } }' };

/** Bare convoy in a terminal of 80 by 24. */
async function launched(rig: Rig, line = "convoy") {
  const terminal = await inTmux(rig);
  await terminal.type(`${line}; echo ended $?`);
  await terminal.press("Enter");
  const open = async () => (await terminal.screen()).split("◆ ").at(-1);
  /** Moves to an option of the question that is open, and takes it. */
  const pick = async (label: string) => {
    await expect.poll(open).toMatch(new RegExp(`[●○] ${label}.*└`, "s"));
    const rows = (await open()).split("\n").filter((row) => /[●○]/.test(row));
    await terminal.press(...Array(rows.findIndex((row) => row.includes(label))).fill("Down"), "Enter");
  };
  const answer = async (question: RegExp, text: string) => {
    await expect.poll(open).toMatch(question);
    await terminal.type(text);
    await terminal.press("Enter");
  };
  return { ...terminal, pick, answer };
}

test("in a new project it first offers checks, shows each command, and plans what is described", async () => {
  const { rig, fake } = await steeredRepository(PROJECT);
  const { shows, pick, answer } = await launched(rig);
  await shows(/No convoy is open.*next: .*What now\?\n│ +● Set up the checks.*npm (?:run )?test/s);
  await pick("Set up the checks");
  await shows(/What now\?\n│ +● Describe a change/);
  expect(rig.read(".convoy/config.toml")).toContain("[[checks]]");
  await pick("Describe a change");
  await answer(/What should change/, "--help isn't $shown");
  await shows(`$ convoy plan -- '--help isn'\\''t $shown'`);
  expect((await fake.next()).prompt).toContain("--help isn't $shown");
});

test("it answers a gate, goes on with the convoy, and lands it", async () => {
  const { rig, git } = await repositoryRig();
  const steps = [
    { id: "ok", type: "human", title: "Go \u001b[2Jahead?" },
    { id: "a", needs: ["ok"], convoy: { run: "touch made" } },
  ];
  const mol = await rig.pour(steps, { convoy: { isolation: "worktree" } });
  const first = await launched(rig);
  await first.pick("Answer: Go");
  await first.pick("Approve");
  await first.shows(`$ convoy approve ${mol}.1 --token`);
  await first.pick("Go on with");
  await first.pick("Land: test");
  await first.shows("ended 0");
  expect(await git("ls-tree --name-only main")).toContain("made");
});

test("it fills in a formula's variables", async () => {
  const rig = await rigOn();
  const vars = { who: { required: true, description: "Whom to greet" }, how: { default: "hi", enum: ["hi", "hello"] } };
  rig.write(".convoy/formulas/a-greeting.formula.json", {
    formula: "a-greeting",
    vars,
    steps: [{ id: "a", title: "{{how}} {{who}}", convoy: { run: "true" } }],
  });
  const { shows, pick, answer } = await launched(rig);
  await pick("Pick a formula");
  await pick("a-greeting");
  await answer(/who: Whom to greet/, "the world");
  await pick("hello");
  await pick("Run it");
  await shows(/\$ convoy run a-greeting --var '?who=.*the world' --var how=hello.*complete.*What now/s);
});

test("Ctrl+C and Nothing change nothing, and leave the terminal as it was", async () => {
  const { rig, checkout } = await repositoryRig(PROJECT);
  await finished(rig, "touch made");
  const before = await checkout();
  const { shows, press, pick, type } = await launched(rig, "stty -g > ../before; convoy; echo first $?; convoy");
  await shows(/Land: test.*└/s);
  await press("C-c");
  await shows("first 130");
  await pick("Nothing");
  await shows("ended 0");
  await type("stty -g | cmp - ../before && echo same-$?");
  await press("Enter");
  await shows("same-0");
  expect(await checkout()).toBe(before);
});

test("it never prompts a pipe, CI or an agent, even on a terminal", async () => {
  const rig = await rigOn();
  await rig.pour(chain("a"));
  const lines = [
    "convoy | cat",
    "convoy < /dev/null",
    "CI=1 convoy",
    "CLAUDE_CODE_SESSION_ID=abc convoy",
    "convoy --json > /dev/tty",
    "echo CI | convoy config",
  ];
  const { shows, screen } = await launched(rig, `${lines.join("; ")}; CI=1 convoy config`);
  await shows("ended 0");
  expect(await screen()).not.toContain("◆");
});

onBeads("the launcher on beads", () => {
  test("offers no issues from an empty backlog", async () => {
    const { shows } = await launched(await rigOn("beads"));
    await shows(/What now\?\n│ +● Describe a change/);
  });

  test("takes the issues that are picked from the backlog to the base", async () => {
    const { rig, fake, git } = await steeredRepository({}, "beads");
    await rig.bdJson("create", "Left alone", "--priority", "1");
    const { id } = await rig.bdJson("create", "Picked", "--priority", "2");
    const { shows, pick, press } = await launched(rig);
    await shows(/has 2 issues ready.\nnext: convoy run --ready --dry-run/);
    await pick("Pick issues");
    await shows(/P1 Left alone.*P2 Picked/s);
    await press("Down", "Space", "Enter");
    await pick("Merge it");
    const worker = await fake.next();
    await worker.sh("touch made");
    await worker.done();
    await shows("ended 0");
    expect([(await rig.bdJson("show", id))[0].status, await git("ls-tree --name-only main")]).toEqual([
      "closed",
      expect.stringContaining("made"),
    ]);
  });
});
