import { describe, expect, test } from "vitest";
import { lifeOf, processRef } from "../../../src/system/processes/liveness.ts";
import { fromPs } from "../../../src/system/processes/process-table.ts";
import { chain, onAnyStore, rigOn } from "../../support/rig.ts";

onAnyStore("claims", (store) => {
  test("a killed agent's step is offered again with its inputs, and a person's claim stands", async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour([{ id: "plan" }, { id: "code", needs: ["plan"] }, { id: "docs", needs: ["plan"] }]);
    await rig.finish("plan");
    const agent = rig.agent();
    const { json: taken } = await agent.run("next", "--claim");
    await rig.ok("claim", "docs", "--as", "alice");
    expect(await rig.ok("next")).toMatchObject({ state: "blocked", reason: "working" });

    await agent.die();
    expect((await rig.run("status")).stdout).toContain(`stale claim: ${taken.step.holder} died`);
    expect((await rig.ok("doctor")).findings).toContainEqual(
      expect.objectContaining({ check: "claims", status: "warn", fix: `convoy next ${mol} --claim` }),
    );
    expect(await rig.ok("next")).toMatchObject({
      step: { key: "code", state: "ready", left: { holder: taken.step.holder, why: "died" } },
      inputs: [{ result: "plan result" }],
      inProgress: [{ key: "docs", holder: "alice" }],
    });
    expect(await rig.ok("next", "--claim", "--as", "bob")).toMatchObject({
      claimed: true,
      step: { key: "code", left: { why: "died" } },
      inputs: [{ result: "plan result" }],
    });
    expect((await rig.ok("show", "code")).history.map(({ event }) => event)).toEqual(["abandoned", "claimed"]);
  });

  test("a holder who was forced out cannot finish the step late", async () => {
    const rig = await rigOn(store);
    await rig.pour(chain("a", "b"));
    await rig.ok("claim", "a", "--as", "alice");
    expect(await rig.refused("unclaim", "a", "--as", "bob")).toMatchObject({
      exit: 5,
      code: "not_holder",
      hint: expect.stringContaining("--force"),
    });
    await rig.ok("unclaim", "a", "--as", "bob", "--force");
    expect((await rig.refused("done", "a", "--as", "alice", "--result", "late")).code).toBe("not_holder");
    await rig.ok("claim", "a", "--as", "bob");
    expect((await rig.refused("done", "a", "--as", "alice", "--result", "late")).code).toBe("not_holder");
    expect((await rig.ok("done", "a", "--as", "bob", "--result", "bob's")).inputs[0].result).toBe("bob's");
    expect((await rig.ok("show", "a")).history.flatMap(({ result }) => result ?? [])).toEqual(["late", "late"]);
  });
});

