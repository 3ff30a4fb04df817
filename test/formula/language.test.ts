import { describe, expect, test } from "vitest";
import { chain, driveToEnd } from "../support/rig.ts";
import { graphOf, planOf, preview, problemsOf, withFormulas } from "./planning.ts";

const body = (...ids: string[]) => chain(...ids).map((step) => ({ ...step, title: `${step.id} {n}` }));
const TWO_PASSES = {
  type: "expansion",
  vars: { tone: "plain" },
  template: [
    { id: "{target}.draft", title: "Draft {target.title}, {tone}", description: "{target.description}" },
    { id: "{target}.edit", title: "Edit", needs: ["{target}.draft"] },
  ],
};

describe("variables", () => {
  test("are filled in wherever there is text", async () => {
    const step = {
      id: "a",
      title: "{{v}}",
      description: "{{v}}",
      notes: "{{v}}",
      assignee: "{{v}}",
      labels: ["l-{{v}}"],
      metadata: { deep: ["{{v}}", 1] },
      gate: { type: "gh:pr", id: "{{v}}", timeout: "{{t}}" },
    };
    const rig = await withFormulas({
      main: { description: "About {{v}}", vars: { v: {}, t: "2d", title: {} }, steps: [step] },
    });
    const { mol } = await rig.ok("pour", "main", "--var", "v=7", "--var", "title=Mine");
    const rows = rig
      .read(`.convoy/state/open/${mol}.jsonl`)
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(rows).toMatchObject([
      { title: "Mine", description: "About 7" },
      { await_id: "7", timeout: 172_800e9 },
      {
        title: "7",
        description: "7",
        notes: "7",
        labels: [`convoy:${mol}`, "l-7"],
        metadata: { deep: ["7", 1], convoy: { assignee: "7" } },
      },
    ]);
  });

  test.each(["{{other}}", "a=b=c", `"it's"`, "two\nlines\r\n", "$& $1 {n} {target}", " é😀 "])(
    "the value %j stays as typed, also through loops and templates",
    async (value) => {
      const looped = {
        id: "l",
        loop: { count: 1, var: "n", body: [{ id: "x", title: "X", description: "<{{v}}>", expand: "passes" }] },
      };
      const plan = await planOf(
        { vars: { v: {}, other: "no" }, steps: [{ id: "a", description: "<{{v}}>" }, looped] },
        { passes: TWO_PASSES },
        "--var",
        `v=${value}`,
      );
      expect([plan.vars.v, plan.steps[0].description, plan.steps[1].description]).toEqual([
        value,
        `<${value}>`,
        `<${value}>`,
      ]);
    },
  );

  test("required, enum and pattern are enforced, all at once", async () => {
    const vars = {
      who: { required: true },
      blank: { required: true },
      size: { enum: ["small", "large"] },
      version: { pattern: "(?i)^v\\d+$" },
      spare: {},
    };
    const rig = await withFormulas({ main: { vars, steps: chain("a") } });
    const { problems } = await rig.refused(
      "pour",
      "main",
      "--var",
      "size=lrage",
      "--var",
      "version=1",
      "--var",
      "blank=",
      "--var",
      "verison=1",
    );
    expect(problems.map(({ message, suggestion }) => `${message} ${suggestion ?? ""}`.trim()).sort()).toEqual([
      '--var verison names no variable of this formula. Did you mean "version"?',
      'The value of "size", "lrage", is not one of small, large. Did you mean "large"?',
      'The value of "version", "1", does not match (?i)^v\\d+$.',
      'The variable "blank" is required, and its value is empty. Is a shell variable unset?',
      'The variable "who" needs a value. Pass --var who=VALUE.',
    ]);
  });

  test("an undeclared one stays as written, unless none is declared", async () => {
    const steps = [{ id: "a", title: "{{nmae}} {{constructor}} {{ spaced }}" }];
    expect(await planOf({ vars: { name: "x" }, steps })).toMatchObject({
      steps: [{ title: steps[0].title }],
      warnings: [expect.stringContaining("Did you mean {{name}}?"), expect.any(String)],
    });
    await expect(planOf(steps)).rejects.toThrow("--var nmae=VALUE --var constructor=VALUE");
  });
});

