import { describe, expect, test } from "vitest";
import { onAnyStore, rulesOn } from "../../support/rig.ts";

const gated = (gate) => [{ id: "push" }, { id: "ship", needs: ["push"], gate }];

onAnyStore("timers", (store) => {
  test("a timer starts when its needs close, counts as done when it runs out, and is closed by the next write", async () => {
    const rig = await rulesOn(store);
    await rig.pour(gated({ type: "timer", timeout: "2s" }));
    expect((await rig.ok("status")).steps[1]).not.toHaveProperty("waitingFor");
    const started = Date.now();
    await rig.finish("push");
    expect((await rig.ok("wait", "--until", "ready")).verdict).toBe("ready");
    expect(Date.now() - started).toBeGreaterThanOrEqual(2000);
    expect((await rig.ok("claim", "ship")).inputs).toMatchObject([
      { result: "push result" },
      { key: "gate-ship", source: "external" },
    ]);
    expect((await rig.ok("done", "ship", "--result", "x")).state).toBe("complete");
  });
});

describe("external steps", () => {
  test.each([
    { type: "timer", timeout: "2d" },
    { type: "gh:run", id: "ci.yml" },
    { type: "gh:pr", id: "12" },
  ])("done and approve refuse an unmet $type, and skip overrides it on record", async (gate) => {
    const rig = await rulesOn();
    await rig.pour(gated(gate));
    expect(await rig.ok("done", "push", "--result", "x")).toMatchObject({
      state: "blocked",
      reason: "waiting",
      gates: [],
    });
    for (const attempt of [["done", "--result", "surely fine"], ["approve"]]) {
      expect(await rig.refused(...attempt, "gate-ship")).toMatchObject({ exit: 5, code: "wrong_kind" });
    }
    await rig.ok("skip", "gate-ship", "--reason", "checked by hand", "--as", "alice");
    expect(await rig.ok("show", "gate-ship")).toMatchObject({
      step: { state: "skipped" },
      history: [{ event: "skipped", by: "alice" }],
    });
  });

  test.each(["", ".1"])("a bead gate stays shut when its convoy%s is cancelled", async (suffix) => {
    const rig = await rulesOn();
    const other = await rig.pour([{ id: "api" }]);
    const mol = await rig.pour([{ id: "use", gate: { type: "bead", id: other + suffix } }]);
    await rig.ok("cancel", other, "--reason", "Dropped");
    expect(await rig.ok("next", mol)).toMatchObject({
      reason: "waiting",
      detail: expect.stringContaining("cancelled"),
    });
  });

  test("a bead gate opens when that issue closes", async () => {
    const rig = await rulesOn();
    const other = await rig.pour([{ id: "api" }]);
    const mol = await rig.pour([{ id: "use", gate: { type: "bead", id: `${other}.1` } }]);
    expect(await rig.ok("next", mol)).toMatchObject({
      reason: "waiting",
      detail: `gate-use waits for ${other}.1 to close`,
    });
    await rig.finish(`${other}.1`);
    expect((await rig.ok("next", mol)).step.key).toBe("use");
  });
});
