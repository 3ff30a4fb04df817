import { expect, test } from "vitest";
import { fileServerPort } from "../../support/file-server.ts";
import { beads, chain, long, onBeads, onServer, type Rig, rigOn, scratch } from "../../support/rig.ts";

// More than the 50 that bd lists unless it is told otherwise.
const MANY = long ? 129 : 52;
const chainOf = (length: number) => chain(...Array.from({ length }, (_, index) => `s${index}`));

/** The second step is counted, so that the read before it follows a write, as it does all through a loop. */
async function callsForOneStep(rig: Rig, length: number, named: boolean) {
  const mol = await rig.pour(chainOf(length));
  await rig.finish("s0");
  rig.bdCalls();
  const { step } = await rig.ok("next", ...(named ? [mol] : []));
  await rig.ok("claim", step.id);
  await rig.ok("done", step.id, "--result", "x");
  const loop = rig.bdCalls().length;
  await rig.ok("status", mol);
  const status = rig.bdCalls().length;
  await rig.ok("cancel", mol, "--reason", "counted");
  return { loop, status };
}

onServer("bd processes, with no fingerprint", () => {
  test(`next, claim and done start at most 8, for ${MANY} steps as for 5`, async () => {
    const rig = await rigOn("beads");
    const small = await callsForOneStep(rig, 5, false);
    expect(small.loop).toBeLessThanOrEqual(8);
    expect(await callsForOneStep(rig, MANY, false)).toEqual(small);
  });
});

onBeads("bd processes, with a fingerprint", () => {
  test(`next, claim and done start at most 6, for ${MANY} steps as for 5`, async () => {
    const rig = await rigOn("beads", { ownServer: true });
    const small = await callsForOneStep(rig, 5, false);
    expect(small.loop).toBeLessThanOrEqual(6);
    expect(await callsForOneStep(rig, MANY, false)).toEqual(small);
    expect((await callsForOneStep(rig, 5, true)).loop).toBeLessThan(small.loop);
  });

  test("a repeated next and an idle wait start none, and a write by bd is seen at once", async () => {
    const rig = await rigOn("beads", { ownServer: true });
    const mol = await rig.pour(chainOf(2));
    const first = await rig.ok("next");
    rig.bdCalls();
    expect(await rig.ok("next")).toEqual(first);
    expect((await rig.run("wait", "--timeout", "2", "--every", "0.1")).code).toBe(4);
    expect(rig.bdCalls()).toEqual([]);

    rig.write(".beads/convoy/reads.json", '{"stamp": "torn');
    expect(await rig.ok("next")).toEqual(first);
    const waiting = rig.start(["wait", mol, "--every", "1d"]);
    await waiting.prints(/Waiting on/);
    await rig.bd("close", `${mol}.1`, "--reason", "by hand");
    expect((await rig.ok("next")).step.key).toBe("s1");
    await rig.bd("close", `${mol}.2`, "--reason", "by hand");
    expect((await waiting.ended).code).toBe(0);
  });

  test("a read during which the store changed is not cached", async () => {
    const rig = await rigOn("beads", { ownServer: true });
    const mol = await rig.pour(chainOf(3));
    await rig.finish("s0");
    rig.injectFault(`rm "$RIG/bd-fault"; "$BD" "$@"; "$BD" close ${mol}.2 --reason late >/dev/null 2>&1; exit`);
    expect((await rig.ok("next", mol)).step.key).toBe("s1");
    expect((await rig.ok("next", mol)).step.key).toBe("s2");
  });

  test.skipIf(beads?.mode !== "server")("files of a server that bd no longer uses are no fingerprint", async () => {
    const rig = await rigOn("beads", { ownServer: true });
    const mol = await rig.pour(chainOf(2));
    await rig.ok("next", mol);
    const port = rig.read(".beads/dolt-server.port");
    rig.write(".beads/dolt-server.port", await fileServerPort(beads.dolt, scratch));
    expect((await rig.refused("next", mol)).exit).toBe(1);
    rig.write(".beads/dolt-server.port", port);
  });
});
