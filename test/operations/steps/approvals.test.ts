import { utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { isolated, repositoryRig } from "../../support/repository.ts";
import { rulesOn, succeeded } from "../../support/rig.ts";
import { runToEnd, steered } from "../../support/steering.ts";

const gate = (id: string, needs: string[], convoy = {}) => ({ id, type: "human", needs, convoy });
const command = (id: string, needs: string[], run = "true") => ({ id, needs, convoy: { run } });
const SHIPPING = [{ id: "build" }, gate("ok", ["build"], { inputs: "none" }), command("ship", ["ok"])];
const tokenOf = async (rig) => (await rig.ok("gates")).gates[0].token;

test("a question needs an answer, and takes a no", async () => {
  const rig = await rulesOn();
  await rig.pour([{ id: "a" }]);
  await rig.ok("ask", "Postgres or MySQL?", "--step", "a");
  for (const note of [[], ["--note", " "]])
    expect(await rig.refused("approve", "ask-a", ...note)).toMatchObject({
      code: "not_an_approval",
      hint: expect.stringContaining("--note"),
    });
  expect((await rig.ok("done", "ask-a", "--result", "No, SQLite")).inputs).toMatchObject([{ result: "No, SQLite" }]);
});

describe("in one checkout", () => {
  test.each([
    ["a rework, whatever the gate's inputs", ["reopen", "build", "--reason", "again"], "build"],
    ["a rework beside the gate", ["reopen", "docs", "--reason", "again"], "docs"],
    ["an added step", ["add", "More", "--key", "more"], "more"],
    ["a step that is added behind the gate", ["add", "More", "--key", "more", "--blocks", "ship"], "more"],
  ])("%s makes the token stale, and has an approved gate asked again", async (_name, change, key) => {
    for (const isApproved of [false, true]) {
      const rig = await rulesOn();
      await rig.pour([...SHIPPING, { id: "docs" }]);
      await rig.finish("build", "docs");
      const token = await tokenOf(rig);
      if (isApproved) await rig.ok("approve", "ok", "--token", token);
      await rig.ok(...change);
      await rig.finish(key);
      expect(await rig.states()).toMatchObject({ ok: "ready", ship: "blocked" });
      expect((await rig.refused("approve", "ok", "--token", token)).code).toBe("outdated");
      await rig.ok("approve", "ok", "--token", await tokenOf(rig));
      expect((await rig.states()).ship).toBe("ready");
    }
  });

  test("the formula's own steps, beside the gate or after it, leave the token and the approval good", async () => {
    const rig = await rulesOn();
    await rig.pour([...SHIPPING.slice(0, 2), { id: "docs" }, { id: "bump", needs: ["ok"] }, command("ship", ["bump"])]);
    await rig.finish("build");
    const token = await tokenOf(rig);
    await rig.finish("docs");
    await rig.ok("approve", "ok", "--token", token);
    await rig.finish("bump");
    expect(await rig.states()).toMatchObject({ ok: "done", ship: "ready" });
  });

  test("a gate that is asked again keeps what was done or begun, holds all else, and refuses the old answer", async () => {
    const rig = await rulesOn();
    await rig.pour([
      ...SHIPPING.slice(0, 2),
      { id: "bump", needs: ["ok"] },
      { id: "notes", needs: ["ok"] },
      command("ship", ["bump"]),
    ]);
    await rig.finish("build");
    await rig.ok("done", "ok", "--result", "yes");
    await rig.ok("claim", "notes");
    await rig.finish("bump");
    await rig.ok("add", "More", "--key", "more");
    await rig.finish("more");
    expect(await rig.states()).toMatchObject({ ok: "ready", bump: "done", notes: "in_progress", ship: "blocked" });
    expect((await rig.ok("gates")).gates[0].inputs).toMatchObject([{ result: expect.stringContaining("has changed") }]);
    await rig.finish("notes");
    expect((await rig.refused("done", "ok", "--result", "yes")).code).toBe("outdated");
    expect((await rig.ok("done", "ok", "--result", "yes", "--token", await tokenOf(rig))).step.key).toBe("ship");
  });

  test("both of two gates in a row are asked again, and one that a later gate covers is not", async () => {
    const rig = await rulesOn();
    await rig.pour([
      gate("plan", []),
      { id: "build", needs: ["plan"] },
      gate("qa", ["build"]),
      gate("ok", ["qa"]),
      command("ship", ["ok"]),
    ]);
    await rig.ok("approve", "plan");
    for (const key of ["early", "late"]) {
      await rig.ok("add", key);
      await rig.finish(key);
      if (key === "late") continue;
      await rig.finish("build");
      for (const id of ["qa", "ok"]) await rig.ok("approve", id);
    }
    expect(await rig.states()).toMatchObject({ plan: "done", qa: "ready", ok: "blocked", ship: "blocked" });
  });

  test("a commit has the gate asked again, unless a step after the gate made it", async () => {
    const { rig, git } = await repositoryRig();
    rig.testsRules = true;
    const commit = () => git("commit -q --allow-empty -m more");
    await rig.pour([
      ...SHIPPING.slice(0, 2),
      ...["bump", "tag"].map((id) => ({ id, needs: ["ok"] })),
      command("ship", ["bump", "tag"]),
    ]);
    await rig.finish("build");
    const token = await tokenOf(rig);
    await commit();
    expect((await rig.refused("approve", "ok", "--token", token)).code).toBe("outdated");
    await rig.ok("approve", "ok");
    await rig.ok("claim", "bump");
    await commit();
    await rig.finish("bump");
    await commit();
    await rig.finish("tag");
    expect((await rig.states()).ship).toBe("ready");
    await commit();
    expect((await rig.refused("exec", "ship")).code).toBe("not_ready");
    expect((await rig.ok("gates")).gates[0].inputs[0].result).toMatch(/git diff \w+ \w+/);
  });
});

describe("uncommitted work", () => {
  async function approved(steps = SHIPPING) {
    const { rig, git } = await repositoryRig({ "other.md": "one\n" });
    rig.write("notes.txt", "the user's own");
    utimesSync(join(rig.dir, "notes.txt"), 0, 0);
    await rig.pour(steps);
    await rig.ok("claim", "build");
    for (const path of ["README.md", "src/new.js", "server.log"]) rig.write(path, "built");
    await rig.finish("build");
    await rig.ok("approve", "ok");
    return { rig, git };
  }

  test.each([
    ["an edit of a file that was approved", "echo more >> README.md", "README.md"],
    ["an edit of another tracked file", "echo more >> other.md", "other.md"],
    ["an edit of a new file of the work", "echo more >> src/new.js", "src/new.js"],
    ["a new file that is staged", "echo more > late.js; git add late.js", "late.js"],
    ["a deletion", "rm src/new.js", "removed"],
    ["putting the work back", "git checkout README.md", "put back"],
  ])("%s has the gate asked again, once", async (_name, edit, named) => {
    const { rig } = await approved();
    succeeded(await rig.sh(edit));
    expect((await rig.refused("exec", "ship")).code).toBe("not_ready");
    expect((await rig.ok("gates")).gates[0].inputs[0].result).toContain(named);
    await rig.ok("approve", "ok", "--token", await tokenOf(rig));
    await rig.ok("exec", "ship");
  });

  test("a log, the user's own file, staging and the steps after the gate leave the approval good", async () => {
    const bump = command("bump", ["ok"], "echo 2 >> README.md; echo 2 >> src/new.js; touch dist");
    const { rig } = await approved([...SHIPPING.slice(0, 2), bump, command("ship", ["bump"])]);
    succeeded(
      await rig.sh("echo more | tee -a notes.txt server.log; git add README.md src; git stash -q; git stash pop"),
    );
    await rig.sh("convoy run > out.txt 2>&1");
    expect(await rig.states()).toMatchObject({ ok: "done", ship: "done" });
  });

  test("a new file counts however often it is edited", async () => {
    const { rig } = await approved();
    for (const text of ["one", "two"]) {
      succeeded(await rig.sh(`echo ${text} >> src/new.js; touch .new.js.swp`));
      expect((await rig.ok("gates")).gates[0].inputs[0].result).toContain(": src/new.js changed");
      await rig.ok("approve", "ok");
    }
  });

  test.each([
    ["before a step that writes is claimed", false],
    ["while a step that only reads is under way", true],
  ])("an edit %s is not taken for that step's", async (_name, readonly) => {
    const notes = { id: "notes", needs: ["ok"], convoy: { readonly } };
    const { rig } = await approved([...SHIPPING.slice(0, 2), notes, command("ship", ["notes"])]);
    if (readonly) await rig.ok("claim", "notes");
    rig.write("README.md", "edited");
    if (!readonly) await rig.ok("claim", "notes");
    await rig.finish("notes");
    expect(await rig.states()).toMatchObject({ ok: "ready", ship: "blocked" });
  });

  test("an edit in a submodule counts, also a second one, and an untracked file there does not", async () => {
    const { rig, git } = await repositoryRig();
    await git("clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib && git commit -qm lib");
    await rig.pour(SHIPPING);
    await rig.finish("build");
    for (const [path, state] of [
      ["junk", "ready"],
      ["README.md", "blocked"],
      ["README.md", "blocked"],
    ]) {
      await rig.ok("approve", "ok");
      succeeded(await rig.sh(`echo more >> lib/${path}`));
      expect((await rig.states()).ship).toBe(state);
    }
  });

  test("a run's worker does not ship an edit, and a session may begin its step with no claim", async () => {
    for (const isRun of [true, false]) {
      const { rig } = await approved([...SHIPPING.slice(0, 2), { id: "ship", needs: ["ok"] }]);
      await steered(rig, "fake", "");
      rig.write("README.md", "edited");
      expect((await rig.states()).ship).toBe("ready");
      if (isRun) expect((await runToEnd(rig)).verdict).toBe("gated");
      else expect((await rig.ok("done", "ship", "--result", "shipped")).state).toBe("complete");
    }
  });
});

describe("with worktrees", () => {
  async function approved(settings = {}) {
    const { rig, git } = await repositoryRig();
    await rig.sh("git init -q --bare ../origin; git remote add origin ../origin");
    const steps = [
      ...SHIPPING.slice(0, 2),
      { id: "docs" },
      command("bump", ["ok"], "echo 2 > version"),
      command("ship", ["bump"], "ls"),
    ];
    await rig.pour(steps, isolated({ branch: "out", ...settings }));
    rig.testsRules = true;
    const work = async (key: string) => {
      writeFileSync(join((await rig.ok("claim", key)).worktree, key), key);
      await rig.finish(key);
    };
    await work("build");
    await rig.ok("approve", "ok", "--token", await tokenOf(rig));
    await rig.ok("exec", "bump");
    return { rig, git, work };
  }

  test("a step that lands beside the gate has it asked again, and is shown there", async () => {
    const { rig, work } = await approved();
    expect((await rig.states()).ship).toBe("ready");
    await work("docs");
    expect((await rig.ok("gates")).gates[0].work.steps).toMatchObject([
      { key: "build" },
      { changes: { paths: ["docs"] } },
    ]);
    await rig.ok("approve", "ok");
    expect((await rig.ok("exec", "ship")).state).toBe("complete");
  });

  test.each([
    ["a commit by hand", {}, "git update-ref refs/heads/out $(git commit-tree -p out -m mine out^{tree})"],
    ["a rewind", {}, "git branch -f out out~2"],
    [
      "a commit on the remote alone",
      { remote: "origin" },
      "git push -q origin $(git commit-tree -p out -m mine out^{tree}):out",
    ],
  ])("%s keeps a run from shipping", async (_name, settings, change) => {
    const { rig } = await approved(settings);
    await rig.ok("skip", "docs", "--reason", "none");
    succeeded(await rig.sh(change));
    expect(await runToEnd(rig)).toMatchObject({ verdict: "gated", attempts: 0 });
    expect(await rig.states()).toMatchObject({ ok: "ready", bump: "done", ship: "blocked" });
  });
});

test("a command ships neither another branch, nor a commit that came after its claim", async () => {
  const { rig, git } = await repositoryRig();
  const mol = await rig.pour(SHIPPING);
  await rig.finish("build");
  await rig.ok("approve", "ok");
  await git("switch -qc other && git commit -q --allow-empty -m unseen");
  for (const verb of ["claim", "exec"])
    expect(await rig.refused(verb, "ship")).toMatchObject({ code: "outdated", hint: expect.stringContaining("main") });
  await git("switch -q main");
  await rig.ok("claim", "ship");
  await git("commit -q --allow-empty -m late");
  expect((await rig.refused("exec", "ship")).code).toBe("not_ready");
  await rig.ok("approve", "ok");
  await rig.ok("exec", "ship");
  expect((await rig.ok("next", mol)).state).toBe("complete");
});
