import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { isolated, repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, rigOn, rulesOn } from "../support/rig.ts";
import { runToEnd, startRun, steeredRig } from "../support/steering.ts";

describe("a script fails with any part of it", () => {
  test("as a check: a line, a stage of a pipe, or a substitution, and not what it allows for", async () => {
    const rig = await rigOn();
    const scripts = {
      line: "false\ntrue",
      pipe: "false | cat",
      list: "false; true",
      value: "x=$(false)\ntrue",
      allowed: "false || true\n! false",
    };
    await rig.pour(chain("a"), { convoy: { checks: Object.entries(scripts).map(([name, run]) => ({ name, run })) } });
    rig.write("../home/.bashrc", "exit 0");
    const { checks } = (await rig.json("check")).json;
    expect(checks.filter(({ status }) => status === "passed").map(({ name }) => name)).toEqual(["allowed"]);
    expect(checks).toHaveLength(5);
  });

  test("as a command or a setup, which goes no further", async () => {
    const { rig } = await repositoryRig();
    const run = "cd no-such-folder\ntouch ~/went-on";
    await rig.pour([{ id: "a", convoy: { run } }]);
    await rig.pour([{ id: "b", convoy: { run: "true" } }], isolated({ setup: run }));
    expect((await runToEnd(rig, "--open")).verdicts).toEqual(["failed", "parked"]);
    expect(rig.has("../home/went-on")).toBe(false);
  });
});

describe("the final checks hold for the tip that is called complete", () => {
  const final = (run: string) => [{ name: "all", when: "final", run }];

  test("after a commit that came between their claim and their done", async () => {
    const { rig } = await repositoryRig();
    await rig.pour(
      [{ id: "a", convoy: { run: "touch a" } }],
      isolated({ branch: "out", checks: final("test ! -e bad") }),
    );
    await rig.ok("exec", "a", "--claim");
    await rig.sh("git switch -q out; touch bad; git add bad; git commit -qm bad; git switch -q -");
    expect((await rig.refused("done", "final-checks", "--result", "ok")).code).toBe("check_failed");
  });

  test("after a commit in the checkout while they ran", async () => {
    const { rig } = await repositoryRig();
    const run = "test ! -e bad; touch bad; git add bad; git commit -qm meanwhile";
    await rig.pour([{ id: "a", convoy: { run: "true" } }], { convoy: { checks: final(run) } });
    expect((await runToEnd(rig)).verdict).toBe("failed");
  });
});

describe("set", () => {
  const checks = [{ name: "red", run: "false" }];

  test("refuses what would do nothing", async () => {
    const rig = await rulesOn();
    const mol = await rig.pour(
      [{ id: "done" }, { id: "ok", type: "human" }, { id: "sh", convoy: { run: "true" } }, { id: "a" }],
      { convoy: { checks } },
    );
    await rig.finish("done");
    const refusals = [
      ["done", "checks=red", "already_closed"],
      ["ok", "checks=red", "wrong_kind"],
      ["sh", "model=opus", "wrong_kind"],
      ["a", "files=src", "usage"],
      [mol, "setup=make", "usage"],
    ];
    for (const [name, pair, code] of refusals) expect((await rig.refused("set", name, pair)).code, pair).toBe(code);
    await rig.ok("claim", "a");
    await rig.ok("set", "a", "checks=red");
    expect((await rig.refused("done", "a", "--result", "x")).code).toBe("check_failed");
  });

  test("takes files as a list with commas, as add does", async () => {
    const { rig } = await repositoryRig();
    await rig.pour([{ id: "a" }], { convoy: { isolation: "worktree" } });
    expect((await rig.ok("set", "a", "files=src, docs/*.{md,png}")).settings.files).toEqual(["src", "docs/*.{md,png}"]);
  });

  test("refuses what a worker that is under way would escape, also through its group or convoy", async () => {
    const { rig, fake } = await steeredRig();
    const mol = await rig.pour(
      [
        { id: "g", children: [{ id: "a" }] },
        { id: "b", needs: ["g"] },
      ],
      { convoy: { checks } },
    );
    const run = startRun(rig, "--attempts", "1");
    const worker = await fake.next();
    for (const args of [
      ["g.a", "timeout=2h"],
      ["g", "checks=red"],
      [mol, "deny=rm"],
    ])
      expect(await rig.refused("set", ...args)).toMatchObject({
        code: "held",
        hint: expect.stringContaining("convoy stop"),
      });
    await rig.ok("set", mol, "jobs=1");
    await rig.ok("set", "b", "checks=red");
    await worker.done();
    await (await fake.next("b")).done();
    expect((await run.result()).undone).toMatchObject([{ key: "b", state: "failed" }]);
  });
});

