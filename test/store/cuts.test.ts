import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { onEveryStore, type Rig, rigOn } from "../support/rig.ts";

const STEPS = [{ id: "build" }, { id: "ok", type: "human", needs: ["build"] }, { id: "ship", needs: ["ok"] }];

/** Runs a command and cuts it after its nth write. False if it has fewer writes than that. */
const CUTTERS = {
  // Each write is a row, so a cut is a prefix of the rows. Half of the next is left behind too.
  async local(rig: Rig, mol: string, args: string[], writes: number) {
    const [open, finished] = ["open", "finished"].map((shelf) => `.convoy/state/${shelf}/${mol}.jsonl`);
    const rows = () => rig.read(rig.has(open) ? open : finished).split(/(?<=\n)/);
    const kept = rows().length + writes;
    await rig.ok(...args);
    const all = rows();
    if (all.length < kept) return false;
    rmSync(join(rig.dir, finished), { force: true });
    rig.write(open, all.slice(0, kept).join("") + (all[kept]?.slice(0, 40) ?? ""));
    return true;
  },

  async beads(rig: Rig, _mol: string, args: string[], writes: number) {
    rig.write("../writes", "");
    rig.injectFault(`if [ -n "$WRITES" ]; then
      echo >> "$RIG/writes"
      if [ $(wc -l < "$RIG/writes") -eq ${writes} ]; then "$BD" "$@" >/dev/null 2>&1; kill -KILL $PPID; exit; fi
    fi`);
    const { signal } = await rig.run(...args);
    rig.injectFault();
    return signal === "SIGKILL";
  },
};

onEveryStore("a change that is cut after each of its writes", (store) => {
  /** What the store itself holds, with nothing of convoy's rules applied. */
  async function stored(rig: Rig, mol: string) {
    const file = ["open", "finished"].map((shelf) => `.convoy/state/${shelf}/${mol}.jsonl`).find(rig.has);
    const rows = file
      ? rig
          .read(file)
          .trim()
          .split("\n")
          .map((line) => JSON.parse(line))
      : await rig.bdJson("list", "--all", "--include-gates", `--label=convoy:${mol}`);
    return Object.fromEntries(rows.map((row) => [row.metadata.convoy.key ?? "root", row]));
  }

  /** Readers that cannot write must give the answer of the finished change too. */
  async function readWithoutWriting(rig: Rig, mol: string) {
    rig.injectFault('[ -n "$WRITES" ] && exit 1');
    const { json } = await (store === "local" ? rig.readOnly("next", mol) : rig.run("next", mol));
    rig.injectFault();
    return json;
  }

  async function eachCut(command: (mol: string) => string[], answer, check, { mayBeFenced = false } = {}) {
    const rig = await rigOn(store);
    for (let writes = 1; ; writes++) {
      const mol = await rig.pour(STEPS);
      await rig.ok("done", `${mol}.1`, "--result", "first build");
      if (!(await CUTTERS[store](rig, mol, command(mol), writes))) return writes - 1;
      // On a server, the first write only shows that the convoy is as it was read. A cut there has changed nothing.
      if (mayBeFenced && writes === 1 && Object.keys(await stored(rig, mol)).length === STEPS.length + 1) {
        expect(await rig.ok("next", mol)).toMatchObject({ state: "gate", step: { key: "ok" } });
        continue;
      }
      expect(await readWithoutWriting(rig, mol), `before it is finished, cut at ${writes}`).toMatchObject(answer);
      expect(await rig.ok("next", mol), `cut at ${writes}`).toMatchObject(answer);
      await check(rig, mol, await stored(rig, mol));
    }
  }

  test("a rework passes no gate, loses no result, and is finished by the next command", async () => {
    const cuts = await eachCut(
      (mol) => ["reject", `${mol}.2`, "--reason", "redo", "--rework", "build"],
      { state: "step", step: { key: "build" }, inputs: [{ result: "redo" }], gates: [] },
      async (rig: Rig, mol, { root, build, ok }) => {
        expect([
          build.status,
          ok.status,
          root.metadata.convoy_state.reopening,
          ok.metadata.convoy_state.reworks,
        ]).toEqual(["open", "open", undefined, 1]);
        expect((await rig.ok("show", `${mol}.1`)).history).toMatchObject([
          { event: "reopened", result: "first build" },
        ]);
      },
    );
    // The local store writes a comment and the update after it as one row.
    expect(cuts).toBe(store === "local" ? 4 : 6);
  });

  test("a cancel passes no gate, loses no result, and is finished by the next command", async () => {
    const cuts = await eachCut(
      (mol) => ["cancel", mol, "--reason", "dropped"],
      { state: "blocked", reason: "cancelled", ready: [], gates: [] },
      async (_rig, _mol, rows) => {
        const reasons = ["build", "ok", "ship", "root"].map((key) => rows[key].close_reason);
        expect(reasons).toEqual(["first build", ...Array(3).fill("Cancelled: dropped")]);
      },
    );
    expect(cuts).toBeGreaterThanOrEqual(3);
  });

  test("an add passes no gate, and is finished by the next command", async () => {
    const cuts = await eachCut(
      (mol) => ["add", "Audit", "--mol", mol, "--needs", "build", "--blocks", "ok"],
      { state: "step", step: { key: "audit" }, inputs: [{ result: "first build" }], gates: [] },
      async (_rig, _mol, { root, ok, audit }) => {
        expect(root.metadata.convoy_state.added).toEqual([audit.id]);
        expect(ok.dependencies).toContainEqual(expect.objectContaining({ depends_on_id: audit.id, type: "blocks" }));
      },
      { mayBeFenced: store === "beads" },
    );
    expect(cuts).toBeGreaterThanOrEqual(2);
  });

  test("a last done that is cut before the root closes is finished by the next command", async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour([{ id: "only" }]);
    await rig.ok("claim", "only");
    expect(await CUTTERS[store](rig, mol, ["done", "only", "--result", "kept"], 1)).toBe(true);
    expect((await rig.ok("list")).convoys).toEqual([]);
    expect(await stored(rig, mol)).toMatchObject({ root: { status: "closed" }, only: { close_reason: "kept" } });
  });
});
