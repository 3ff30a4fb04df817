import { describe, expect, test } from "vitest";
import { chain, onBothStores, rulesOn } from "../../support/rig.ts";

const AWKWARD = "-rf --force\n\"double\" 'single' `tick` $(touch pwned) $HOME\r\n\\n\t<b>&</b> 🎉 {{x}}\n\n";

onBothStores("the loop", (store) => {
  test("next, claim and done hand a result on, and the last done completes the convoy", async () => {
    const rig = await rulesOn(store);
    const mol = await rig.pour([
      { id: "design" },
      { id: "build", needs: ["design"], description: "Build it." },
      { id: "docs", needs: ["design"] },
    ]);
    await rig.ok("done", "design", "--result", "see docs/plan.md");
    await rig.ok("claim", "docs", "--as", "bob");
    const build = { id: `${mol}.2`, key: "build", title: "Do build", kind: "agent", state: "ready" };
    const inputs = [{ id: `${mol}.1`, key: "design", title: "Do design", result: "see docs/plan.md" }];
    expect((await rig.run("next")).json).toEqual({
      mol,
      state: "step",
      claimed: false,
      step: { ...build, description: "Build it." },
      inputs,
      ready: [build],
      gates: [],
      inProgress: [
        {
          id: `${mol}.3`,
          key: "docs",
          title: "Do docs",
          kind: "agent",
          state: "in_progress",
          holder: "bob",
          mine: false,
          since: expect.any(String),
        },
      ],
      failed: [],
      progress: { done: 1, total: 3 },
      hint: `convoy claim ${mol}.2`,
    });

    const claimed = await rig.ok("claim", `${mol}.2`);
    expect(claimed).toMatchObject({
      state: "step",
      claimed: true,
      token: expect.stringMatching(/^\w{10}$/),
      step: { key: "build", mine: true },
      inputs,
      ready: [],
    });
    expect(await rig.ok("next")).toMatchObject({ state: "blocked", reason: "working", hint: `convoy show ${mol}.2` });
    expect(await rig.ok("done", "build", "--result", "built", "--token", claimed.token)).toMatchObject({
      state: "blocked",
      detail: expect.stringContaining("docs (bob"),
    });
    expect(await rig.ok("done", "docs", "--result", "written", "--as", "bob")).toMatchObject({
      state: "complete",
      progress: { done: 3, total: 3 },
    });
    expect((await rig.ok("list")).convoys).toEqual([]);
    expect(await rig.ok("next")).toMatchObject({ mol, state: "complete", fallback: true });
  });

  test("a result arrives unchanged in every dependent's inputs, also across a gate", async () => {
    const rig = await rulesOn(store);
    await rig.pour([
      { id: "a" },
      { id: "direct", needs: ["a"] },
      { id: "gate", type: "human", needs: ["a"] },
      { id: "later", needs: ["gate"] },
    ]);
    expect((await rig.ok("done", "a", "--result", AWKWARD)).inputs).toMatchObject([{ key: "a", result: AWKWARD }]);
    await rig.ok("approve", "gate", "--note", `yes ${AWKWARD}`);
    expect((await rig.ok("claim", "later")).inputs).toMatchObject([
      { key: "a", result: AWKWARD },
      { key: "gate", result: `yes ${AWKWARD}`, source: "gate" },
    ]);
    expect(rig.has("pwned")).toBe(false);
  });

  test("a second done succeeds with the same text and is refused with other text", async () => {
    const rig = await rulesOn(store);
    await rig.pour(chain("a", "b"));
    await rig.finish("a", "a");
    expect(await rig.refused("done", "a", "--result", "other")).toMatchObject({ exit: 5, code: "already_closed" });
    expect((await rig.ok("next")).inputs[0].result).toBe("a result");
  });

  test("the largest step can take the largest result and reasons, and be reopened", async () => {
    const rig = await rulesOn(store);
    const [result, reason] = ["<".repeat(2666), "&".repeat(666)];
    await rig.pour(
      [
        { id: "a", description: "<".repeat(5333), notes: "n".repeat(2600), convoy: { checks: ["*"] } },
        { id: "b", needs: ["a"] },
      ],
      {
        convoy: {
          checks: Array.from({ length: 12 }, (_, index) => ({ name: `${index}`.padEnd(40, "c"), run: "true" })),
        },
      },
    );
    expect(await rig.refused("done", "a", "--result", `${result}<`)).toMatchObject({
      exit: 1,
      code: "too_large",
      hint: expect.stringContaining("in a file"),
    });
    await rig.ok("done", "a", "--result", result);
    await rig.ok("reopen", "a", "--reason", reason);
    await rig.ok("fail", "a", "--reason", reason);
    await rig.ok("retry", "a");
    await rig.ok("claim", "a", "--as", "n".repeat(120));
    await rig.ok("done", "a", "--result", result, "--as", "n".repeat(120));
    await rig.ok("reopen", "a", "--reason", "again");
    const { step, history } = await rig.ok("show", "a");
    expect(step.state).toBe("ready");
    expect(history.filter((event) => event.result === result)).toHaveLength(2);
  });

  test("a failed step releases nothing, and its reason is an input of the retry", async () => {
    const rig = await rulesOn(store);
    const mol = await rig.pour(chain("review", "push"));
    await rig.ok("fail", "review", "--reason", "found a hole");
    expect(await rig.ok("next")).toMatchObject({
      state: "blocked",
      reason: "failed",
      ready: [],
      failed: [{ key: "review", reason: "found a hole" }],
      hint: `convoy retry ${mol}`,
    });
    expect(await rig.refused("claim", "push")).toMatchObject({ exit: 5, code: "not_ready" });
    expect((await rig.run("wait")).code).toBe(2);
    expect((await rig.ok("retry", "--open")).retried).toMatchObject([{ key: "review", state: "ready" }]);
    expect((await rig.ok("next")).inputs).toMatchObject([{ result: "found a hole", source: "failure" }]);
  });

  test("with several convoys open, a key needs --mol and an id does not", async () => {
    const rig = await rulesOn(store);
    const [first, second] = [await rig.pour(chain("a", "b")), await rig.pour(chain("a", "b"))];
    const error = await rig.refused("next");
    expect(error).toMatchObject({ exit: 1, code: "ambiguous" });
    expect(error.message).toContain(first);
    expect(error.message).toContain(second);
    expect((await rig.refused("claim", "a")).code).toBe("ambiguous");
    expect((await rig.ok("claim", "a", "--mol", second)).mol).toBe(second);
    expect((await rig.ok("claim", `${first}.1`)).mol).toBe(first);
    expect((await rig.refused("done", `${first}.1`, "--mol", second, "--result", "x")).code).toBe("not_found");
  });
});