describe("conditions and --skip", () => {
  test.each([
    ["{{v}}", "yes", true],
    ["{{v}}", "OFF", false],
    ["{{v}}", "", false],
    ["!{{v}}", "0", true],
    ["{{v}} == 'a b'", "a b", true],
    ["{{v}} != x", "x", false],
  ])("%s with %j keeps the step: %s, and the gap is bridged", async (condition, value, kept) => {
    const plan = await planOf(
      { vars: { v: {} }, steps: [{ id: "a" }, { id: "b", needs: ["a"], condition }, { id: "c", needs: ["b"] }] },
      {},
      "--var",
      `v=${value}`,
    );
    expect(graphOf(plan)).toEqual(kept ? { a: "", b: "a", c: "b" } : { a: "", c: "a" });
  });

  test("bridges run through several steps, a whole group and a removed child", async () => {
    const children = [
      { id: "x", labels: ["slow"] },
      { id: "y", needs: ["other"] },
    ];
    const rig = await withFormulas({
      main: [
        { id: "a" },
        { id: "other" },
        { id: "b", needs: ["a"], labels: ["slow"] },
        { id: "g", needs: ["b"], children },
        { id: "afterX", needs: ["x"] },
        { id: "z", needs: ["g"] },
      ],
    });
    expect(graphOf(await preview(rig, "--skip", "slow"))).toEqual({
      a: "",
      other: "",
      g: "a",
      "g.y": "other",
      afterX: "a",
      z: "g",
    });
    for (const flags of [
      ["--skip", "g"],
      ["--skip", "g.x", "--skip", "y"],
    ]) {
      expect(graphOf(await preview(rig, ...flags))).toEqual({ a: "", other: "", b: "a", afterX: "b", z: "b other" });
    }
  });

  test("--skip refuses a human step however it is reached, and suggests a mistyped name", async () => {
    const steps = [
      { id: "g", children: [{ id: "ok", type: "human", labels: ["slow"] }] },
      { id: "held", gate: { type: "manual" } },
      { id: "late", gate: { type: "timer", timeout: "1h" } },
    ];
    const rig = await withFormulas({ main: steps });
    for (const name of ["ok", "g", "slow", "held", "gate-held"]) {
      expect((await rig.refused("pour", "main", "--skip", name)).message).toContain("Nothing skips a gate");
    }
    expect((await rig.refused("pour", "main", "--skip", "late", "--human", "late")).message).toContain(
      "Nothing skips a gate",
    );
    expect((await rig.refused("pour", "main", "--skip", "lat")).message).toContain('Did you mean "late"?');
    expect(graphOf(await preview(rig, "--skip", "gate-late")).late).toBe("");
  });
});

