import { expect, test } from "vitest";
import { chain, onBeads, type Rig, rigOn } from "../../support/rig.ts";

/** bd keeps whole seconds, and lists labels in its own order. */
const comparable = (value) =>
  JSON.parse(
    JSON.stringify(value, (key, item) =>
      ["createdAt", "closedAt", "at", "detail"].includes(key) ? undefined : key === "labels" ? item.toSorted() : item,
    ),
  );

async function everything(rig: Rig, mol: string) {
  const status = await rig.ok("status", mol);
  const steps = [];
  for (const { id } of status.steps) steps.push(await rig.ok("show", id, "--as", "alice"));
  return comparable({ status, steps });
}

onBeads("migrate", () => {
  test("moves local convoys whole: ids, results, claims, history and pins", async () => {
    const rig = await rigOn();
    const finished = await rig.pour(chain("only"));
    await rig.finish("only");
    const mol = await rig.pour([
      { id: "a" },
      { id: "ok", type: "human", needs: ["a"] },
      { id: "held" },
      { id: "cmd", convoy: { run: "echo ran" } },
    ]);
    await rig.ok("done", "a", "--result", "first\n🎉");
    await rig.ok("reject", "ok", "--reason", "again", "--rework", "a");
    await rig.ok("done", "a", "--result", "second");
    await rig.ok("add", "Extra", "--blocks", "ok");
    const { token } = await rig.ok("claim", "held", "--as", "alice");
    const before = await everything(rig, mol);

    expect((await rig.refused("migrate")).hint).toContain("bd init");
    await rig.initBeads();
    for (const args of [["next"], ["next", mol]]) {
      expect(await rig.refused(...args)).toMatchObject({ code: "not_found", hint: "convoy migrate" });
    }
    expect((await rig.ok("list")).warnings).toEqual([expect.stringContaining("not in beads yet")]);

    expect((await rig.ok("migrate")).migrated.map((moved) => moved.mol)).toEqual([mol, finished]);
    expect(await everything(rig, mol)).toEqual(before);
    expect((await rig.ok("status", finished)).verdict).toBe("complete");
    expect((await rig.ok("migrate")).migrated).toEqual([]);
    await rig.ok("done", "held", "--as", "alice", "--token", token, "--result", "after the move");
    expect((await rig.ok("exec", "cmd")).progress.done).toBe(3);
  });

  test.each([
    ["before", ""],
    ["after", '"$BD" "$@" >/dev/null 2>&1;'],
  ])("can be repeated after a kill %s the import", async (when, run) => {
    const rig = await rigOn();
    const mol = await rig.pour(chain("a", "b", "c"));
    await rig.finish("a");
    await rig.initBeads();
    rig.injectFault(`[ "$1" = import ] && { ${run} kill -KILL $PPID; exit; }`);
    expect((await rig.run("migrate")).signal).toBe("SIGKILL");
    rig.injectFault();
    expect((await rig.start(["claim", `${mol}.2`], { env: { CONVOY_STORE: "local" } }).ended).json.error.hint).toBe(
      "convoy migrate",
    );
    if (when === "after") await rig.finish("b");

    await rig.ok("migrate");
    const { steps, warnings } = await rig.ok("status", mol);
    expect([steps.map(({ result }) => result), warnings]).toEqual([
      ["a result", when === "after" ? "b result" : undefined, undefined],
      undefined,
    ]);
  });
});
