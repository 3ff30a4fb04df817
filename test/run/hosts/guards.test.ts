import { expect, test } from "vitest";
import { cloneOf, decidedBy } from "../../support/clones.ts";
import { chain, independent, onServer, rigOn } from "../../support/rig.ts";

const times = (length: number, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));

async function twoClones(steps) {
  const rig = await rigOn("beads");
  const mol = await rig.pour(steps);
  return { rig, mol, other: cloneOf(rig) };
}

onServer("clones that share a server and no lock", () => {
  test("one of their simultaneous claims wins, even under one name", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(independent(2));
    const clones = await times(6, () => cloneOf(rig));
    // Each holds its write until all have read that the step is free.
    const barrier = `[ -n "$WRITES" ] && touch "${rig.top}/at-$$" && until [ $(ls "${rig.top}" | grep -c ^at-) -ge 6 ]; do sleep 0.02; done`;
    for (const clone of clones) clone.injectFault(barrier);
    const results = await Promise.all(clones.map((clone) => clone.run("claim", `${mol}.1`, "--as", "same")));
    expect(results.map(({ code }) => code).sort()).toEqual([0, 5, 5, 5, 5, 5]);
  });

  test("no change that a holder decided on before it lost the step is stored, even under the new holder's name", async () => {
    const { rig, other } = await twoClones(chain("a", "b"));
    for (const late of [
      ["done", "a", "--result", "stale"],
      ["unclaim", "a"],
      ["fail", "a", "--reason", "stale"],
    ]) {
      const { token } = await rig.ok("claim", "a", "--as", "same");
      const goOn = await decidedBy(rig, ...late, "--as", "same");
      await other.ok("unclaim", "a", "--force", "--as", "boss");
      const anew = await other.ok("claim", "a", "--as", "same");
      expect([late, (await goOn()).json.error?.code]).toEqual([late, "not_holder"]);
      expect(anew.token).not.toBe(token);
      expect(await other.ok("show", "a", "--as", "same")).toMatchObject({
        token: anew.token,
        step: { state: "in_progress" },
      });
      await other.ok("unclaim", "a", "--as", "same");
    }
  });

  test("a result that was decided on before a rework on another host does not close its step", async () => {
    const { rig, other } = await twoClones(chain("a", "b"));
    await rig.finish("a");
    await rig.ok("claim", "b");
    const goOn = await decidedBy(rig, "done", "b", "--result", "On the old inputs");
    await other.ok("reopen", "a", "--reason", "Again");
    await other.finish("a");
    expect((await goOn()).json.error.code).toBe("outdated");
    expect(await other.states()).toEqual({ a: "done", b: "ready" });
  });

  test("a change to one step is decided again if another step has changed meanwhile", async () => {
    const { rig, other } = await twoClones([...chain("a", "b"), { id: "gate", type: "human", needs: ["a"] }]);
    await rig.finish("a");
    const claiming = await decidedBy(rig, "claim", "b");
    await other.ok("reopen", "a", "--reason", "Again");
    expect((await claiming()).json.error.code).toBe("not_ready");

    await rig.finish("a");
    const rejecting = await decidedBy(rig, "reject", "gate", "--reason", "No", "--rework", "a");
    await other.ok("approve", "gate");
    expect((await rejecting()).json.error.code).toBe("already_closed");

    const finishing = await decidedBy(rig, "done", "b", "--result", "Unasked");
    await other.ok("add", "May we?", "--human", "--blocks", "b");
    expect((await finishing()).json.error.code).toBe("not_ready");

    const adding = await decidedBy(rig, "add", "Too late", "--blocks", "b");
    await other.ok("approve", "may-we");
    await other.finish("b");
    expect((await adding()).json.error.code).toBe("already_closed");
    expect(await rig.states()).toEqual({ a: "done", b: "done", gate: "done", "may-we": "done" });
  });
});
