import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PROJECT } from "../support/places.ts";
import { onEveryStore, rigOn } from "../support/rig.ts";
import { runToEnd } from "../support/steering.ts";

// What a release stored must open in every later one. These files are never written again: a new format gets new ones.

onEveryStore("a workspace of format 1, left in the middle", (store) => {
  test("opens whole, and can be finished", async () => {
    const rig = await rigOn(store);
    const stored = (name: string) => readFileSync(join(PROJECT, "test/fixtures/format-1", store, name), "utf8");
    const {
      id: run,
      molecules: [{ mol }],
    } = JSON.parse(stored("run.json"));
    for (const name of ["run.json", "ledger.jsonl"]) rig.write(`.convoy/state/runs/${run}/${name}`, stored(name));
    if (store === "local") rig.write(`.convoy/state/open/${mol}.jsonl`, stored("convoy.jsonl"));
    else await rig.bd("import", rig.write("../export.jsonl", stored("convoy.jsonl")));

    expect(await rig.states()).toEqual({
      ...{
        design: "done",
        agree: "ready",
        build: "blocked",
        docs: "in_progress",
        flaky: "failed",
        optional: "skipped",
      },
      ...{ "final-checks": "blocked", "tell-the-team": "blocked" },
    });
    expect((await rig.ok("gates")).gates).toMatchObject([
      {
        inputs: [{ result: 'The second design:\n"simple" 🚚' }, { source: "rework", result: "Simpler, please" }],
        work: { steps: [{ key: "design", checks: [{ name: "test", status: "passed" }] }] },
      },
    ]);
    expect((await rig.ok("show", "design")).history).toContainEqual(
      expect.objectContaining({ result: "The first design" }),
    );
    for (const name of [mol, run])
      expect((await rig.ok("report", name)).total).toMatchObject({ attempts: 4, costUsd: 0.5, unpriced: 2 });
    expect((await rig.ok("runs")).runs).toMatchObject([{ run, state: "ended" }]);
    expect((await rig.run("logs", "flaky")).stdout).toContain("flaky failed, attempt 2 of 2");

    expect(await rig.refused("done", "docs", "--result", "Mine now")).toMatchObject({ code: "not_holder" });
    await rig.ok("trust", "--yes");
    await rig.ok("done", "docs", "--result", "Written", "--as", "holder");
    await rig.ok("approve", "agree");
    await rig.ok("retry");
    rig.configure('agents.own = { command = ["sh", "-c", "convoy done --result ok"], enforces = ["readonly"] }');
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
    expect((await rig.ok("show", "build")).step.result).toBe("built the export");
  });
});
