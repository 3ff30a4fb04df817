import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isolated, repositoryRig, steeredRepository } from "../../support/repository.ts";
import { beads, chain, onBeads, rigOn } from "../../support/rig.ts";
import { startRun, steeredRig } from "../../support/steering.ts";

const CHECKS = { convoy: { checks: [{ name: "test", run: "test -e fixed" }] } };
const checked = (id: string) => ({ id, convoy: { checks: ["test"] } });
const close = (rig, id: string, reason = "Completed") => rig.bd("close", id, "--force", "--reason", reason);

onBeads("a close in bd, outside a run", () => {
  test.each(["convoy", "bd"])(
    "of a step with checks that was claimed with %s releases nothing until it is verified",
    async (how) => {
      const rig = await rigOn("beads");
      const mol = await rig.pour([checked("a"), { id: "b", needs: ["a"] }], CHECKS);
      await (how === "bd"
        ? rig.bd("update", `${mol}.1`, "--claim", "--actor", "ann")
        : rig.ok("claim", "a", "--as", "ann"));
      await close(rig, `${mol}.1`);
      expect(await rig.ok("next", "--claim")).toMatchObject({
        state: "blocked",
        hint: expect.stringContaining(`convoy done ${mol}.1`),
      });
      expect((await rig.run("wait")).code).toBe(2);
      expect(await rig.bdJson("ready")).not.toContainEqual(expect.objectContaining({ id: `${mol}.2` }));
      expect((await rig.refused("done", "a")).code).toBe("check_failed");
      await close(rig, `${mol}.1`);
      expect(await rig.states()).toEqual({ a: "in_progress", b: "blocked" });
      rig.write("fixed", "");
      expect((await rig.ok("done", "a")).inputs).toMatchObject([{ result: "Completed" }]);
    },
  );

  test("of the last step, with work in its worktree, keeps the convoy listed until skip waives it", async () => {
    const { rig, git } = await repositoryRig({}, "beads");
    const mol = await rig.pour(chain("a"), isolated({ branch: "out" }));
    writeFileSync(join((await rig.ok("claim", "a", "--as", "ann")).worktree, "work"), "x");
    await close(rig, `${mol}.1`);
    expect((await rig.ok("list")).convoys).toMatchObject([{ mol, verdict: "stuck" }]);
    expect((await rig.ok("skip", "a", "--reason", "dropped")).state).toBe("complete");
    expect(await git("ls-tree --name-only out")).not.toContain("work");
  });

  test("is obeyed for a gate, a step that nobody began and one with nothing to verify, and not after a failure", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(
      [{ id: "ok", type: "human" }, checked("unbegun"), { id: "plain" }, checked("failed")],
      CHECKS,
    );
    for (const key of ["plain", "failed"]) await rig.ok("claim", key);
    await rig.ok("fail", "failed", "--reason", "red");
    for (const number of [1, 2, 3, 4]) await close(rig, `${mol}.${number}`);
    expect(await rig.states(mol)).toEqual({ ok: "done", unbegun: "done", plain: "done", failed: "ready" });
  });

  test("a holder whose claim was ended with bd is put out", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a"));
    await rig.ok("claim", "a", "--as", "ann");
    await rig.bd(
      "update",
      `${mol}.1`,
      "--status",
      "open",
      "--assignee",
      "",
      "--actor",
      (await rig.bdJson("show", `${mol}.1`))[0].assignee,
    );
    expect((await rig.refused("done", "a", "--result", "late", "--as", "ann")).code).toBe("not_holder");
  });
});

onBeads("a close in bd, under a run", () => {
  test("of the worker's own step is its report, which is checked, repaired and landed", async () => {
    const { rig, fake, git } = await steeredRepository({}, "beads");
    await rig.pour([checked("a")], isolated({ ...CHECKS.convoy, branch: "out" }));
    const run = startRun(rig);
    for (const [file, reason] of [
      ["work", "Built it"],
      ["fixed", "Mended it"],
    ]) {
      const worker = await fake.next("a");
      expect((await worker.sh(`touch ${file}; bd close $CONVOY_STEP --force --reason '${reason}'`)).code).toBe(0);
      await worker.exit();
    }
    expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 2 });
    expect(await git("ls-tree --name-only out")).toMatch(/fixed\nwork/);
    expect((await rig.ok("show", "a")).step.result).toBe("Built it\n\nAfter a repair: Mended it");
  });

  test("by a worker counts for nothing on any other step, while a person's counts", async () => {
    const { rig, fake } = await steeredRig("beads");
    const gates = ["beside", "persons"].map((id) => ({ id, type: "human" }));
    const mol = await rig.pour([
      { id: "a" },
      ...gates,
      { id: "after", type: "human", needs: ["a"] },
      { id: "b", needs: ["beside"] },
    ]);
    const run = startRun(rig);
    const worker = await fake.next("a");
    const short = mol.split("-").at(-1);
    for (const args of [
      `close ${mol}.2`,
      `close ${short}.2`,
      `--json update ${mol}.5 --status closed`,
      `gate resolve ${mol}.2`,
      `dep remove ${mol}.5 ${mol}.2`,
      `close ${mol}`,
    ])
      expect(await worker.sh(`bd ${args}`), args).toMatchObject({
        code: 1,
        stderr: expect.stringContaining("Nothing was changed"),
      });
    expect((await worker.sh("bd update $CONVOY_STEP --set-metadata report=$PWD/$CONVOY_STEP.md")).code).toBe(0);
    expect((await worker.sh(`bd show ${mol}.2 && bd close $(bd create Found --silent)`)).code).toBe(0);
    // Not even the real bd, by its path, passes the gate that is to judge this worker's work.
    expect((await worker.sh(`${beads.bd} close ${mol}.4 --force`)).code).toBe(0);
    await close(rig, `${mol}.3`);
    await worker.done();
    expect(await run.result()).toMatchObject({ verdict: "gated" });
    expect(await rig.states(mol)).toEqual({
      a: "done",
      beside: "ready",
      persons: "done",
      after: "ready",
      b: "blocked",
    });
  });

  test("holds no secret, and its own subtask needs no report", async () => {
    const { rig, fake } = await steeredRig("beads");
    rig.env.MY_TOKEN = "zebra-horse-9911";
    const mol = await rig.pour([{ id: "a", convoy: { checks: ["c"] } }], {
      convoy: { checks: [{ name: "c", run: "true" }] },
    });
    const run = startRun(rig);
    const worker = await fake.next();
    expect((await worker.sh("bd comments add $CONVOY_STEP $MY_TOKEN")).stderr).toContain("holds a secret");
    const subtask = "N=$(bd create Sub --parent $CONVOY_STEP --silent) && bd update $N --claim && bd close $N";
    expect((await worker.sh(`${subtask}; ${beads.bd} close $CONVOY_STEP --force --reason "By $MY_TOKEN"`)).code).toBe(
      0,
    );
    await worker.exit();
    expect(await run.result()).toMatchObject({ verdict: "complete" });
    expect((await rig.bd("comments", `${mol}.1`)).stdout).toContain("By [masked]");
  });

  test("gives way to the worker's own fail", async () => {
    const { rig, fake } = await steeredRig("beads");
    await rig.pour(chain("a"));
    const run = startRun(rig, "--attempts", "1");
    const worker = await fake.next();
    await worker.sh("bd close $CONVOY_STEP --force; convoy fail --reason 'It does not work after all'");
    await worker.exit();
    expect(await run.result()).toMatchObject({ verdict: "failed" });
  });
});
