import { describe, expect, test } from "vitest";
import { chain, onAnyStore, onBeads, type Rig, rigOn } from "../../support/rig.ts";

async function asleep(rig: Rig, ...args: string[]) {
  const waiting = rig.start(["wait", ...args, "--json"]);
  await waiting.prints(/Waiting on/);
  return waiting;
}

onAnyStore("wait", (store) => {
  const EVERY = ["--every", "0.3"];

  test("one convoy: 4 at the timeout, then 3 at a gate, 2 at a failure and 0 when complete", async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour([{ id: "a" }, { id: "ok", type: "human", needs: ["a"] }, { id: "b", needs: ["ok"] }]);
    expect(await rig.run("wait", mol, "--timeout", "0.2", "--json")).toMatchObject({
      code: 4,
      json: { verdict: "timeout", molecules: [{ mol, verdict: "unsettled", detail: "ready: a" }] },
    });

    const forGate = await asleep(rig, mol, ...EVERY);
    await rig.finish("a");
    expect(await forGate.ended).toMatchObject({
      code: 3,
      json: {
        verdict: "gated",
        molecules: [{ gates: [{ key: "ok" }] }],
        again: `convoy wait ${mol} --every 0.3 --seen ${mol}.2`,
      },
    });

    const forFailure = await asleep(rig, mol, "--seen", "ok", ...EVERY);
    await rig.ok("approve", "ok");
    await rig.ok("fail", "b", "--reason", "broke");
    expect(await forFailure.ended).toMatchObject({
      code: 2,
      json: { verdict: "stuck", molecules: [{ detail: "failed: b (broke)" }] },
    });

    await rig.ok("retry", "b");
    const forEnd = await asleep(rig, mol, ...EVERY);
    await rig.finish("b");
    expect(await forEnd.ended).toMatchObject({ code: 0, json: { verdict: "complete" } });
  });

  test("several convoys: it waits for all, or with --any the first, and gives 3 before 2 before 0", async () => {
    const rig = await rigOn(store);
    const [done, stuck, gated, busy] = [
      await rig.pour(chain("a")),
      await rig.pour(chain("a")),
      await rig.pour([{ id: "ok", type: "human" }]),
      await rig.pour(chain("a")),
    ];
    await rig.finish(`${done}.1`);
    await rig.ok("fail", `${stuck}.1`, "--reason", "x");
    const exitOf = async (...args: string[]) => (await rig.run("wait", ...args)).code;
    expect([
      await exitOf(done, stuck),
      await exitOf(gated, busy, "--timeout", "0"),
      await exitOf(done, busy, "--any"),
    ]).toEqual([2, 4, 0]);

    const forAll = await asleep(rig, "--open", ...EVERY);
    await rig.finish(`${busy}.1`);
    const { code, json } = await forAll.ended;
    expect([code, Object.fromEntries(json.molecules.map(({ mol, verdict }) => [mol, verdict]))]).toEqual([
      3,
      { [stuck]: "stuck", [gated]: "gated", [busy]: "complete" },
    ]);
    expect(await exitOf(done, busy)).toBe(0);
  });
});

describe("wait", () => {
  test("it prints the gate, its age, how to answer and how to go on", async () => {
    const rig = await rigOn();
    const mol = await rig.pour([{ id: "ok", type: "human", description: "Ship it?" }]);
    const { stdout } = await rig.run("wait");
    for (const part of [
      "Ship it?",
      "waiting for",
      `convoy approve ${mol}.1`,
      `convoy reject ${mol}.1`,
      `convoy wait ${mol} --seen ${mol}.1`,
    ])
      expect(stdout).toContain(part);
  });

  test("the death of a holder wakes it as stuck, until someone else writes", async () => {
    const rig = await rigOn();
    await rig.pour([{ id: "a" }, { id: "b" }]);
    const agent = rig.agent();
    await agent.run("claim", "a");
    const waiting = await asleep(rig);
    await agent.die();
    expect(await waiting.ended).toMatchObject({ code: 2, json: { molecules: [{ reason: "abandoned" }] } });
    await rig.finish("b");
    expect((await rig.run("wait", "--timeout", "0")).code).toBe(4);
  });

  test("ready steps that nobody takes are stuck after --idle, and a live claim never is", async () => {
    const rig = await rigOn();
    await rig.pour(chain("a"));
    expect(await rig.run("wait", "--idle", "0.1", "--json")).toMatchObject({
      code: 2,
      json: { molecules: [{ reason: "unattended" }] },
    });
    expect((await rig.run("wait", "--idle", "0", "--timeout", "0.3")).code).toBe(4);
    await rig.ok("claim", "a");
    expect((await rig.run("wait", "--idle", "0.1", "--timeout", "0.3")).code).toBe(4);
  });

  test("--until ready wakes for a step, and --until complete sleeps through a gate", async () => {
    const rig = await rigOn();
    await rig.pour([...chain("a", "b"), { id: "ok", type: "human", needs: ["b"] }]);
    await rig.ok("claim", "a");
    const [forStep, forEnd] = [await asleep(rig, "--until", "ready"), await asleep(rig, "--until", "complete")];
    await rig.finish("a");
    expect(await forStep.ended).toMatchObject({ code: 0, json: { verdict: "ready" } });
    await rig.finish("b");
    await rig.ok("approve", "ok");
    expect(await forEnd.ended).toMatchObject({ code: 0, json: { verdict: "complete" } });
  });

  test("a seen gate wakes it again when a rework asks it anew", async () => {
    const rig = await rigOn();
    await rig.pour([{ id: "a" }, { id: "ok", type: "human", needs: ["a"] }]);
    await rig.finish("a");
    const waiting = await asleep(rig, "--seen", "ok");
    await rig.ok("reject", "ok", "--reason", "again", "--rework", "a");
    await rig.finish("a");
    expect((await waiting.ended).code).toBe(3);
  });

  test("an interrupt exits 130, and a mistake exits 1 at once", async () => {
    const rig = await rigOn();
    await rig.pour(chain("a"));
    const waiting = await asleep(rig);
    waiting.kill("SIGINT");
    expect((await waiting.ended).code).toBe(130);
    for (const args of [["cv-mol-nope"], ["--seen", "nope"], ["--timeout", "soon"]]) {
      expect((await rig.refused("wait", ...args)).exit).toBe(1);
    }
  });
});

onBeads("wait", () => {
  test("it rides out a store that fails for a while", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a"));
    const waiting = await asleep(rig, mol, "--every", "0.2");
    rig.injectFault('echo "connection refused" >&2; exit 1');
    await rig.bd("close", `${mol}.1`, "--reason", "by hand");
    await waiting.prints(/connection refused/);
    rig.injectFault();
    expect((await waiting.ended).code).toBe(0);
  });
});