describe("loops", () => {
  test("keep their own needs and the edges to them, and run round after round", async () => {
    const loop = { range: "2..2^{k}-1", var: "n", body: body("x", "y") };
    const plan = await planOf({
      vars: { k: "2" },
      steps: [{ id: "a" }, { id: "l", needs: ["a"], loop }, { id: "z", needs: ["l"] }],
    });
    expect(graphOf(plan)).toEqual({
      a: "",
      "l.iter1.x": "a",
      "l.iter1.y": "l.iter1.x",
      "l.iter2.x": "l.iter1.y",
      "l.iter2.y": "l.iter2.x",
      z: "l.iter2.y",
    });
    expect(plan.steps.map(({ title }) => title).slice(1, 5)).toEqual(["x 2", "y 2", "x 3", "y 3"]);
  });

  test("a round of parallel steps waits for all of the round before", async () => {
    const plan = await planOf([{ id: "l", loop: { count: 2, body: [...body("x"), ...body("y")] } }]);
    expect(graphOf(plan)).toEqual({
      "l.iter1.x": "",
      "l.iter1.y": "",
      "l.iter2.x": "l.iter1.x l.iter1.y",
      "l.iter2.y": "l.iter1.x l.iter1.y",
    });
  });

  test("nest, and carry commands, gates and rework into each round", async () => {
    const inner = {
      id: "in",
      loop: {
        range: "1..{n}",
        var: "m",
        body: [{ id: "run", title: "{n}/{m}", convoy: { run: "echo {n}{m} $" + "{n}" } }],
      },
    };
    const ok = { id: "ok", title: "OK", type: "human", needs: ["in"], convoy: { rework: "in" } };
    const { steps } = await planOf([
      { id: "out", gate: { type: "human" }, loop: { count: 2, var: "n", body: [inner, ok] } },
    ]);
    expect(steps.map(({ key, needs, run, rework }) => [key, needs.join(), run ?? rework])).toEqual([
      ["gate-out", "", undefined],
      ["out.iter1.in.iter1.run", "gate-out", "echo 11 $" + "{n}"],
      ["out.iter1.ok", "out.iter1.in.iter1.run", "out.iter1.in.iter1.run"],
      ["out.iter2.in.iter1.run", "out.iter1.ok", "echo 21 $" + "{n}"],
      ["out.iter2.in.iter2.run", "out.iter2.in.iter1.run", "echo 22 $" + "{n}"],
      ["out.iter2.ok", "out.iter2.in.iter2.run", "out.iter2.in.iter1.run"],
    ]);
  });

  test("one of no rounds is bridged", async () => {
    const steps = [
      { id: "a" },
      { id: "l", needs: ["a"], loop: { count: "{{n}}", body: body("x") } },
      { id: "z", needs: ["l"] },
    ];
    expect(graphOf(await planOf({ vars: { n: "0" }, steps }))).toEqual({ a: "", z: "a" });
  });
});

describe("groups", () => {
  test("need and are needed by plain steps, and their gates have bd's keys", async () => {
    const plan = await planOf([
      { id: "a" },
      { id: "g", needs: ["a"], children: [{ id: "x" }, { id: "y", needs: ["x"], gate: { type: "human" } }] },
      { id: "z", needs: ["g", "g.x"] },
    ]);
    expect(graphOf(plan)).toEqual({ a: "", g: "a", "g.x": "", "g.gate-y": "g.x", "g.y": "g.gate-y g.x", z: "g g.x" });
    expect(plan.steps.map(({ stage }) => stage)).toEqual([1, 4, 2, 3, 4, 5]);
  });

  test.each([
    ["all-children", []],
    ["any-children", ["join"]],
  ])("waits_for %s", async (waits_for, readyAfterOne) => {
    const rig = await withFormulas({
      main: [
        { id: "g", children: [{ id: "x" }, { id: "y" }] },
        { id: "join", needs: ["g"], waits_for },
      ],
    });
    const { mol } = await rig.ok("pour", "main");
    expect((await rig.states()).join).toBe("blocked");
    expect((await rig.ok("done", "g.x", "--result", "x")).ready.map(({ key }) => key)).toEqual([
      "g.y",
      ...readyAfterOne,
    ]);
    expect((await driveToEnd(rig, mol)).answer.state).toBe("complete");
  });
});

