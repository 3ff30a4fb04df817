import { describe, expect, test } from "vitest";
import { onAnyStore, rulesOn } from "../../support/rig.ts";

const REVIEWED = [
  { id: "build" },
  { id: "test", needs: ["build"] },
  { id: "ok", type: "human", needs: ["test"], description: "Ship it?" },
  { id: "ship", needs: ["ok"] },
];

onAnyStore("gates", (store) => {
  test("nothing but an answer passes a gate, and not before it is ready", async () => {
    const rig = await rulesOn(store);
    const mol = await rig.pour(REVIEWED.slice(1).map((step) => (step.id === "test" ? { id: "test" } : step)));
    expect(await rig.refused("approve", "ok")).toMatchObject({ exit: 5, code: "not_ready" });
    expect(await rig.ok("done", "test", "--result", "green", "--claim")).toMatchObject({
      state: "gate",
      claimed: false,
      step: { key: "ok", description: "Ship it?" },
      inputs: [{ result: "green" }],
    });
    for (const attempt of [["claim"], ["skip", "--reason", "x"]]) {
      expect(await rig.refused(...attempt, "ok")).toMatchObject({ exit: 5, code: "wrong_kind" });
    }

    await rig.ok("reject", "ok", "--reason", "not today");
    expect(await rig.ok("next")).toMatchObject({ state: "blocked", reason: "failed", hint: `convoy retry ${mol}.2` });
    expect((await rig.refused("approve", "ok")).message).toContain("was rejected: not today");
    expect(await rig.ok("retry", mol)).toMatchObject({ retried: [], rejected: [{ key: "ok" }] });
    await rig.ok("retry", "ok");
    await rig.ok("approve", "ok", "--as", "alice");
    expect((await rig.ok("show", "ok")).history).toMatchObject([
      { event: "rejected", reason: "not today" },
      { event: "retried" },
      { event: "approved", by: "alice", via: "cli" },
    ]);
  });

  test("a rework opens a step and all after it, with the reason as an input and the results in history", async () => {
    const rig = await rulesOn(store);
    await rig.pour([{ id: "plan" }, { id: "build", needs: ["plan"] }, ...REVIEWED.slice(1)]);
    await rig.finish("plan", "build", "test");
    expect((await rig.ok("reject", "ok", "--reason", "too slow", "--rework", "build")).reopened).toEqual([
      "build",
      "test",
      "ok",
    ]);
    expect(await rig.states()).toEqual({
      plan: "done",
      build: "ready",
      test: "blocked",
      ok: "blocked",
      ship: "blocked",
    });
    expect((await rig.ok("next")).inputs).toMatchObject([
      { result: "plan result" },
      { key: "ok", result: "too slow", source: "rework" },
    ]);
    expect((await rig.ok("show", "test")).history).toMatchObject([
      { event: "reopened", reason: "too slow", result: "test result" },
    ]);
  });
});