describe("a repair keeps the handoff before it", () => {
  const steps = [
    { id: "a", convoy: { checks: ["test"] } },
    { id: "b", needs: ["a"] },
  ];
  const settings = isolated({ branch: "out", checks: [{ name: "test", run: "test -e cases" }] });
  const BOTH = "Added src/csv.ts\n\nAfter a repair: Added the two cases";

  test("in the loop, where the last done can be repeated", async () => {
    const { rig } = await repositoryRig();
    rig.testsRules = true;
    const mol = await rig.pour(steps, settings);
    const { worktree } = await rig.ok("claim", "a");
    for (const result of ["Added src/csv.ts", "Added the two cases"])
      await rig.refused("done", "a", "--result", result);
    writeFileSync(join(worktree, "cases"), "");
    for (const _ of "12")
      expect((await rig.ok("done", `${mol}.1`, "--result", "Added the two cases")).inputs).toMatchObject([
        { result: BOTH },
      ]);
  });

  test("under a run, whose workers are told their terms and the other steps", async () => {
    const { rig, fake, git } = await steeredRepository();
    await rig.pour(steps, settings);
    startRun(rig);
    const asker = await fake.next("a");
    await asker.sh("convoy add 'Upgrade the library' --needs b; convoy ask 'Which?'");
    await asker.exit();
    await expect.poll(async () => (await rig.ok("runs")).runs[0].state).toBe("ended");
    await rig.ok("approve", "ask-a", "--note", "That");
    startRun(rig);
    const first = await fake.next("a");
    expect(first.prompt).toContain(
      `attempt 1 of 4. You are stopped after 30m, so report before then. Your work starts from the commit ${await git("rev-parse out")}.`,
    );
    expect(first.prompt).toContain(
      "- b (blocked): Do b\n- upgrade-the-library (blocked, added already): Upgrade the library",
    );
    await first.done("Added src/csv.ts");
    const second = await fake.next("a");
    expect(second.prompt).toMatch(/attempt 2 of 4.*yours is added to it/s);
    await second.sh("touch cases");
    await second.done("Added the two cases");
    expect((await fake.next("b")).prompt).toContain(BOTH);
    expect(await git("log -1 --format=%b out")).toContain(BOTH);
  });
});

describe("a failed setup", () => {
  test("parks at no cost, and no worker is told of it", async () => {
    const { rig, fake } = await steeredRepository();
    await rig.pour(chain("a"), isolated({ setup: "test -e ~/online" }));
    expect(await runToEnd(rig)).toMatchObject({
      verdict: "parked",
      attempts: 0,
      hint: expect.stringContaining("setup="),
    });
    rig.write("../home/online", "");
    startRun(rig);
    const { prompt, env } = await fake.next();
    expect([env.CONVOY_ATTEMPT, /setup|last attempt at this step failed/.test(prompt)]).toEqual(["1", false]);
  });

  test("on a manifest that is in conflict is left to the agent", async () => {
    const { rig, fake } = await steeredRepository({ "package.json": "base\n" });
    await rig.pour([{ id: "a" }, { id: "b" }], isolated({ setup: "! grep '<<<' package.json" }));
    const run = startRun(rig);
    const [a, b] = [await fake.next("a"), await fake.next("b")];
    for (const worker of [a, b]) await worker.sh("echo $CONVOY_STEP_KEY > package.json");
    await a.done();
    await expect.poll(async () => (await rig.states()).a).toBe("done");
    await b.done();
    const again = await fake.next("b");
    await again.sh("echo both > package.json");
    await again.done();
    expect((await run.result()).verdict).toBe("complete");
  });
});