describe("reuse", () => {
  test("extends keeps order, replaces in place, and takes a shared ancestor once", async () => {
    const base = { vars: { v: "base" }, convoy: { max_rework: 1 }, steps: chain("a", "b") };
    const others = {
      base,
      left: { extends: ["base"], vars: { v: "left" }, steps: [{ id: "l" }] },
      right: { extends: ["base"], steps: [{ id: "r" }] },
    };
    const plan = await planOf(
      { extends: ["left", "right"], steps: [{ id: "new" }, { id: "a", title: "Mine {{v}}" }] },
      others,
    );
    expect(plan).toMatchObject({
      settings: { max_rework: 1 },
      steps: [{ key: "a", title: "Mine left" }, { key: "b" }, { key: "l" }, { key: "r" }, { key: "new" }],
    });
  });

  test("a step of one parent that another parent has replaced is taken once, as replaced", async () => {
    const others = {
      base: chain("a", "b"),
      left: { extends: ["base"] },
      right: { extends: ["base"], steps: [{ id: "a", title: "Right" }] },
    };
    for (const parents of [
      ["left", "right"],
      ["right", "left"],
    ]) {
      expect((await planOf({ extends: parents }, others)).steps).toMatchObject([
        { key: "a", title: "Right" },
        { key: "b" },
      ]);
    }
  });

  test.each([
    [
      "expand",
      {
        steps: [
          { id: "a" },
          { id: "b", needs: ["a"], expand: "passes", expand_vars: { tone: "warm" } },
          { id: "c", needs: ["b"] },
        ],
      },
    ],
    [
      "compose.expand",
      { steps: chain("a", "b", "c"), compose: { expand: [{ target: "b", with: "passes", vars: { tone: "warm" } }] } },
    ],
    [
      "compose.map",
      { steps: chain("a", "b", "c"), compose: { map: [{ select: "[b]*", with: "passes", vars: { tone: "warm" } }] } },
    ],
  ])("%s puts a template in a step's place", async (_name, main) => {
    const plan = await planOf(main, { passes: TWO_PASSES });
    expect(graphOf(plan)).toEqual({ a: "", "b.draft": "a", "b.edit": "b.draft", c: "b.edit" });
    expect(plan.steps[1].title).toBe("Draft Do b, warm");
  });

  test("a template's own values win inside it, and are checked like any other", async () => {
    const template = [
      { id: "{target}.ok", title: "{env} {{env}}", type: "human", condition: "{{env}} == prod" },
      { id: "{target}.run", title: "Run", convoy: { run: "deploy {env}" } },
    ];
    const others = { deploy: { vars: { env: { default: "staging", enum: ["staging", "prod"] } }, template } };
    const given = (expand_vars) =>
      planOf({ vars: { env: "outer", target: "prod" }, steps: [{ id: "a", expand: "deploy", expand_vars }] }, others);
    expect((await given({ env: "prod" })).steps).toMatchObject([{ title: "prod prod" }, { run: "deploy prod" }]);
    expect((await given({ env: "staging" })).steps).toMatchObject([{ run: "deploy staging" }]);
    await expect(given({ evn: "prod" })).rejects.toThrow("has no variable");
    await expect(given({ env: "production" })).rejects.toThrow("is not one of staging, prod");
    await expect(given({ env: "{{target}}" })).rejects.toThrow("cannot go into a command");
  });

  test("waits_for and rework pass to the steps that stand in for theirs", async () => {
    const waiting = { needs: ["p"], waits_for: "all-children" };
    const steps = [
      { id: "p" },
      { id: "e", ...waiting, expand: "passes", type: "human", convoy: { rework: "p" } },
      { id: "gone", ...waiting },
      { id: "z", needs: ["gone"] },
    ];
    const plan = await planOf(steps, { passes: TWO_PASSES }, "--skip", "gone");
    expect(plan.steps.map(({ key, waitsFor, rework }) => [key, waitsFor?.spawner, rework])).toEqual([
      ["p", undefined, undefined],
      ["e.draft", "p", "p"],
      ["e.edit", undefined, "p"],
      ["z", "p", undefined],
    ]);
  });

  test("an expansion never turns a gate into work", async () => {
    const steps = [
      { id: "ok", type: "human" },
      { id: "held", gate: { type: "human" } },
    ];
    const kinds = async (compose) =>
      (await planOf({ steps, compose }, { passes: TWO_PASSES })).steps.map(({ key, kind }) => `${key} ${kind}`);
    expect(await kinds({ map: [{ select: "*", with: "passes" }] })).toEqual([
      "ok human",
      "gate-held human",
      "held.draft agent",
      "held.edit agent",
    ]);
    expect(await kinds({ expand: [{ target: "ok", with: "passes" }] })).toEqual([
      "ok.draft human",
      "ok.edit human",
      "gate-held human",
      "held agent",
    ]);
    await expect(
      planOf(
        { steps: chain("a"), compose: { map: [{ select: "*", with: "passes" }] } },
        { passes: TWO_PASSES },
        "--human",
        "a",
      ),
    ).rejects.toThrow("names several steps");
  });

  test("branch, advice and aspects add edges and steps", async () => {
    const around = {
      before: [{ id: "{step.id}-pre" }],
      after: [{ id: "{step.id}-post", title: "After {step.title}" }],
    };
    const compose = { branch: [{ from: "a", steps: ["l", "r"], join: "z" }], aspects: ["traced"] };
    const plan = await planOf(
      { steps: ["a", "l", "r", "z"].map((id) => ({ id })), compose, advice: [{ target: "z", after: { id: "note" } }] },
      { traced: { type: "aspect", advice: [{ target: "l", around }] } },
    );
    expect(graphOf(plan)).toEqual({ a: "", "l-pre": "", l: "a l-pre", "l-post": "l", r: "a", z: "l r", note: "z" });
    expect(plan.steps[3].title).toBe("After Do l");
  });

  test("an aspect by itself is valid, and a pour of it says how to use it", async () => {
    const rig = await withFormulas({
      main: { type: "aspect", advice: [{ target: "*", after: { id: "{step.id}-x" } }] },
    });
    expect((await rig.ok("validate", "main")).ok).toBe(true);
    expect((await rig.refused("pour", "main")).message).toContain('aspects = ["main"]');
  });
});