describe("gates", () => {
  test("a gate table stands before its step, with that step's text, needs and inputs", async () => {
    const rig = await rulesOn();
    await rig.pour([
      { id: "build" },
      {
        id: "publish",
        title: "Publish it",
        description: "Press the button.",
        needs: ["build"],
        gate: { type: "human" },
      },
    ]);
    expect((await rig.ok("next")).gates).toEqual([]);
    expect(await rig.ok("done", "build", "--result", "draft 7")).toMatchObject({
      state: "gate",
      step: { key: "gate-publish", title: "Gate: Publish it", description: "Press the button.", holds: "publish" },
      inputs: [{ result: "draft 7" }],
    });
    await rig.ok("approve", "gate-publish");
    expect(await rig.ok("next")).toMatchObject({
      step: { key: "publish", kind: "agent" },
      inputs: [{ result: "draft 7" }, { result: "approved" }],
    });
  });

  test("a step is human by its type, label, gate or --human, and never by its title", async () => {
    const rig = await rulesOn();
    const steps = [
      { id: "typed", type: "Human" },
      { id: "labelled", labels: ["human"] },
      { id: "flagged" },
      { id: "odd", gate: { type: "mail" } },
      { id: "titled", title: "HUMAN GATE: approve" },
    ];
    await rig.pour(steps, {}, "--human", "flagged");
    const { state, ready, gates } = await rig.ok("next");
    expect({ state, ready: ready.map(({ key }) => key), gates: gates.map(({ key }) => key) }).toEqual({
      state: "step",
      ready: ["titled"],
      gates: ["typed", "labelled", "flagged", "gate-odd"],
    });
  });

  test("done passes on a yes, and refuses anything else", async () => {
    const rig = await rulesOn();
    await rig.pour([{ id: "ok", type: "human" }]);
    for (const answer of [
      "no",
      "No, not yet",
      " REJECTED.",
      "**Declined**",
      "not approved",
      "don't ship",
      "Do not send this",
      "Stop",
      "Needs changes",
      "Please do not deploy",
      "Yes, but rename it first",
    ]) {
      expect(await rig.refused("done", "ok", "--result", answer)).toMatchObject({
        exit: 5,
        code: "not_an_approval",
        hint: expect.stringContaining("convoy reject"),
      });
    }
    expect((await rig.ok("done", "ok", "--result", "The user approved.")).state).toBe("complete");
    expect((await rig.ok("show", "ok")).history).toMatchObject([{ event: "approved", via: "cli:done" }]);
  });

  test("a group's max_rework holds for its gates", async () => {
    const rig = await rulesOn();
    const children = [{ id: "draft" }, { id: "ok", type: "human", needs: ["draft"], convoy: { rework: "draft" } }];
    await rig.pour([{ id: "group", convoy: { max_rework: 0 }, children }]);
    await rig.finish("group.draft");
    expect(await rig.ok("reject", "group.ok", "--reason", "no")).toMatchObject({ exhausted: true });
  });

  test("a failure on inputs that were reopened gives the step back", async () => {
    const rig = await rulesOn();
    await rig.pour([{ id: "a" }, { id: "b", needs: ["a"] }]);
    await rig.finish("a");
    await rig.ok("claim", "b");
    await rig.ok("reopen", "a", "--reason", "wrong");
    await rig.ok("fail", "b", "--reason", "its input is wrong");
    await rig.finish("a");
    expect(await rig.states()).toEqual({ a: "done", b: "ready" });
    expect(JSON.stringify((await rig.ok("show", "b")).history)).toContain("its input is wrong");
  });

  test("a gate's own rework is bounded by max_rework, and then fails", async () => {
    const rig = await rulesOn();
    await rig.pour([{ id: "draft" }, { id: "ok", type: "human", needs: ["draft"], convoy: { rework: "draft" } }], {
      convoy: { max_rework: 2 },
    });
    const outcomes = [];
    for (const round of [1, 2, 3]) {
      await rig.ok("done", "draft", "--result", `draft ${round}`);
      const { rework, exhausted, step } = await rig.ok("reject", "ok", "--reason", `no ${round}`);
      outcomes.push([rework, exhausted, step.state]);
    }
    expect(outcomes).toEqual([
      ["draft", false, "blocked"],
      ["draft", false, "blocked"],
      [undefined, true, "failed"],
    ]);
    expect((await rig.ok("show", "draft")).history.flatMap(({ result }) => result ?? [])).toEqual([
      "draft 1",
      "draft 2",
    ]);
  });

  test("an answer cannot pass work that was redone after it was shown", async () => {
    const rig = await rulesOn();
    await rig.pour([{ id: "a" }, { id: "ok", type: "human", needs: ["a"] }]);
    await rig.ok("done", "a", "--result", "delete nothing");
    const [{ commands }] = (await rig.ok("gates")).gates;
    const asking = rig.onTerminal("approve");
    await asking.prints(/Approve it/);
    await rig.ok("reopen", "a", "--reason", "other");
    await rig.ok("done", "a", "--result", "drop the database");
    await asking.answer(/Approve it/, "y\n");
    for (const { code, text } of [await asking.ended, await rig.sh(commands.approve)]) {
      expect([code, text]).toEqual([5, expect.stringContaining("has changed since it was shown")]);
    }
    expect((await rig.sh((await rig.ok("gates")).gates[0].commands.approve)).stdout).toContain("is complete");
  });

  test("rework must name a step before the gate", async () => {
    const rig = await rulesOn();
    await rig.pour(REVIEWED);
    await rig.finish("build", "test");
    expect((await rig.refused("reject", "ok", "--reason", "x", "--rework", "ship")).message).toContain(
      "does not come before",
    );
    expect((await rig.ok("next")).state).toBe("gate");
  });

  test("a step that is held during a rework goes to nobody else, and its stale result is kept but not used", async () => {
    const rig = await rulesOn();
    await rig.pour([{ id: "plan" }, { id: "code", needs: ["plan"] }, { id: "ok", type: "human", needs: ["plan"] }]);
    await rig.finish("plan");
    await rig.ok("claim", "code", "--as", "alice");
    expect((await rig.ok("reject", "ok", "--reason", "wrong plan", "--rework", "plan")).outdated).toMatchObject([
      { key: "code", holder: "alice" },
    ]);
    expect((await rig.ok("done", "plan", "--result", "plan 2")).ready).toEqual([]);
    expect((await rig.run("show", "code", "--as", "alice")).stdout).toMatch(
      /would be refused.*next: convoy unclaim \S+ --as alice/s,
    );
    expect(await rig.refused("done", "code", "--as", "alice", "--result", "from plan 1")).toMatchObject({
      exit: 5,
      code: "outdated",
    });
    expect((await rig.refused("done", "code", "--as", "alice", "--result", "from plan 1")).code).toBe("not_holder");
    expect(await rig.ok("show", "code")).toMatchObject({
      step: { state: "ready" },
      inputs: [{ result: "plan 2" }, { source: "rework" }],
      history: Array(2).fill({ event: "refused", result: "from plan 1" }),
    });
  });

  test("a token is refused after the work was done again, even with the same result", async () => {
    const rig = await rulesOn();
    await rig.pour(REVIEWED);
    await rig.finish("build", "test");
    const [{ id, token }] = (await rig.ok("gates")).gates;
    await rig.ok("reopen", "build", "--reason", "again");
    await rig.finish("build", "test");
    expect((await rig.refused("approve", id, "--token", token)).code).toBe("outdated");
  });

  test("gates lists every convoy's, with question, inputs, age and commands", async () => {
    const rig = await rulesOn();
    const first = await rig.pour(REVIEWED);
    await rig.finish("build", "test");
    const second = await rig.pour([{ id: "go", type: "human" }]);
    expect((await rig.ok("gates")).gates).toMatchObject([
      {
        mol: first,
        description: "Ship it?",
        inputs: [{ result: "test result" }],
        ageSeconds: expect.any(Number),
        commands: { approve: expect.stringMatching(`^convoy approve ${first}.3 --token \\w+$`) },
      },
      { mol: second, key: "go" },
    ]);
    expect((await rig.run("gates")).stdout).toMatch(
      /Do ok .*waiting for \d+\w.*Ship it\?.*test result.*convoy approve \S+\.3.*convoy reject .*Do go/s,
    );
    expect(await rig.refused("approve")).toMatchObject({
      code: "usage",
      message: expect.stringContaining(`go (${second}.1)`),
    });
  });

  test("on a terminal, approve and reject let the user pick", async () => {
    const rig = await rulesOn();
    await rig.pour([
      { id: "one", type: "human" },
      { id: "two", type: "human" },
    ]);
    const approving = rig.onTerminal("approve");
    await approving.answer(/Which one/, "2\n");
    await approving.answer(/Approve it/, "y\n");
    expect((await approving.ended).code).toBe(0);

    const hesitating = rig.onTerminal("approve");
    await hesitating.answer(/Approve it/, "\n");
    expect((await hesitating.ended).code).toBe(130);

    const rejecting = rig.onTerminal("reject");
    await rejecting.answer(/Reject it/, "y\n");
    await rejecting.answer(/Why/, "too risky\n");
    await rejecting.ended;
    expect(await rig.states()).toEqual({ one: "failed", two: "done" });
    expect((await rig.ok("next")).failed[0].reason).toBe("too risky");
  });
});
