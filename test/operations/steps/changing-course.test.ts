import { describe, expect, test } from "vitest";
import { chain, onAnyStore, rulesOn } from "../../support/rig.ts";

onAnyStore("changing course", (store) => {
  test("a cancelled convoy offers nothing, never reads as complete, and keeps its results", async () => {
    const rig = await rulesOn(store);
    const mol = await rig.pour([...chain("a", "b"), { id: "ok", type: "human" }]);
    await rig.finish("a");
    await rig.ok("claim", "b", "--as", "alice");
    expect(await rig.ok("cancel", mol, "--reason", "dropped")).toMatchObject({
      cancelled: 2,
      interrupted: [{ key: "b", holder: "alice" }],
    });
    expect(await rig.ok("next", mol, "--claim")).toMatchObject({
      state: "blocked",
      reason: "cancelled",
      ready: [],
      gates: [],
      progress: { done: 1, total: 3 },
    });
    for (const attempt of [
      ["approve", "ok"],
      ["reopen", "a", "--reason", "x"],
      ["add", "more"],
      ["done", "b", "--as", "alice", "--result", "late"],
    ]) {
      expect(await rig.refused(...attempt, "--mol", mol)).toMatchObject({ exit: 5, code: "cancelled" });
    }
    expect((await rig.run("wait", mol)).code).toBe(2);
    expect((await rig.ok("status", mol)).steps).toMatchObject([
      { state: "done", result: "a result" },
      { state: "cancelled" },
      { state: "cancelled" },
    ]);
    expect((await rig.ok("show", `${mol}.2`)).history).toContainEqual(
      expect.objectContaining({ event: "refused", result: "late" }),
    );
    expect((await rig.ok("list")).convoys).toEqual([]);
  });

  test("add and reopen bring a finished convoy back", async () => {
    const rig = await rulesOn(store);
    const mol = await rig.pour(chain("a"));
    await rig.finish("a");
    const added = await rig.run("add", "Fix the typo!", "--needs", "a", "--description=-see line 3");
    expect(added.stdout).toMatch(new RegExp(`^${mol}\\.a\\w{5}\n$`));
    expect((await rig.ok("list")).convoys).toMatchObject([{ mol, progress: { done: 1, total: 2 } }]);
    expect(await rig.ok("next")).toMatchObject({
      step: { key: "fix-the-typo", description: "-see line 3" },
      inputs: [{ result: "a result" }],
    });
    await rig.finish("fix-the-typo");
    expect((await rig.ok("reopen", "a", "--reason", "wrong")).reopened).toEqual(["a", "fix-the-typo"]);
    expect((await rig.ok("list")).convoys).toMatchObject([{ mol, progress: { done: 0, total: 2 } }]);
  });
});

describe("changing course", () => {
  test("a step added before one in progress holds it until it is closed", async () => {
    const rig = await rulesOn();
    await rig.pour(chain("a", "b"));
    await rig.ok("claim", "a");
    await rig.ok("add", "Which key?", "--key", "ask", "--blocks", "a", "--human");
    expect((await rig.refused("done", "a", "--result", "x")).message).toContain("waits for ask. Your result is kept");
    await rig.ok("approve", "ask", "--note", "the test key");
    expect((await rig.ok("show", "a")).inputs).toMatchObject([{ result: "the test key" }]);
    expect((await rig.ok("done", "a", "--result", "x")).step.key).toBe("b");
  });

  test("add refuses a cycle, a taken key, a closed step to block and an oversized title", async () => {
    const rig = await rulesOn();
    await rig.pour(chain("a", "b", "c"));
    await rig.finish("a");
    expect((await rig.refused("add", "x", "--needs", "c", "--blocks", "b")).message).toContain("cycle");
    expect((await rig.refused("add", "x", "--key", "b")).message).toContain('already has a step "b"');
    expect((await rig.refused("add", "x", "--blocks", "a")).code).toBe("already_closed");
    expect((await rig.refused("add", "x".repeat(501))).message).toContain("the limit is 500");
    expect(Object.keys(await rig.states())).toEqual(["a", "b", "c"]);
  });

  test("set mends a frozen setting, on record, and suggests a mistyped key", async () => {
    const rig = await rulesOn();
    const mol = await rig.pour([
      { id: "test", convoy: { run: "exit 1" } },
      { id: "ok", type: "human" },
    ]);
    expect((await rig.refused("set", "test", "timout=1m")).message).toContain('Did you mean "timeout"?');
    expect((await rig.refused("set", "test", "timeout=soon")).message).toContain("must be a duration");
    expect((await rig.refused("set", "ok", "run=true")).code).toBe("wrong_kind");
    expect((await rig.ok("set", mol, "max_rework=5")).settings).toEqual({ max_rework: 5 });
    await rig.ok("set", "test", "run=echo a=b", "--as", "alice");
    await rig.ok("exec", "test");
    expect(await rig.ok("show", "test")).toMatchObject({
      step: { result: "a=b" },
      history: [{ event: "set", by: "alice", reason: 'run: "exit 1" → "echo a=b"' }, {}, {}],
    });
  });

  test("cancel needs the convoy's name, and refuses one that is complete", async () => {
    const rig = await rulesOn();
    const mol = await rig.pour(chain("a"));
    expect((await rig.refused("cancel", "--reason", "x")).code).toBe("usage");
    await rig.finish("a");
    expect((await rig.refused("cancel", mol, "--reason", "x")).code).toBe("already_closed");
  });
});
