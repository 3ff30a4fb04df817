import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ticketsIn } from "../soak/processes.ts";
import { steeredRepository } from "../support/repository.ts";
import { chain, formulaOf, onBeads, rigOn, rulesOn } from "../support/rig.ts";
import { runToEnd, startRun, steered, steeredRig } from "../support/steering.ts";

const command = (id: string, run = "true", more = {}) => ({ id, convoy: { run }, ...more });

describe("one checkout has one writer", () => {
  test("in the loop, a command waits for an agent that writes, of any convoy, and the agent for it", async () => {
    const rig = await rulesOn();
    const mol = await rig.pour([{ id: "edit" }, command("pack"), { id: "more" }]);
    const other = await rig.pour([command("ship")]);
    await rig.ok("claim", `${mol}.1`, "--as", "ann");
    for (const id of [`${mol}.2`, `${other}.1`])
      expect((await rig.refused("exec", id)).message).toContain("ann is at edit");
    expect(await rig.ok("next", other, "--claim")).toMatchObject({
      state: "blocked",
      reason: "working",
      claimed: false,
    });
    expect((await rig.run("wait", other, "--until", "ready", "--timeout", "0")).code).toBe(4);
    expect((await rig.ok("next", mol)).step.key).toBe("more");
    expect((await rig.ok("done", `${mol}.1`, "--result", "x", "--claim", "--as", "ann")).step.key).toBe("pack");
    expect((await rig.refused("claim", `${mol}.3`)).code).toBe("held");
    expect((await rig.ok("exec", `${other}.1`)).state).toBe("complete");
  });

  test("a claimed command keeps its turn while its gate is asked again", async () => {
    const rig = await rulesOn();
    await rig.pour([
      { id: "ok", type: "human" },
      { id: "ship", needs: ["ok"], convoy: { run: "true" } },
      command("aside"),
      { id: "late" },
    ]);
    await rig.ok("exec", "aside");
    await rig.ok("approve", "ok");
    await rig.ok("claim", "ship", "--as", "ann");
    await rig.ok("reopen", "aside", "--reason", "Again");
    await rig.ok("exec", "aside");
    expect((await rig.ok("gates")).gates).toMatchObject([{ key: "ok" }]);
    expect((await rig.refused("claim", "late", "--as", "bob")).message).toContain("must wait its turn");
  });

  test("a claimed command that made way for a step waits its turn again", async () => {
    const rig = await rulesOn();
    await rig.pour([{ id: "ship", convoy: { run: "true" } }, { id: "other" }]);
    await rig.ok("claim", "ship", "--as", "ann");
    await rig.ok("add", "First", "--key", "first", "--blocks", "ship", "--as", "ann");
    await rig.ok("claim", "other", "--as", "bob");
    await rig.ok("done", "first", "--result", "Done");
    expect((await rig.refused("exec", "ship", "--as", "ann")).message).toContain("must wait its turn");
    await rig.ok("done", "other", "--result", "Done", "--as", "bob");
    expect((await rig.ok("exec", "ship", "--as", "ann")).state).toBe("complete");
  });

  test("a claim that other convoys could not learn of is not made", async () => {
    const rig = await rulesOn();
    await rig.pour(chain("edit"));
    rig.write(".convoy/state/under-way", "");
    expect((await rig.run("claim", "edit")).text).toContain("under-way");
    expect(await rig.states()).toEqual({ edit: "ready" });
  });

  test("a claim is seen from other convoys though its note was cut short", async () => {
    const rig = await rulesOn();
    const [mol, other] = [await rig.pour(chain("edit")), await rig.pour([command("ship")])];
    await rig.ok("claim", `${mol}.1`, "--as", "ann");
    rig.write(`.convoy/state/under-way/${mol}`, "");
    expect((await rig.refused("exec", `${other}.1`)).message).toContain("ann is at edit");
  });

  test("a note that outlives its convoy does not list it as open", async () => {
    const rig = await rulesOn();
    const mol = await rig.pour(chain("edit"));
    await rig.finish("edit");
    rig.write(`.convoy/state/under-way/${mol}`, "session");
    expect((await rig.ok("list")).convoys).toEqual([]);
  });

  test("a run waits for a session in another convoy, and a session for the run's worker", async () => {
    const { rig, fake } = await steeredRig();
    const session = await rig.pour(chain("a", "b"));
    const mol = await rig.pour([{ id: "write" }, { id: "read", convoy: { readonly: true } }]);
    await rig.ok("claim", `${session}.1`, "--as", "ann");
    const run = startRun(rig, mol, "--follow");
    await (await fake.next("read")).done();
    await expect.poll(() => rig.states(mol)).toEqual({ write: "ready", read: "done" });
    await rig.ok("done", `${session}.1`, "--result", "x", "--as", "ann");
    const writer = await fake.next("write");
    expect((await rig.refused("claim", `${session}.2`)).code).toBe("held");
    await writer.done();
    await run.ended;
    expect((await rig.ok("claim", `${session}.2`)).claimed).toBe(true);
  });

  test.each([
    ["edits", "echo broken > README.md", "git checkout -q README.md"],
    ["commit", "git commit -q --allow-empty -m half", "git reset -q HEAD^"],
  ])("a failed step's %s hold the other steps until they are dealt with", async (_name, leave, mend) => {
    const { rig, fake } = await steeredRepository();
    await rig.pour([{ id: "a", priority: 0 }, { id: "b" }, command("pack")]);
    const run = startRun(rig, "--attempts", "1");
    const worker = await fake.next("a");
    await worker.sh(leave);
    await worker.exit(1);
    expect((await run.result()).stderr).toContain("a is unfinished and has left");
    expect(await rig.states()).toEqual({ a: "failed", b: "ready", pack: "ready" });
    await rig.sh(mend);
    const again = startRun(rig);
    await (await fake.next("b")).done();
    expect((await again.result()).undone).toMatchObject([{ key: "a" }]);
  });

  test("so do those of a step that failed in the loop, and not the user's own from before", async () => {
    const { rig } = await steeredRepository();
    await rig.pour([{ id: "a" }, command("pack")]);
    rig.write("mine", "");
    await rig.ok("claim", "a");
    rig.write("half", "");
    await rig.ok("fail", "a", "--reason", "stuck");
    expect((await runToEnd(rig)).stderr).toContain("has left in the checkout: half.");
    await rig.ok("skip", "a", "--reason", "It can stay");
    expect((await runToEnd(rig)).verdict).toBe("complete");
  });

  test("a step that an unfinished one waits for may work beside its edits", async () => {
    const { rig, fake } = await steeredRepository();
    await rig.pour(chain("a"));
    const run = startRun(rig);
    const worker = await fake.next("a");
    await worker.sh("touch half; convoy add first --blocks a");
    await worker.done();
    for (const key of ["first", "a"]) await (await fake.next(key)).done();
    expect((await run.result()).verdict).toBe("complete");
  });
});

