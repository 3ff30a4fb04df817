import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { backlogRig, UNMERGED } from "../support/backlog.ts";
import { onBeads } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

/** A worker that has begun an issue, alone or inside an epic. */
async function atWork(shape: string) {
  const backlog = await backlogRig();
  const fake = await backlog.steer();
  const epic = shape === "in an epic" ? await backlog.file("Shop", "-t", "epic") : undefined;
  const id = await backlog.file("Basket", "--assignee", "sam", ...(epic ? ["--parent", epic] : []));
  const mol = epic ?? id;
  const run = startRun(backlog.rig, mol, "--every", "0.2", "--attempts", "1");
  const worker = await fake.next();
  await worker.sh("touch half");
  return { ...backlog, fake, id, mol, run, worker };
}

for (const shape of ["alone", "in an epic"]) {
  onBeads(`with bd, on an issue ${shape}`, () => {
    test("a close stops its worker, keeps its work and lands nothing", async () => {
      const { rig, git, id, run, worker, inBd } = await atWork(shape);
      await rig.bd("close", id, "--force", "--reason", "Not needed");
      await worker.gone;
      await run.ended;
      await rig.ok("land", "--all");
      expect([await inBd(id), existsSync(join(worker.cwd, "half")), await git("ls-files half")]).toEqual([
        ["closed sam"],
        true,
        "",
      ]);
    });

    test("a deferral stops its worker, and the next one goes on from its files", async () => {
      const { rig, fake, id, mol, run, worker, inBd } = await atWork(shape);
      await rig.bd("defer", id);
      await worker.gone;
      await run.ended;
      await runToEnd(rig, mol);
      expect([await inBd(id), fake.starts.length]).toEqual([["deferred sam"], 1]);
      await rig.bd("undefer", id);
      const again = startRun(rig, mol, "--attempts", "1");
      const next = await fake.next();
      expect((await next.sh("ls half")).code).toBe(0);
      await next.done();
      expect((await again.result()).verdict).toBe("complete");
    });

    test("a comment or a new text reaches a worker before anything lands, at no cost in attempts", async () => {
      const { rig, git, fake, id, mol, run, worker } = await atWork(shape);
      await rig.bd("comments", "add", id, "Use NETS");
      const second = await fake.next();
      await worker.gone;
      expect(second.prompt).toContain("Use NETS");
      await second.sh(`bd comments add ${id} "My own"`);
      await rig.bd("update", id, "--acceptance", "It holds WATER");
      const third = await fake.next();
      expect([third.prompt.includes("It holds WATER"), third.prompt.includes("My own")]).toEqual([true, false]);
      await third.sh(`bd comments add ${id} "My own again"`);
      await third.done();
      expect([(await run.result()).verdict, fake.starts.length]).toEqual(["complete", 3]);

      await rig.bd("comments", "add", id, "Looks good");
      expect((await rig.ok("status", mol)).verdict).toBe("complete");
      await rig.bd("update", id, "--description", "It must fold");
      expect([(await rig.ok("land", "--all")).molecules, await git("ls-files half")]).toEqual([[], ""]);
      expect((await rig.ok("next", mol)).step).toMatchObject({ key: id, description: "It must fold" });
    });

    test("its worker's own close is a report, and it changes no other issue", async () => {
      const { id, run, worker, file, inBd } = await atWork(shape);
      const other = await file("Other");
      for (const call of [`close ${other}`, `update ${id} --notes x`])
        expect((await worker.sh(`bd ${call}`)).code).toBe(1);
      expect((await worker.sh(`bd close ${id} --reason "It is in half"`)).code).toBe(0);
      await worker.exit();
      expect([(await run.result()).verdict, await inBd(id, other)]).toEqual([
        "complete",
        ["in_progress sam convoy:unmerged", "open"],
      ]);
    });
  });
}

onBeads("with bd, on finished work", () => {
  test("an issue that a person closes is not landed, and its dependent does not get its work", async () => {
    const { rig, git, file, inBd, scripted } = await backlogRig();
    scripted("touch $KEY");
    const id = await file("Doubtful");
    const after = await file("After", "--deps", id);
    await runToEnd(rig, id);
    await rig.bd("close", id, "--force", "--reason", "Wrong idea");
    await runToEnd(rig, "--ready");
    expect(await inBd(after)).toEqual([UNMERGED]);
    await rig.ok("land", "--all");
    expect([await git(`ls-files ${id} ${after}`), await inBd(id, after)]).toEqual([after, ["closed", "closed"]]);
    expect(await git(`ls-tree --name-only convoy/${id} ${id}`)).toBe(id);
  });

  test("finished work is not landed while it is blocked, or once what it builds on is given up, and each hint leads on", async () => {
    const { rig, git, file, inBd, scripted } = await backlogRig();
    scripted("touch $KEY");
    const [held, dropped] = [await file("Held"), await file("Dropped")];
    const above = await file("Above", "--deps", dropped);
    await runToEnd(rig, "--ready");
    await rig.bd("update", held, "--status", "blocked");
    await rig.bd("close", dropped, "--reason", "Not wanted");
    expect(await rig.ok("land", "--all")).toMatchObject({
      molecules: [],
      warnings: [expect.any(String), expect.any(String)],
    });
    expect(await inBd(held)).toEqual(["blocked convoy:unmerged"]);
    for (const id of [held, above]) await rig.sh((await rig.refused("land", id)).hint.replace(/.*work: /, ""));
    await rig.ok("land", "--all");
    expect((await git("ls-files 't*'")).split("\n")).toEqual([held, above].sort());
  });

  test("a step of an epic has the code of a blocker that a person did on the base meanwhile", async () => {
    const { rig, git, file, scripted } = await backlogRig();
    scripted("ls > ~/saw.$KEY; touch $KEY");
    const epic = await file("Shop", "-t", "epic");
    const mine = await file("Mine");
    await file("First", "--parent", epic);
    const last = await file("Last", "--parent", epic, "--deps", mine);
    expect((await runToEnd(rig, epic)).verdict).toBe("waiting");
    rig.write("by-hand", "");
    await git("add by-hand && git commit -qm mine");
    await rig.bd("close", mine);
    expect([(await runToEnd(rig, epic)).verdict, rig.read(`../home/saw.${last}`)]).toEqual([
      "complete",
      expect.stringContaining("by-hand"),
    ]);
  });
});