test.each([
  ["until", [{ id: "l", loop: { until: "x.status == done", max: 3, body: body("x") } }], "a person is asked"],
  ["vapor", { phase: "vapor", steps: chain("a") }, "ordinary convoy"],
  [
    "compose.gate",
    { steps: chain("a"), compose: { gate: [{ before: "a", condition: "x.status == done" }] } },
    "a person will answer",
  ],
  ["a type that sounds like a gate", [{ id: "a", type: "approval" }], "a person will answer"],
  ["an unknown gate", [{ id: "a", gate: { type: "timr", timeout: "1m" } }], "a person will answer"],
])("%s gets a warning that says what happens instead", async (_name, main, instead) => {
  expect(await problemsOf(main)).toMatchObject([{ severity: "warning", message: expect.stringContaining(instead) }]);
});

test.each(["review", "send"])("an override of %s that would lose a gate is an error", async (id) => {
  expect(await problemsOf({ extends: ["tour"], steps: [{ id }] })).toMatchObject([{ severity: "error" }]);
});

test("a condition that convoy cannot evaluate holds the work for a person", async () => {
  const loop = { id: "l", loop: { until: "x.status == done", max: 3, body: body("x") } };
  const compose = { gate: [{ before: "b", condition: "review.status == passed" }] };
  const rig = await withFormulas({ main: { steps: [loop, { id: "a", needs: ["l"] }, { id: "b" }], compose } });
  await rig.ok("pour", "main");
  await rig.finish("l.iter1.x");
  expect(await rig.states()).toMatchObject({ "l.iter1.until": "ready", a: "blocked", "gate-b": "ready", b: "blocked" });
  expect((await rig.ok("next")).state).toBe("gate");
});

test("a dry run shows order, parallelism, gates and commands, and writes nothing", async () => {
  const rig = await withFormulas({});
  const { stdout } = await rig.run("pour", "tour", "--dry-run");
  expect(stdout).toMatch(/^tour: 5 steps in 4 stages, up to 2 side by side, 1 gate, 4 commands\n/);
  expect(stdout).toMatch(
    /1\. count .*\n.*│ echo .*\n {3}date .*\n.*│ date .*\n2\. greet .*\n(?:.*│.*\n)+3\. review .*\[gate, sends back to greet\]/,
  );
  expect(rig.has(".convoy")).toBe(false);
});

test.each([
  ["feature", "request=x", ["agree", "accept"]],
  ["bugfix", "bug=x", ["accept"]],
  ["release", "version=1.2.0", ["go"]],
])(
  "the built-in %s runs to complete, and each step says what done means and what to hand on",
  async (name, variable, gates) => {
    const rig = await withFormulas({});
    const { mol } = await rig.ok("pour", name, "--var", variable);
    const { handled, answer } = await driveToEnd(rig, mol, async ({ step }) => {
      if (step.kind === "agent") expect(step.description).toMatch(/\nDone when .*\nHand on: /s);
    });
    expect([answer.state, handled.filter(({ kind }) => kind === "human").map(({ key }) => key)]).toEqual([
      "complete",
      gates,
    ]);
  },
);