describe("holders", () => {
  test("two agents under one git user are two holders, with no set-up", async () => {
    const rig = await rigOn();
    await rig.pour(chain("a", "b"));
    const [first, second] = [rig.agent(), rig.agent()];
    expect((await first.run("claim", "a")).json.step.holder).toMatch(/^gemini:\d+@/);
    expect(await second.run("claim", "a")).toMatchObject({ code: 5, json: { error: { code: "held" } } });
    expect(await second.run("done", "a", "--result", "x")).toMatchObject({
      code: 5,
      json: { error: { code: "not_holder" } },
    });
    expect((await first.run("next")).json.inProgress[0].mine).toBe(true);
    expect((await first.run("done", "a", "--result", "x")).code).toBe(0);
  });

  test("an agent is known by its own session id, and not by one that it inherited", async () => {
    const rig = await rigOn();
    await rig.pour([{ id: "a" }, { id: "b" }]);
    const env = {
      CLAUDE_CODE_SESSION_ID: "11111111-2222-3333-4444-555555555555",
      CODEX_THREAD_ID: "019a0000-aaaa-7bbb-8ccc-dddddddddddd",
    };
    const first = rig.agent("claude", env);
    expect((await first.run("claim", "a")).json.step.holder).toBe("claude:555555555555");
    expect((await rig.agent("codex", env).run("claim", "b")).json.step.holder).toBe("codex:dddddddddddd");
    await first.die();
    const resumed = await rig.agent("claude", env).run("done", "a", "--result", "finished after a restart");
    expect(resumed.json.progress.done).toBe(1);
  });

  test("subagents with names of their own are separate holders, and die with their agent", async () => {
    const rig = await rigOn();
    const mol = await rig.pour([{ id: "a" }, { id: "b" }]);
    const agent = rig.agent();
    expect((await agent.run("next", "--claim", "--as", "sub one")).json.hint).toBe(
      `convoy done ${mol}.1 --as 'sub one' --result "<handoff>"`,
    );
    expect((await agent.run("next", "--claim", "--as", "two")).json.step.key).toBe("b");
    expect((await agent.run("done", "a", "--as", "two", "--result", "x")).code).toBe(5);
    await agent.die();
    expect(await rig.states()).toEqual({ a: "ready", b: "ready" });
  });

  test("a person is user@host, and their claim outlives their shell", async () => {
    const rig = await rigOn();
    await rig.pour(chain("a", "b"));
    // Orphaned first, in case an agent is running these tests.
    const { json } = await rig.sh("parent=$$; (while kill -0 $parent 2>/dev/null; do :; done; exec convoy claim a) &");
    expect(json.step.holder).toMatch(/^[^:]+@.+$/);
    expect((await rig.ok("next")).inProgress).toMatchObject([{ holder: json.step.holder }]);
  });

  test("a claim is not re-entrant, and a token must be that of the present claim", async () => {
    const rig = await rigOn();
    await rig.pour(chain("a", "b"));
    const { token } = (await rig.start(["claim", "a"], { env: { CONVOY_ACTOR: "bot" } }).ended).json;
    expect(await rig.refused("claim", "a", "--as", "bot")).toMatchObject({ exit: 5, code: "held" });
    await rig.ok("unclaim", "a", "--as", "bot", "--token", token);
    await rig.ok("claim", "a", "--as", "bot");
    for (const verb of [["done", "--result", "x"], ["fail", "--reason", "x"], ["unclaim"]]) {
      expect(await rig.refused(...verb, "a", "--as", "bot", "--token", token)).toMatchObject({
        exit: 5,
        code: "not_holder",
      });
    }
    for (const name of ["", "a#b", "a\nb"]) expect((await rig.refused("next", "--as", name)).code).toBe("usage");
  });
});

describe("proof of death", () => {
  const me = processRef(process.pid);
  const LONG_AGO = 0;

  test("a reused pid is not the process that was recorded", () => {
    expect(lifeOf(me, Date.now())).toBe("alive");
    expect(lifeOf({ ...me, start: "1" }, Date.now())).toBe("dead");
  });

  test("a process on another host or in another namespace is never taken for dead", () => {
    for (const elsewhere of [{ host: "other" }, { machine: "other" }, { namespace: "pid:[1]" }]) {
      expect(lifeOf({ ...me, start: "1", ...elsewhere }, LONG_AGO)).toBe("unknown");
    }
  });

  test.skipIf(process.platform !== "linux")("a reboot ends a claim only if it came after the claim", () => {
    expect(lifeOf({ ...me, boot: "other" }, LONG_AGO)).toBe("dead");
    expect(lifeOf({ ...me, boot: "other" }, Date.now())).toBe("unknown");
  });

  test("ps gives the same facts where there is no /proc", () => {
    expect(fromPs(process.pid)).toMatchObject({
      parent: process.ppid,
      isZombie: false,
      start: expect.stringMatching(/\d\d:\d\d:\d\d \d{4}$/),
    });
  });
});

test("a holder who was forced out cannot finish late, however many held the step since", async () => {
  const rig = await rigOn();
  await rig.pour(chain("a"));
  for (const holder of ["ann", "bob"]) {
    await rig.ok("claim", "a", "--as", holder);
    await rig.ok("unclaim", "a", "--force", "--as", "cy");
  }
  expect((await rig.refused("done", "a", "--result", "late", "--as", "ann")).code).toBe("not_holder");
  await rig.ok("claim", "a", "--as", "ann");
  await rig.ok("unclaim", "a", "--as", "ann");
  expect((await rig.ok("done", "a", "--result", "anew", "--as", "ann")).state).toBe("complete");
});
