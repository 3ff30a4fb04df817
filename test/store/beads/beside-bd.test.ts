import { expect, test } from "vitest";
import { chain, driveToEnd, onBeads, rigOn } from "../../support/rig.ts";

const keysOf = (steps) => steps.map(({ key }) => key);

onBeads("what bd's users see", () => {
  test("a claim, a result, a gate and a failure are in bd's own fields", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour([
      { id: "a" },
      { id: "b", assignee: "carol" },
      { id: "ok", type: "human", needs: ["a"] },
    ]);
    const shown = async (number: number) => (await rig.bdJson("show", `${mol}.${number}`))[0];
    const { token } = await rig.ok("claim", "a", "--as", "alice");
    expect(await shown(1)).toMatchObject({ status: "in_progress", assignee: `alice#${token}` });
    await rig.ok("done", "a", "--as", "alice", "--result", "line 1\nline 2");
    expect(await shown(1)).toMatchObject({ status: "closed", close_reason: "line 1\nline 2" });
    expect(await shown(3)).toMatchObject({ await_type: "human", labels: expect.arrayContaining(["human"]) });
    expect((await rig.ok("claim", "b", "--as", "bob")).claimed).toBe(true);
    await rig.ok("fail", "b", "--as", "bob", "--reason", "broke");
    expect((await shown(2)).status).toBe("blocked");
    expect((await rig.sh("git status --porcelain --untracked-files=all")).stdout).not.toContain("convoy");
  });
});

onBeads("what bd's users do counts at once", () => {
  test("a close, a reopen, a claim, a new edge and a deferral", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour([...chain("a", "b"), { id: "c" }]);
    await rig.bd("close", `${mol}.1`, "--reason", "by hand");
    expect(await rig.ok("next")).toMatchObject({ step: { key: "b" }, inputs: [{ result: "by hand" }] });
    await rig.bd("reopen", `${mol}.1`);
    await rig.bd("update", `${mol}.3`, "--claim", "--actor", "carol");
    expect(await rig.ok("next")).toMatchObject({ ready: [{ key: "a" }], inProgress: [{ key: "c", holder: "carol" }] });
    await rig.ok("done", "c", "--as", "carol", "--result", "x");

    const { id: outside } = await rig.bdJson("create", "Elsewhere");
    await rig.bd("dep", "add", `${mol}.1`, outside);
    expect(await rig.ok("next")).toMatchObject({
      state: "blocked",
      reason: "waiting",
      detail: expect.stringContaining(outside),
    });
    expect((await rig.refused("claim", "a")).code).toBe("not_ready");
    await rig.bd("close", outside, "--reason", "settled");
    expect((await rig.ok("next")).inputs).toMatchObject([{ id: outside, result: "settled" }]);
    await rig.bd("update", `${mol}.1`, "--defer", "2099-01-01");
    expect((await rig.ok("next")).detail).toContain("its deferral to 209");
  });

  test("a child counts however it was attached, and the convoy is not complete without it", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a"));
    const { id: unlabelled } = await rig.bdJson("create", "Unlabelled", "--parent", mol, "--no-inherit-labels");
    expect(await rig.ok("done", `${mol}.1`, "--result", "x")).toMatchObject({
      state: "step",
      step: { id: unlabelled },
      progress: { done: 1, total: 2 },
    });
    const { id: moved } = await rig.bdJson("create", "Moved");
    await rig.bd("update", moved, "--parent", mol);
    expect((await rig.ok("claim", moved)).progress.total).toBe(3);
    await rig.finish(moved, unlabelled);
    expect((await rig.bdJson("show", mol))[0].status).toBe("closed");
  });

  test("a step reopened under a closed root makes its convoy open again", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a"));
    await rig.ok("next", "--claim");
    await rig.finish("a");
    await rig.pour(chain("b"));
    await rig.finish("b");
    await rig.bd("reopen", `${mol}.1`);
    expect((await rig.ok("list")).convoys).toMatchObject([{ mol, reason: "ready" }]);
    expect((await rig.ok("next")).ready).toEqual([
      { id: `${mol}.1`, key: "a", title: "Do a", kind: "agent", state: "ready", left: expect.any(Object) },
    ]);
    expect((await rig.run("wait", "--open", "--timeout", "0")).code).toBe(4);
  });

  test("a fan-in waits for children that are added after the pour", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour([{ id: "spawn" }, { id: "join", needs: ["spawn"], waits_for: "all-children" }]);
    expect(keysOf((await rig.ok("claim", "spawn")).ready)).toEqual([]);
    const { id: first } = await rig.bdJson("create", "First", "--parent", `${mol}.1`);
    const { id: second } = await rig.bdJson("create", "Second", "--parent", `${mol}.1`, "--no-inherit-labels");
    expect(keysOf((await rig.ok("done", "spawn", "--result", "two made")).ready)).toEqual([first, second]);
    expect((await rig.run("status")).stdout).toMatch(/ spawn .*\n.* First.*\n.* Second.*\n.* join /);
    await rig.finish(first);
    expect((await rig.ok("done", second, "--result", "last")).inputs.map(({ result }) => result)).toEqual([
      "two made",
      `${first} result`,
      "last",
    ]);
  });

  test("a deleted step is reported, and nothing is offered around it", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour([
      { id: "ok", type: "human" },
      ...Array.from({ length: 9 }, (_, index) => ({ id: `s${index}`, needs: ["ok"] })),
    ]);
    await rig.bd("delete", `${mol}.1`, "--force");
    expect(await rig.ok("next", "--claim")).toMatchObject({
      state: "blocked",
      reason: "incomplete",
      detail: expect.stringContaining(`${mol}.1`),
      ready: [],
    });
    expect((await rig.refused("done", `${mol}.1`, "--result", "x")).message).toContain("has been deleted");
    expect((await rig.refused("done", `${mol}.10`, "--result", "x")).code).toBe("not_ready");
    expect((await rig.run("wait")).code).toBe(2);
  });

  test("a cycle, or a root closed over open steps, is never complete", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a", "b"));
    // Of bd's commands, only import lets a cycle in.
    const [{ dependencies, ...row }] = await rig.bdJson("list", "--id", `${mol}.1`);
    const edge = { issue_id: row.id, depends_on_id: `${mol}.2`, type: "blocks" };
    await rig.bd("import", rig.write("../cycle.jsonl", { ...row, dependencies: [edge] }));
    await rig.bd("close", mol, "--force");
    expect(await rig.ok("next", mol)).toMatchObject({
      state: "blocked",
      reason: "cycle",
      detail: expect.stringContaining("a → b → a"),
    });
    expect((await rig.run("wait", mol)).code).toBe(2);
  });

  test("an epic works when it is named, and looking at it does not close it", async () => {
    const rig = await rigOn("beads");
    const { id: epic } = await rig.bdJson("create", "Epic", "--type", "epic");
    expect(await rig.ok("next", epic)).toMatchObject({ state: "blocked", reason: "incomplete" });
    const { id: child } = await rig.bdJson("create", "Child", "--parent", epic, "--assignee", "carol");
    expect((await rig.refused("next")).code).toBe("ambiguous");
    expect(await rig.ok("next", epic)).toMatchObject({ mol: epic, step: { id: child, assignee: "carol" } });
    await rig.bd("update", child, "--status", "closed");
    expect((await rig.ok("next", epic)).state).toBe("complete");
    expect((await rig.bdJson("show", epic))[0].status).toBe("open");
  });
});

