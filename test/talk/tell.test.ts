import { expect, test } from "vitest";
import { isolated, steeredRepository } from "../support/repository.ts";
import { chain, onBeads, onBothStores, rulesOn, withAgents } from "../support/rig.ts";
import { startRun, steeredRig } from "../support/steering.ts";
import { bumps, reporting, TALKERS, talkingTo } from "../support/talk.ts";

const TEXT = "Use the <old> parser.\nNot $(the) new 🚚";

onBothStores("a message", (store) => {
  test("is an input of the steps that it is for, and no step of the plan", async () => {
    const rig = await rulesOn(store);
    const mol = await rig.pour([...chain("a", "b"), { id: "ok", type: "human", needs: ["b"] }]);
    expect((await rig.ok("tell", "a", TEXT)).readers).toMatchObject([{ key: "a", when: "at_start" }]);
    expect((await rig.ok("tell", mol, "For all")).readers).toMatchObject([{ key: "a" }, { key: "b" }]);
    expect(await rig.ok("claim", "a")).toMatchObject({
      inputs: [{ source: "message", result: TEXT }, { result: "For all" }],
      progress: { done: 0, total: 3 },
    });
    expect((await rig.ok("done", "a", "--result", "A", "--claim")).inputs).toMatchObject([
      { result: "A" },
      { result: "For all" },
    ]);
    expect((await rig.ok("done", "b", "--result", "B")).inputs).toMatchObject([{ result: "B" }]);
    expect(await rig.states()).toEqual({ a: "done", b: "done", ok: "ready" });

    expect(await rig.refused("tell", "a", "Late")).toMatchObject({
      code: "already_closed",
      hint: expect.stringContaining("reopen"),
    });
    expect((await rig.refused("tell", "ok", "Yes")).code).toBe("wrong_kind");
    expect((await rig.refused("tell", mol, "Late")).code).toBe("wrong_state");
    expect((await rig.ok("approve", "ok")).state).toBe("complete");
  });

  test("refuses its holder's report once, and what that said is kept", async () => {
    const rig = await rulesOn(store);
    await rig.pour(chain("a"));
    await rig.ok("claim", "a");
    expect((await rig.refused("tell", "a", " ")).code).toBe("usage");
    expect((await rig.ok("tell", "a", TEXT)).readers).toMatchObject([{ when: "at_report" }]);
    expect(await rig.refused("done", "a", "--result", "First")).toMatchObject({
      code: "outdated",
      message: expect.stringContaining(TEXT),
    });
    expect((await rig.ok("done", "a", "--result", "Second")).state).toBe("complete");
    expect((await rig.ok("show", "a")).step.result).toMatch(/First.*Second/s);
  });

  test("starts a program with no session again, with its files and at no cost", async () => {
    const { rig, fake, git } = await steeredRepository({}, store);
    const mol = await rig.pour(chain("a"), isolated({ attempts: 1 }));
    const run = startRun(rig, "--every", "0.3");
    await (await fake.next()).sh("echo 1 > early.txt");
    expect((await rig.ok("tell", "a", TEXT)).readers).toMatchObject([{ when: "on_restart" }]);
    const second = await fake.next();
    expect(second.prompt).toContain(TEXT);
    await second.done();
    expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 1 });
    expect(await git(`diff --name-only main convoy/${mol}`)).toBe("early.txt");
  });
});

onBeads("a message to an issue", () => {
  test("reaches it whether it is run by itself or with its epic, and no other step", async () => {
    const { rig, fake } = await steeredRepository({}, "beads");
    const epic = (await rig.bdJson("create", "Epic", "--type", "epic")).id;
    const ids = [];
    for (const title of ["One", "Two"]) ids.push((await rig.bdJson("create", title, "--parent", epic)).id);
    await rig.ok("tell", ids[0], "FOR-ONE");
    await rig.ok("tell", epic, "FOR-ALL");
    const run = startRun(rig, "--ready", "--jobs", "1", "--every", "0.3");
    const prompts = [];
    for (const _ of ids) {
      const worker = await fake.next();
      prompts.push(worker.prompt.match(/FOR-\w+/g).join());
      await worker.done();
    }
    await run.result();
    expect(prompts.sort()).toEqual(["FOR-ALL", "FOR-ONE,FOR-ALL"]);
  });
});

test("a report from before a message closes nothing, also if its run died in between", async () => {
  const { rig, fake } = await steeredRig();
  await rig.pour(chain("a"));
  const run = startRun(rig);
  const first = await fake.next();
  await first.sh("convoy done --result Early");
  run.child.kill("SIGKILL");
  await Promise.all([run.ended, first.gone]);
  await rig.ok("tell", "a", TEXT);
  const again = startRun(rig);
  const second = await fake.next();
  expect(second.prompt).toMatch(/old> parser.*Early/s);
  await second.done("Late");
  expect(await again.result()).toMatchObject({ verdict: "complete" });
});

withAgents("a message to a running agent", () => {
  const cases = [...TALKERS.map((name) => [name, "restricted"]), ["codex", "ask"], ["opencode", "ask"]];
  test.each(cases)("is in the next request of %s, %s, with its earlier turns", async (name, permission) => {
    const isInTurn = name === "claude" || (name === "codex" && permission === "ask");
    const waits = 'while [ ! -e "$TMPDIR/go" ]; do sleep 0.1; done';
    const { rig, model } = await talkingTo(name, (turn) => {
      if (turn.said.includes("TOLD-YOU")) return reporting(turn);
      return turn.turn === 0 ? "echo EARLIER-TURN" : "linger";
    });
    rig.write("../bin/linger", `#!/bin/sh\nbump\n${waits.replace("$TMPDIR", rig.top)}\n`, 0o755);
    await rig.pour(
      chain("a"),
      isolated({ permission: permission === "ask" ? "ask" : undefined, allow: ["linger"], attempts: 1 }),
    );
    const run = startRun(rig);
    await expect.poll(() => bumps(rig)).toBe(1);
    const before = model.turns.length;
    expect((await rig.ok("tell", "a", "TOLD-YOU")).readers).toMatchObject([
      { when: isInTurn ? "in_turn" : "on_resume" },
    ]);
    if (isInTurn) {
      // Each of the two says when it has queued a message.
      const log = async () => (await rig.sh("cat .convoy/state/runs/*/1-a/output.log")).stdout;
      await expect.poll(log).toMatch(/"state":"queued".*"state":"queued"|"id":"steer/s);
      rig.write("../go", "");
    }
    expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 1 });
    // An agent that is being ended may get one more call out.
    const told = model.turns.findIndex(({ body }) => JSON.stringify(body).includes("TOLD-YOU"));
    expect(isInTurn ? [before] : [before, before + 1]).toContain(told);
    expect(model.turns[told].outputs.join()).toContain("EARLIER-TURN");
    expect((await rig.run("logs")).stdout.match(/ a started/g)).toHaveLength(isInTurn ? 1 : 2);
  });
});
