import { describe, expect, test } from "vitest";
import { onAnyStore, type Rig, rulesOn } from "../../support/rig.ts";

const gated = (gate) => [{ id: "push" }, { id: "ship", needs: ["push"], gate }];

/** A gh that prints what the test has put in a file, and notes how it was called. */
function scriptGh(rig: Rig, answer: object) {
  rig.write("../bin/gh", '#!/bin/sh\necho "$@" >> gh-calls\ncat gh-answer\n', 0o755);
  rig.write("gh-answer", answer);
}

const runOf = (conclusion: string, createdAt = new Date(Date.now() + 2000).toISOString()) => ({
  databaseId: 7,
  status: conclusion ? "completed" : "in_progress",
  conclusion,
  createdAt,
});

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

  test("only a run that began since the work did counts", async () => {
    const rig = await rulesOn();
    await rig.pour(gated({ type: "gh:run", id: "--evil.yml" }));
    scriptGh(rig, [runOf("success", "2020-01-01T00:00:00Z")]);
    expect((await rig.run("wait", "--timeout", "0")).code).toBe(4);
    expect(rig.has("gh-calls")).toBe(false);
    await rig.finish("push");
    expect((await rig.run("wait", "--until", "ready", "--timeout", "0")).code).toBe(4);
    expect(rig.read("gh-calls")).toContain("--workflow=--evil.yml");

    const waiting = rig.start(["wait", "--until", "ready", "--every", "0.1"]);
    await waiting.prints(/Waiting on/);
    scriptGh(rig, [runOf("failure", "2020-01-01T00:00:00Z"), runOf("success")]);
    expect((await waiting.ended).code).toBe(0);
    expect((await rig.ok("next")).inputs[1].result).toBe("The run 7 ended in success.");
  });

  test.each([
    ["a red run", { type: "gh:run", id: "ci.yml" }, () => [runOf("failure")], "ended in failure"],
    ["a timeout", { type: "gh:run", id: "ci.yml", timeout: "0.2" }, () => [runOf("")], "Timed out"],
    ["a pull request closed unmerged", { type: "gh:pr", id: "12" }, () => ({ state: "CLOSED" }), "without a merge"],
  ])("%s fails the step", async (_name, gate, answer, reason) => {
    const rig = await rulesOn();
    await rig.pour(gated(gate));
    await rig.finish("push");
    scriptGh(rig, answer());
    expect((await rig.run("wait")).code).toBe(2);
    expect(await rig.ok("next")).toMatchObject({
      ready: [],
      failed: [{ key: "gate-ship", reason: expect.stringContaining(reason) }],
    });
  });

  test("a gh that fails passes nothing, and a merged pull request does", async () => {
    const rig = await rulesOn();
    await rig.pour(gated({ type: "gh:pr", id: "12" }));
    await rig.finish("push");
    rig.write("../bin/gh", "#!/bin/sh\necho 'not logged in' >&2; exit 4\n", 0o755);
    expect(await rig.run("wait", "--until", "ready", "--timeout", "0")).toMatchObject({
      code: 4,
      stderr: expect.stringContaining("not logged in"),
    });
    scriptGh(rig, { state: "MERGED" });
    expect((await rig.ok("wait", "--until", "ready")).verdict).toBe("ready");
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
