import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { chain, independent, long, onBeads, onBothStores, onServer, Rig, rigOn } from "./support/rig.ts";

const times = (length: number, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));

onBothStores("races", (store) => {
  test("of 16 processes that claim one step under one git user, one exits 0 and fifteen exit 5", async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour(chain("a", "b"));
    const results = await times(16, () => rig.run("claim", `${mol}.1`));
    expect(results.map(({ code }) => code).sort()).toEqual([0, ...Array(15).fill(5)]);
    expect((await rig.ok("show", "a")).token).toBe(results.find(({ code }) => code === 0).json.token);
  });

  const size = store === "local" || long ? 100 : 24;
  test(`8 processes finish ${size} steps, each exactly once, with every result intact`, async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour(independent(size));
    const written = await times(8, async (worker) => {
      const results = [];
      for (;;) {
        const { claimed, step } = await rig.ok("next", mol, "--claim", "--as", `w${worker}`);
        if (!claimed) return results;
        const result = `${step.key} by w${worker}\n"✓" $x`;
        await rig.ok("done", step.id, "--as", `w${worker}`, "--result", result);
        results.push([step.key, result]);
      }
    });
    const { verdict, steps, closedAt } = await rig.ok("status", mol);
    expect(written.flat()).toHaveLength(size);
    expect(Object.fromEntries(steps.map(({ key, result }) => [key, result]))).toEqual(
      Object.fromEntries(written.flat()),
    );
    expect({ verdict, closedAt }).toEqual({ verdict: "complete", closedAt: expect.any(String) });
    expect(written.filter((results) => results.length === 0)).toEqual([]);
  });

  test("twenty parallel done calls on different steps lose no result", async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour(independent(20));
    await times(20, (index) => rig.ok("done", `${mol}.${index + 1}`, "--result", `r${index}`));
    expect((await rig.ok("status", mol)).steps.map(({ result }) => result)).toEqual(
      await times(20, (index) => `r${index}`),
    );
  });
});

onBeads("races with bd itself", () => {
  test("a claim made with bd between convoy's read and its write is not overwritten", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour([{ id: "a" }, { id: "b" }]);
    rig.injectFault(
      `[ -n "$WRITES" ] && rm "$RIG/bd-fault" && "$BD" update ${mol}.1 --claim --actor carol >/dev/null 2>&1`,
    );
    expect(await rig.ok("next", "--claim")).toMatchObject({
      claimed: true,
      step: { key: "b" },
      inProgress: [{ key: "a", holder: "carol" }, { key: "b" }],
    });
  });
});

onServer("clones that share a server and no lock", () => {
  function cloneOf(rig: Rig) {
    const clone = new Rig();
    clone.installBd();
    cpSync(rig.dir, clone.dir, { recursive: true, filter: (path) => path !== join(rig.dir, ".beads", "convoy") });
    return clone;
  }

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

  test("a done that was decided before a takeover changes nothing", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a", "b"));
    await rig.ok("claim", "a", "--as", "old");
    const other = cloneOf(rig);
    rig.injectFault(
      `[ -n "$WRITES" ] && touch "$RIG/project/deciding" && until [ -f "$RIG/project/go" ]; do sleep 0.02; done`,
    );
    const late = rig.start(["done", `${mol}.1`, "--as", "old", "--result", "stale"]);
    await expect.poll(() => rig.has("deciding")).toBe(true);
    await other.ok("unclaim", "a", "--force", "--as", "new");
    await other.ok("claim", "a", "--as", "new");
    rig.write("go", "");
    expect((await late.ended).json.error.code).toBe("not_holder");
    expect((await other.ok("show", "a")).step).toMatchObject({ state: "in_progress", holder: "new" });
  });
});