describe("the loop", () => {
  test("ready steps are ordered by priority, then formula order", async () => {
    const rig = await rulesOn();
    await rig.pour([{ id: "z" }, { id: "late", priority: 3 }, { id: "a" }, { id: "urgent", priority: 0 }]);
    expect((await rig.ok("next")).ready.map(({ key }) => key)).toEqual(["urgent", "z", "a", "late"]);
  });

  test("done refuses an empty result, a missing one, and a flag in place of one", async () => {
    const rig = await rulesOn();
    await rig.pour(chain("a", "b"));
    for (const flags of [
      ["--result", " \n"],
      [],
      ["--result", "--claim"],
      ["--result", "<handoff>"],
      ["--result", "x", "--result", "y"],
    ]) {
      expect(await rig.refused("done", "a", ...flags)).toMatchObject({ exit: 1, code: "usage" });
    }
    expect((await rig.ok("done", "a", "--result", "--version")).inputs[0].result).toBe("--version");
  });

  test("a result can come from a file or standard input", async () => {
    const rig = await rulesOn();
    await rig.pour(chain("a", "b", "c"));
    rig.write("out.txt", AWKWARD);
    expect((await rig.ok("done", "a", "--result-file", "out.txt")).inputs[0].result).toBe(AWKWARD);
    expect((await rig.start(["done", "b", "--result-file", "-"], { input: AWKWARD }).ended).json.inputs[0].result).toBe(
      AWKWARD,
    );
    rig.write("binary", Buffer.from("ab\0\0cd"));
    expect((await rig.refused("done", "c", "--result-file", "binary")).message).toContain("NUL");
    expect((await rig.refused("done", "c", "--result-file", "/dev/zero")).code).toBe("too_large");
  });

  test("a skipped step passes its inputs on, and cannot be skipped before its turn", async () => {
    const rig = await rulesOn();
    await rig.pour(chain("a", "b", "c"));
    expect(await rig.refused("skip", "b", "--reason", "early")).toMatchObject({ exit: 5, code: "not_ready" });
    await rig.finish("a");
    await rig.ok("skip", "b", "--reason", "not needed");
    expect((await rig.ok("next")).inputs).toMatchObject([
      { result: "a result" },
      { key: "b", result: "Skipped: not needed", source: "skipped" },
    ]);
    await rig.ok("done", "c", "--result", "Skipped: only says so");
    expect(await rig.states()).toEqual({ a: "done", b: "skipped", c: "done" });
  });

  test("a group is never offered, closes with its children and hands on their results", async () => {
    const rig = await rulesOn();
    await rig.pour([
      { id: "a" },
      { id: "g", description: "Keep the API.", needs: ["a"], children: [{ id: "x" }, { id: "y" }] },
      { id: "z", needs: ["g"] },
    ]);
    expect((await rig.ok("next")).ready.map(({ key }) => key)).toEqual(["a"]);
    expect(await rig.ok("done", "a", "--result", "plan")).toMatchObject({
      step: { groups: [{ key: "g", description: "Keep the API." }] },
      ready: [{ key: "g.x" }, { key: "g.y" }],
      inputs: [{ result: "plan" }],
    });
    expect((await rig.refused("done", "g", "--result", "all")).code).toBe("wrong_kind");
    await rig.finish("g.x", "g.y");
    expect(await rig.ok("next")).toMatchObject({ step: { key: "z" }, inputs: [{ key: "g.x" }, { key: "g.y" }] });
  });

  test("editing a formula changes no convoy that was poured from it", async () => {
    const rig = await rulesOn();
    rig.write("f.toml", 'formula = "f"\n[[steps]]\nid = "a"\ntitle = "First"\ntype = "human"\n');
    expect((await rig.run("pour", "f.toml")).stdout).toMatch(/^cv-mol-[0-9a-z]{5}\n$/);
    rig.write("f.toml", 'formula = "f"\n[[steps]]\nid = "a"\ntitle = "Second"\n');
    expect(await rig.ok("next")).toMatchObject({ state: "gate", step: { title: "First" } });
  });
});

test("fail stores no secret, and a result file that is too large is told the documented limit", async () => {
  const rig = await rulesOn();
  rig.env.DEPLOY_TOKEN = "made-up-value-0123456789";
  await rig.pour([{ id: "a" }]);
  const file = rig.write("result", "x".repeat(100_000));
  expect((await rig.refused("done", "a", "--result-file", file)).message).toContain("limit of 16,000 bytes");
  await rig.ok("fail", "a", "--reason", `bad ${rig.env.DEPLOY_TOKEN}`);
  expect((await rig.ok("status")).steps[0].reason).toBe("bad [masked]");
});
