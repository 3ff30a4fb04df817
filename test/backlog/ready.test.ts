import { expect, test } from "vitest";
import { backlogRig, UNMERGED } from "../support/backlog.ts";
import { onBeads, rigOn } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

const idsOf = (list) => list.map(({ id, mol }) => id ?? mol);

onBeads("--ready", () => {
  test("takes what bd offers by priority and age, says what it leaves alone, and a dry run writes nothing", async () => {
    const { rig, file, rows, scripted } = await backlogRig();
    const order = scripted("touch $KEY");
    const [old, urgent] = [await file("Old", "-l", "ui"), await file("Urgent", "-p", "0", "-t", "bug")];
    const epic = await file("Shop", "-t", "epic");
    const left = [
      epic,
      await file("Sam's", "--parent", epic, "--assignee", "sam"),
      await file("Sign", "-l", "human"),
      await file("Which?", "-t", "decision"),
    ];
    const later = await file("Later", "-t", "epic");
    await file("Deep", "--parent", await file("Middle", "--parent", later));
    await rig.bd("defer", later);
    const before = await rows();

    const plan = await rig.ok("run", "--ready", "--dry-run");
    expect(idsOf(plan.issues)).toEqual([urgent, old]);
    expect(idsOf([...plan.issues, ...plan.leftAlone]).sort()).toEqual(
      idsOf(await rig.bdJson("ready", "--limit", "0")).sort(),
    );
    expect(idsOf(plan.leftAlone)).toEqual(expect.arrayContaining(left));
    for (const [flags, wanted] of [
      ["--label ui", old],
      ["--exclude-label ui", urgent],
      ["--type bug", urgent],
      ["--priority 1-4", old],
      ["--limit 1", urgent],
    ])
      expect(idsOf((await rig.ok("run", "--ready", "--dry-run", ...flags.split(" "))).issues)).toEqual([wanted]);
    const declined = rig.onTerminal("run --ready");
    await declined.answer(/Urgent.*assigned to sam.*Start\?/s, "n\n");
    await declined.ended;
    expect(await rows()).toEqual(before);

    expect((await runToEnd(rig, "--ready", "--limit", "1")).verdicts).toEqual(["complete"]);
    await runToEnd(rig, "--ready");
    expect(order()).toEqual([urgent, old]);
  });

  test("a dependent starts from the branches of all that it needs, also through an epic, and lands after them", async () => {
    const { rig, git, file, inBd, scripted } = await backlogRig();
    scripted("ls > ~/saw.$KEY; case $(cat ~/prompt.$KEY) in *NOTHING*) ;; *) touch $KEY;; esac");
    const epic = await file("Shop", "-t", "epic");
    const [one, two] = [await file("One", "--parent", epic), await file("Two", "--parent", epic)];
    const outer = await file("Next", "-t", "epic", "--deps", epic);
    const empty = await file("Empty", "--parent", outer, "-d", "NOTHING");
    const last = await file("Last", "--deps", empty);
    const ids = [one, two, empty, last];

    expect((await runToEnd(rig, "--ready")).verdicts).toEqual(ids.map(() => "complete"));
    expect(rig.read(`../home/saw.${last}`)).toBe(`README.md\n${one}\n${two}\n`);
    expect(rig.read(`../home/prompt.${last}`)).toContain(`Did ${empty}`);
    expect(await inBd(...ids)).toEqual(ids.map(() => UNMERGED));
    expect(await rig.refused("land", last)).toMatchObject({ code: "not_ready" });
    await rig.ok("land", "--all", "--squash");
    expect(await inBd(...ids, epic, outer)).toEqual([...ids, epic, outer].map(() => "closed"));
    expect((await git("log --format=%s -3 --name-only")).match(/^t\w+-\S+$/gm)[0]).toBe(last);
  });

  test("blockers that conflict park their dependent, and it starts once they have landed", async () => {
    const { rig, git, file, scripted } = await backlogRig();
    const order = scripted("echo $KEY > same");
    const [one, two] = [await file("One"), await file("Two")];
    const both = await file("Both", "--deps", `${one},${two}`);
    const { molecules } = await runToEnd(rig, "--ready");
    expect([order().length, molecules.at(-1)]).toMatchObject([
      2,
      { mol: both, verdict: "parked", hint: expect.stringContaining("convoy land --all") },
    ]);
    await rig.ok("land", "--all");
    expect((await runToEnd(rig, "--ready")).verdict).toBe("complete");
    expect(await git(`merge-base --is-ancestor main convoy/${both} && echo yes`)).toBe("yes");
  });

  test("a failed issue waits for a change or a retry, and discovered work for another run", async () => {
    const { rig, file, rows, inBd, scripted } = await backlogRig();
    const order = scripted(
      "grep -q HINT ~/prompt.$KEY || { convoy fail --reason No; exit; }; touch $KEY; convoy done --result ok --found 'Tidy $(up)\n\nIt is a mess'; bd create 'By bd'; exit",
    );
    const id = await file("Hard");
    const run = () => runToEnd(rig, "--ready", "--attempts", "1");
    expect([(await run()).verdict, await inBd(id)]).toEqual(["failed", ["blocked"]]);
    expect(await run()).toMatchObject({
      code: 0,
      molecules: [],
      leftAlone: [{ id, reason: expect.stringContaining("convoy retry") }],
    });
    await rig.ok("retry", id);
    await run();
    await rig.bd("comments", "add", id, "HINT");
    expect([(await run()).verdicts, order()]).toEqual([["complete"], [id, id, id]]);

    const found = Object.values(await rows()).filter((row) => row.id !== id);
    expect(found.find(({ title }) => title === "Tidy $(up)")).toMatchObject({
      description: "It is a mess",
      dependencies: [{ depends_on_id: id, type: "discovered-from" }],
    });
    expect(found.map(({ status }) => status)).toEqual(["open", "open"]);
  });

  test("--follow takes what is filed later, and a drain lets the worker finish and starts nothing", async () => {
    const { rig, file, inBd, steer } = await backlogRig();
    const fake = await steer();
    const run = startRun(rig, "--ready", "--follow", "--every", "0.2", "--jobs", "1");
    await expect.poll(async () => (await rig.ok("runs")).runs.length).toBe(1);
    const first = await file("First");
    const worker = await fake.next();
    const second = await file("Second");
    expect(await rig.ok("stop", "--drain")).toMatchObject({ draining: true });
    await worker.sh('touch work; while [ -n "$(ls $CONVOY_WORKER/../stop)" ]; do sleep 0.05; done');
    await worker.done();
    expect([(await run.result()).verdicts, await inBd(first, second)]).toEqual([["complete"], [UNMERGED, "open"]]);
    expect([(await runToEnd(rig, "--ready", "--for", "0")).molecules, fake.starts.length]).toEqual([[], 1]);
  });

  test("two runs drain one backlog, and no issue is worked twice", async () => {
    const { rig, file, scripted } = await backlogRig();
    const order = scripted("touch $KEY");
    const ids = [];
    for (const title of "abcde") ids.push(await file(title));
    const ended = await Promise.all([0, 1].map(() => runToEnd(rig, "--ready", "--jobs", "2")));
    expect([order().sort(), idsOf(ended.flatMap(({ molecules }) => molecules)).sort()]).toEqual([ids.sort(), ids]);
  });

  test("sessions get different issues from next --ready --claim, under the project's checks", async () => {
    const { rig, file, inBd } = await backlogRig();
    const ids = [await file("One", "-p", "1"), await file("Two")];
    expect(await rig.ok("next", "--ready")).toMatchObject({ mol: ids[0], claimed: false });
    for (const [index, id] of ids.entries())
      expect(await rig.ok("next", "--ready", "--claim", "--as", `agent${index}`)).toMatchObject({
        mol: id,
        step: { key: id, checks: ["test"] },
      });
    expect(await rig.ok("next", "--ready", "--claim")).toMatchObject({ mol: null, state: "blocked" });
    await rig.ok("done", ids[0], "--as", "agent0", "--result", "ok");

    await rig.bd("close", ids[1], "--force", "--reason", "Closed by its holder");
    expect((await rig.ok("status", ids[1])).detail).toContain("not verified");
    await rig.ok("done", ids[1], "--as", "agent1");
    expect([await inBd(...ids), (await rig.ok("next", "--ready")).state]).toEqual([["closed", "closed"], "complete"]);
  });
});

test.each([
  ["run --label x", "--ready is not given"],
  ["run --ready some-id", "none can be named"],
  ["run --ready --priority high", "is no priority"],
  ["run --ready --limit 0", "no number of issues"],
  ["run --until 25:00", "no time of day"],
  ["run tour --formula bugfix", "is for issues"],
  ["next --ready", "takes its work from beads"],
])("%s is refused with its cause", async (line, cause) => {
  const rig = await rigOn();
  expect(await rig.refused(...line.split(" "))).toMatchObject({
    code: "usage",
    message: expect.stringContaining(cause),
  });
});