onBeads("one checkout has one writer, on beads", () => {
  test.each([
    ["is killed", "kill -KILL $PPID"],
    ["seems to fail", "true"],
  ])("when a claim is stored and then %s", async (_name, fault) => {
    const rig = await rigOn("beads");
    const [mol, other] = [await rig.pour(chain("edit")), await rig.pour([command("ship")])];
    rig.injectFault(`[ -e "$RIG/cut" ] && exit 1
      if [ -n "$WRITES" ]; then "$BD" "$@" >/dev/null 2>&1; touch "$RIG/cut"; ${fault}; exit 1; fi`);
    expect((await rig.run("claim", `${mol}.1`, "--as", "ann")).code).not.toBe(0);
    rig.injectFault();
    expect((await rig.refused("exec", `${other}.1`)).message).toContain("ann is at edit");
  });

  test("when a session claims in one of a run's convoys just as the run starts a writer in another", async () => {
    const { rig, fake } = await steeredRig("beads");
    const first = await rig.pour(chain("edit"));
    const second = await rig.pour([
      { id: "ok", type: "human" },
      { id: "write", needs: ["ok"], priority: 0 },
      { id: "read", needs: ["ok"], convoy: { readonly: true } },
    ]);
    const run = startRun(rig, first, second, "--follow", "--jobs", "4", "--every", "0.2", "--retry-delay", "1h");
    await (await fake.next("edit")).exit(1);
    await expect.poll(() => run.output.stderr).toContain("failed");

    await rig.sh("mkfifo ../go");
    rig.injectFault('[ -n "$WRITES" ] && [ -n "$PAUSE" ] && touch "$RIG/paused" && cat "$RIG/go"');
    const claimed = rig.sh(`PAUSE=1 convoy claim ${first}.1 --as ann`);
    await expect.poll(() => rig.has("../paused")).toBe(true);
    await rig.bd("close", `${second}.1`, "--force");
    await expect.poll(() => ticketsIn(join(rig.dir, ".beads/convoy/lock")).map(({ pid }) => pid)).toContain(run.pid);
    rig.injectFault();
    await rig.sh(": > ../go");
    expect((await claimed).code).toBe(0);
    await fake.next("read");
    expect((await rig.states(second)).write).toBe("ready");
  });
});

