import { expect, test } from "vitest";
import { backlogRig, UNMERGED } from "../support/backlog.ts";
import { chain, formulaOf, onBeads } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

onBeads("an issue or epic that is named", () => {
  test("one issue gets the project's rules and no bead beside it, and closes only when its work is in the base", async () => {
    const { rig, git, checkout, file, rows, inBd, steer } = await backlogRig();
    rig.configure('review = "fast"');
    const fake = await steer();
    const epic = await file("Shop", "-t", "epic", "-d", "GOAL");
    const fields = [
      "-d",
      "TEXT",
      "--design",
      "DESIGN",
      "--acceptance",
      "ACCEPT",
      "--notes",
      "NOTES",
      "--assignee",
      "sam",
    ];
    const id = await file("Add a basket", "--parent", epic, ...fields);
    await rig.bd("comments", "add", id, "COMMENT");
    const whole = {
      design: "DESIGN",
      acceptance: "ACCEPT",
      notes: "NOTES",
      comments: [{ text: "COMMENT" }],
      groups: [{ description: "GOAL" }],
    };
    expect([await rig.ok("next", id), await rig.ok("show", id, "--mol", id)]).toMatchObject([
      { step: whole },
      { step: whole },
    ]);
    const before = await checkout();

    const run = startRun(rig, id);
    const first = await fake.next();
    expect(first.prompt).toMatch(/GOAL.*TEXT.*DESIGN.*ACCEPT.*NOTES.*COMMENT/s);
    await first.sh("touch basket broken");
    await first.done();
    const second = await fake.next();
    await second.sh("rm broken");
    await second.done("It is in basket");
    const reviewer = await fake.next();
    expect(reviewer.prompt).toMatch(/ACCEPT.*COMMENT.*acceptance criteria one by one/s);
    await reviewer.done("PASS: fine");
    expect(await run.result()).toMatchObject({ mol: id, verdict: "complete", branch: `convoy/${id}` });
    expect([await checkout(), await inBd(id, epic)]).toEqual([before, ["in_progress sam convoy:unmerged", "open"]]);
    expect((await rig.bdJson("comments", id)).at(-1).text).toMatch(new RegExp(`convoy/${id}.*It is in basket`, "s"));
    expect((await rig.ok("list")).unmerged).toMatchObject([{ mol: id }]);

    await rig.ok("land");
    expect([await git("ls-files basket"), await inBd(id, epic)]).toEqual(["basket", ["closed sam", "closed"]]);
    const after = await rows();
    expect([Object.keys(after).length, after[id]]).toMatchObject([
      2,
      {
        description: "TEXT",
        design: "DESIGN",
        acceptance_criteria: "ACCEPT",
        notes: "NOTES",
        close_reason: expect.stringContaining("It is in basket"),
      },
    ]);
  });

  test("an epic of any depth has one branch and its final checks, and a merge by hand closes all of it", async () => {
    const { rig, git, file, rows, inBd, scripted } = await backlogRig();
    rig.write(
      ".convoy/config.toml",
      'checks = [{ name = "all", when = "final", run = "test $(ls *.txt | wc -l) = 3" }]',
    );
    await rig.ok("trust", "--yes");
    const order = scripted("ls > ~/saw.$KEY; touch $KEY.txt");
    const epic = await file("Shop", "-t", "epic");
    const feature = await file("Basket", "-t", "feature", "--parent", epic);
    const task = await file("Items", "--parent", feature);
    const [add, remove] = [await file("Add", "--parent", task), await file("Remove", "--parent", task)];
    const last = await file("Pay", "--parent", epic, "--deps", feature);
    const ids = [epic, feature, task, add, remove, last];

    expect(await runToEnd(rig, epic)).toMatchObject({ verdict: "complete" });
    expect([order().at(-1), rig.read(`../home/saw.${last}`)]).toEqual([last, `README.md\n${add}.txt\n${remove}.txt\n`]);
    expect((await rig.ok("show", "final-checks", "--mol", epic)).checks).toMatchObject([
      { name: "all", status: "passed" },
    ]);
    expect([await inBd(...ids), Object.keys(await rows()).length]).toEqual([ids.map(() => UNMERGED), 6]);
    await git(`merge -q --squash convoy/${epic} && git commit -qm mine && git branch -qD convoy/${epic}`);
    expect([(await rig.ok("list")).unmerged, await inBd(...ids)]).toEqual([[], ids.map(() => "closed")]);
  });

  test("a Gas Town convoy runs what it tracks, which keeps its parent, and one that it cannot read keeps it incomplete", async () => {
    const { rig, file, rows, inBd, scripted } = await backlogRig();
    const order = scripted("touch $KEY");
    await rig.bd("config", "set", "types.custom", "convoy");
    const [convoy, epic] = [await file("Ship", "-t", "convoy"), await file("Shop", "-t", "epic")];
    const members = [await file("One", "--parent", epic), await file("Two")];
    for (const id of members) await rig.bd("dep", "add", convoy, id, "-t", "tracks");
    expect((await runToEnd(rig, convoy, "--land")).verdict).toBe("complete");
    expect([order().sort(), await inBd(convoy, ...members)]).toEqual([
      members.toSorted(),
      ["closed", "closed", "closed"],
    ]);
    expect((await rows())[members[0]].dependencies).toMatchObject([{ depends_on_id: epic, type: "parent-child" }]);

    const far = await file("Far", "-t", "convoy");
    await rig.bd("dep", "add", far, "external:other:thing", "-t", "tracks");
    expect(await rig.ok("status", far)).toMatchObject({ reason: "incomplete", missing: ["external:other:thing"] });
  });

  test("--formula takes an issue through a workflow, whose gate and rework are the issue's", async () => {
    const { rig, git, file, inBd, scripted } = await backlogRig();
    scripted("echo $KEY >> log");
    const steps = [
      { id: "fix", description: "Mend {{bug}}" },
      { id: "ok", type: "human", needs: ["fix"], convoy: { rework: "fix" } },
    ];
    const formula = rig.write("../flow.json", formulaOf(steps, { vars: { bug: { required: true } } }));
    const id = await file("It crashes", "--acceptance", "ACCEPT");
    expect((await runToEnd(rig, id, "--formula", formula)).verdict).toBe("gated");
    expect(rig.read("../home/prompt.fix")).toMatch(new RegExp(`ACCEPT.*Mend The issue ${id}: It crashes`, "s"));
    expect([(await rig.ok("gates")).gates, await inBd(id)]).toMatchObject([[{ mol: id }], ["in_progress"]]);
    await rig.ok("reject", "ok", "--reason", "More");
    await runToEnd(rig, "--ready");
    await rig.ok("approve", "ok");
    expect(await inBd(id)).toEqual([UNMERGED]);
    await rig.bd("update", id, "-d", "NEWER");
    expect([(await runToEnd(rig, "--ready")).verdict, rig.read("../home/prompt.fix")]).toEqual([
      "gated",
      expect.stringContaining("NEWER"),
    ]);
    await rig.ok("approve", "ok");
    await rig.ok("land");
    expect([await git("show main:log"), await inBd(id)]).toEqual(["fix\nfix\nfix", ["closed"]]);
  });

  test("--isolation none works in the checkout, and an issue that is opened again starts afresh", async () => {
    const { rig, git, file, inBd, scripted } = await backlogRig();
    scripted("echo more >> work");
    const id = await file("Grow");
    expect([(await runToEnd(rig, id, "--isolation", "none")).branch, rig.read("work"), await inBd(id)]).toEqual([
      null,
      "more\n",
      ["closed"],
    ]);
    await git("add work && git commit -qm work");
    for (const branch of [`convoy/${id}`, `convoy/${id}-3`]) {
      await rig.bd("reopen", id);
      expect([(await runToEnd(rig, id)).branch, await inBd(id)]).toEqual([branch, [UNMERGED]]);
      await rig.ok("land");
    }
    expect([rig.read("work"), await inBd(id)]).toEqual(["more\nmore\nmore\n", ["closed"]]);
  });

  test("an agent's word that nothing needed changing closes the issue only by a landing", async () => {
    const { rig, file, inBd, scripted } = await backlogRig();
    scripted("true");
    const id = await file("Done already?");
    expect((await runToEnd(rig, id)).unchanged).toEqual([id]);
    expect([(await rig.ok("report", "--since", "1h")).unmerged, await inBd(id)]).toMatchObject([
      [{ mol: id, changes: { files: 0 } }],
      [UNMERGED],
    ]);
    await rig.ok("land", "--all");
    expect(await inBd(id)).toEqual(["closed"]);
  });

  test("a failure, a cancel and a deleted branch give the issue back to its assignee, and never close it", async () => {
    const { rig, git, file, inBd, scripted } = await backlogRig();
    scripted("touch work; test -e ~/able || { convoy fail --reason No; exit; }");
    const epic = await file("Shop", "-t", "epic");
    const id = await file("Sign", "--parent", epic, "--assignee", "sam");
    expect([(await runToEnd(rig, epic, "--attempts", "1")).verdict, await inBd(id)]).toEqual([
      "failed",
      ["blocked sam"],
    ]);
    expect((await rig.refused("run", id)).message).toBe(`${id} is a step of ${epic}, not a convoy.`);
    await rig.ok("cancel", epic, "--reason", "Later");
    expect(await inBd(epic, id)).toEqual(["open", "open sam"]);

    rig.write("../home/able", "");
    const { verdict, branch } = await runToEnd(rig, epic);
    expect([verdict, await inBd(epic)]).toEqual(["complete", [UNMERGED]]);
    await git(`branch -qD ${branch}`);
    await rig.ok("list");
    expect(await inBd(epic, id)).toEqual(["open", "open sam"]);
  });

  test("a child that is attached through bd gets the config's checks at its first claim", async () => {
    const { rig, file } = await backlogRig();
    const mol = await rig.pour(chain("a"));
    const child = await file("Attached", "--parent", mol);
    expect((await rig.ok("claim", child)).step.checks).toEqual(["test"]);
    rig.write("broken", "");
    expect(await rig.refused("done", child, "--result", "ok")).toMatchObject({ code: "check_failed" });
  });

  test("an open epic is in view, and next does not call it complete", async () => {
    const { rig, file } = await backlogRig();
    await rig.pour(chain("a"));
    await rig.finish("a");
    const epic = await file("Shop", "-t", "epic");
    await file("One", "--parent", epic);
    expect([(await rig.run()).stdout, (await rig.refused("next")).hint]).toEqual([
      expect.stringContaining(epic),
      expect.stringContaining(`convoy next ${epic}`),
    ]);
    await rig.ok("next", epic, "--claim");
    expect(await rig.ok("list")).toMatchObject({ convoys: [{ mol: epic }], epics: [] });
    expect((await rig.ok("next")).mol).toBe(epic);
  });

  test("after a cut at any write of a landing's close, the next look leaves the issue closed", async () => {
    const { rig, git, file, inBd, scripted } = await backlogRig();
    scripted("touch $KEY");
    for (let cut = 1, wasCut = true; wasCut; cut++) {
      const id = await file(`Cut ${cut}`, "--assignee", "sam");
      await runToEnd(rig, id);
      await git(`merge -q convoy/${id}`);
      rig.write("../writes", "");
      rig.injectFault(
        `[ -z "$WRITES" ] || { echo >> $RIG/writes; [ $(wc -l < $RIG/writes) != ${cut} ] || { kill -9 $PPID; exit 1; }; }`,
      );
      wasCut = (await rig.run("list")).code !== 0;
      rig.injectFault();
      await rig.ok("list");
      expect([cut, await inBd(id)]).toEqual([cut, ["closed sam"]]);
      expect(wasCut || cut > 2).toBe(true);
    }
  });
});
