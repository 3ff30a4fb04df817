import { expect, test } from "vitest";
import { chain, independent, long, onBeads, onEveryStore, rigOn } from "../support/rig.ts";

const times = (length: number, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));

onEveryStore("races", (store) => {
  test("of 16 processes that claim one step under one git user, one exits 0 and fifteen exit 5", async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour(chain("a", "b"));
    const results = await times(16, () => rig.run("claim", `${mol}.1`));
    expect(results.map(({ code }) => code).sort()).toEqual([0, ...Array(15).fill(5)]);
    expect((await rig.ok("show", "a")).token).toBe(results.find(({ code }) => code === 0).json.token);
  });

  const size = store === "local" || long ? 100 : 16;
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