describe("a checkout that changes branch", () => {
  test("is followed before the first step and when a step makes a branch, and otherwise parks the run", async () => {
    const { rig, git } = await steeredRepository();
    const mol = await rig.pour([
      command("a", "git switch -c feature"),
      { id: "ok", type: "human", needs: ["a"] },
      command("b", "true", { needs: ["ok"] }),
    ]);
    await git("switch -qc start");
    expect((await runToEnd(rig)).verdict).toBe("gated");
    await rig.ok("approve", "ok");
    await git("switch -qc other");
    expect(await runToEnd(rig)).toMatchObject({
      verdict: "parked",
      hint: `git switch feature && convoy run ${mol}, or to go on here: convoy set ${mol} branch=other`,
    });
    expect((await rig.refused("set", mol, "branch=main")).code).toBe("usage");
    await rig.ok("set", mol, "branch=other");
    expect((await runToEnd(rig)).verdict).toBe("complete");
  });

  test("under a step, to one that lacks the work, parks it too", async () => {
    const { rig } = await steeredRepository();
    await rig.pour([
      command("a", "git branch old; git commit --allow-empty -m work; git switch old"),
      command("b", "true", { needs: ["a"] }),
    ]);
    expect(await runToEnd(rig)).toMatchObject({ verdict: "parked", undone: [{ key: "b" }] });
  });
});

describe("run FORMULA resumes only the same work", () => {
  const gate = { id: "ok", type: "human" };

  test.each([
    ["an edge", formulaOf([gate, command("ship")])],
    [
      "a check",
      formulaOf([gate, command("ship", "true", { needs: ["ok"] })], {
        convoy: { checks: [{ name: "c", run: "true" }] },
      }),
    ],
    ["a setting", formulaOf([gate, { id: "ship", needs: ["ok"], convoy: { run: "true", timeout: "1m" } }])],
  ])("and stops at a change of %s, though not at set or add", async (_name, edited) => {
    const rig = await rulesOn();
    const file = rig.write("f.json", formulaOf([gate, command("ship", "true", { needs: ["ok"] })]));
    const { mol } = await rig.ok("pour", file);
    await rig.ok("set", "ship", "attempts=2");
    await rig.ok("add", "Also", "--human");
    expect((await rig.ok("run", file, "--dry-run")).molecules).toMatchObject([{ mol }]);
    rig.write("f.json", edited);
    expect(await rig.refused("run", file)).toMatchObject({
      code: "ambiguous",
      hint: expect.stringMatching(`convoy run ${mol}.*--new`),
    });
  });

  test("and stops when the branch that it reads has a new commit", async () => {
    const { rig, git } = await steeredRepository();
    await steered(rig, "reader");
    const read = (id: string, needs = []) => ({ id, needs, convoy: { readonly: true, agent: "reader" } });
    const file = rig.write("../f.json", formulaOf([read("audit"), read("report", ["audit"])]));
    await rig.ok("pour", file);
    await rig.finish("audit");
    await git("commit -q --allow-empty -m more");
    expect((await rig.refused("run", file)).message).toContain("main has other commits");
  });
});