onBeads("a molecule from bd mol pour", () => {
  const FORMULA = `formula = "plain"
version = 1
[vars.name]
required = true
[[steps]]
id = "draft"
title = "Draft {{name}}"
[[steps]]
id = "sign"
title = "Sign off {{name}}"
type = "human"
needs = ["draft"]
[[steps]]
id = "ship"
title = "Ship"
needs = ["sign"]
[steps.gate]
type = "human"
`;
  async function pouredByBd() {
    const rig = await rigOn("beads");
    rig.write(".beads/formulas/plain.formula.toml", FORMULA);
    await rig.bd("config", "set", "types.custom", "gate");
    const { new_epic_id: mol } = await rig.bdJson("mol", "pour", "plain", "--var", "name=it");
    return { rig, mol };
  }

  test("runs, with its keys and human marks recovered from the formula and then stored", async () => {
    const { rig, mol } = await pouredByBd();
    expect(await rig.ok("next")).toMatchObject({ mol, step: { key: "draft" }, gates: [] });
    await rig.ok("done", "draft", "--result", "drafted");
    await rig.sh("rm -r .beads/formulas");
    const { handled, answer } = await driveToEnd(rig, mol);
    expect(handled).toEqual([
      { key: "sign", kind: "human" },
      { key: "gate-ship", kind: "human" },
      { key: "ship", kind: "agent" },
    ]);
    expect(answer).toMatchObject({ state: "complete" });
    expect(answer).not.toHaveProperty("warnings");
    expect((await rig.bdJson("show", mol))[0].status).toBe("closed");
  });

  test.each([
    ["cannot be found", "rm -r .beads/formulas", "bd label add"],
    [
      "has checks, which bd dropped",
      `printf '[[convoy.checks]]\\nname="c"\\nrun="false"\\n' >> .beads/formulas/plain.formula.toml`,
      "dropped the checks",
    ],
  ])("gives out no step if its formula %s, until a person accepts that", async (_name, change, told) => {
    const { rig, mol } = await pouredByBd();
    await rig.sh(change);
    const { step, warnings } = await rig.ok("next", mol);
    expect(warnings).toEqual([expect.stringContaining(told)]);
    for (const args of [
      ["next", mol, "--claim"],
      ["done", step.id, "--result", "x"],
      ["run", mol],
    ])
      expect((await rig.refused(...args)).code).toBe("not_trusted");
    await rig.ok("trust", mol, "--yes");
    expect(await rig.ok("next", mol, "--claim")).toMatchObject({ claimed: true, step: { title: "Draft it" } });
  });
});
