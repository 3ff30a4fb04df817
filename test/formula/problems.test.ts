import { expect, test } from "vitest";
import { chain } from "../support/rig.ts";
import { problemsOf, withFormulas } from "./planning.ts";

const LOOP = { count: 2, body: [{ id: "w", title: "W" }] };
const MANY_FAULTS = `formula = "main"
description = """
[[steps]]
id = "only text"
"""
vars.name = "x"

[[steps]] # first
id = "a"
title = "Hello {{nmae}}"
needs = [
  "b",
  "biuld",
]

[[steps]]
id = "b"
title = 'B'
needs = ["a"]
priority = 9

[[steps]]
id = "build"
title = "Build"
depends-on = ["a"]
convoy.rnu = "make"

  [[steps.children]]
  id = "build"
  title = "Again"
  gate = { type = "timer", timeout = "soon" }
`;

test("validate reports every problem at once, with file, line, source and a suggestion", async () => {
  const rig = await withFormulas({ main: MANY_FAULTS });
  const { code, json } = await rig.run("validate", "main", "--json");
  const { problems } = json.formulas[0];
  expect(code).toBe(1);
  expect(problems.map(({ line, severity, message, suggestion }) => [line, severity, message, suggestion])).toEqual([
    [10, "warning", expect.stringContaining("{{nmae}} is not a declared variable"), "Did you mean {{name}}?"],
    [12, "error", expect.stringContaining("a → b → a"), expect.any(String)],
    [13, "error", 'There is no step "biuld".', 'Did you mean "build"?'],
    [20, "error", '"priority" must be a number from 0 (first) to 4.', undefined],
    [25, "error", '"depends-on" is not a key of a step.', 'Did you mean "depends_on"?'],
    [26, "error", expect.stringContaining('Did you mean "run"?'), undefined],
    [29, "error", 'The key "build" is used twice.', expect.any(String)],
    [31, "error", '"soon" is not a length of time.', expect.any(String)],
  ]);
  expect((await rig.run("validate", "main")).stdout).toContain(
    '.convoy/formulas/main.formula.toml:13: error: There is no step "biuld".\n  13 | "biuld",\n  Did you mean "build"?\n',
  );
  expect(rig.has(".convoy/state")).toBe(false);
});

test("a problem in JSON, or in a formula that is extended, has its own file and line", async () => {
  const problems = await problemsOf({ extends: ["base"] }, { base: [{ id: "a", needs: ["nope"] }] });
  expect(problems).toMatchObject([{ file: ".convoy/formulas/base.formula.json", line: 8, source: '    "nope"' }]);
});

test.each([
  [{ need: ["a"] }],
  [{ dependsOn: ["a"] }],
  [{ after: ["a"] }],
  [{ wait_for: "all-children" }],
  [{ conditon: "{{x}}" }],
  [{ gates: { type: "human" } }],
  [{ typ: "human" }],
  [{ type: "humna" }],
  [{ human: true }],
  [{ label: "human" }],
  [{ childern: [] }],
  [{ convy: { run: "x" } }],
  [{ gate: { tpye: "timer" } }],
  [{ gate: { type: "human", needs: ["a"] } }],
  [{ condition: "{{undeclared}}" }],
  [{ condition: "x == 1" }],
  [{ condition: "{{x}} === 1" }],
  [{ rework: "a" }],
  [{ type: "human", loop: LOOP }],
  [{ convoy: { run: "x" }, loop: LOOP }],
])("%j would change what runs when, so it is an error at the pour too", async (mistake) => {
  const rig = await withFormulas({ main: [{ id: "a" }, { id: "b", ...mistake }] });
  expect(await rig.refused("pour", "main")).toMatchObject({
    exit: 1,
    code: "bad_formula",
    problems: [{ severity: "error", suggestion: expect.any(String) }],
  });
});

test("any other unknown key is a warning, which --strict fails on", async () => {
  const rig = await withFormulas({ main: [{ id: "a", descripton: "x" }] });
  expect(await rig.run("validate", "main")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Did you mean "description"?'),
  });
  expect((await rig.run("validate", "main", "--strict")).code).toBe(1);
  expect(await rig.run("pour", "main")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('"descripton" is not a key'),
  });
});

test.each([
  ["a step that needs itself", [{ id: "a", needs: ["a"] }], "a → a"],
  [
    "a cycle through a group",
    [
      { id: "g", children: [{ id: "x", needs: ["z"] }] },
      { id: "z", needs: ["g"] },
    ],
    "g → g.x → z → g",
  ],
  [
    "a cycle through a step that is left out",
    {
      vars: { v: "" },
      steps: [
        { id: "a", needs: ["b"] },
        { id: "b", needs: ["a"], condition: "{{v}}" },
      ],
    },
    "a → b → a",
  ],
  [
    "a cycle of parents",
    [
      { id: "a", parent: "b" },
      { id: "b", parent: "a" },
    ],
    "inside itself",
  ],
  [
    "rework of a later step",
    [
      { id: "ok", type: "human", convoy: { rework: "b" } },
      { id: "b", needs: ["ok"] },
    ],
    "does not come before",
  ],
  ["rework on plain work", [{ id: "a" }, { id: "b", needs: ["a"], convoy: { rework: "a" } }], "is not a gate"],
  ["a gate with a command", [{ id: "a", type: "human", convoy: { run: "x" } }], "both a gate and a command"],
  ["a human step with children", [{ id: "a", type: "human", children: [{ id: "x" }] }], "closes with its children"],
  ["a timer with no length", [{ id: "a", gate: { type: "timer" } }], "no length"],
  ["no steps", [], "has no steps"],
  [
    "a gate that advice would add to a mistyped step",
    { steps: chain("deploy"), advice: [{ target: "depoy", before: { id: "ok", type: "human" } }] },
    "matches no step",
  ],
  [
    "a condition that can never hold",
    { vars: { v: { enum: ["production"] } }, steps: [{ id: "a" }, { id: "b", condition: "{{v}} == prod" }] },
    'can never be "prod"',
  ],
  [
    "a need of a step inside a loop",
    [
      { id: "l", loop: LOOP },
      { id: "z", needs: ["w"] },
    ],
    "is inside a loop",
  ],
  [
    "needs below [steps.metadata]",
    'formula = "m"\n[[steps]]\nid = "a"\ntitle = "A"\n[steps.metadata]\nneeds = ["b"]',
    "in the step's metadata",
  ],
  [
    "extends below [vars]",
    'formula = "m"\nsteps = [{ id = "a", title = "A" }]\n[vars]\nextends = "tour"',
    "among the variables",
  ],
  ["no title", [{ id: "a", title: "" }], "has no title"],
  ["a long title", [{ id: "a", title: "x".repeat(501) }], "the limit is 500"],
  ["long instructions", [{ id: "a", description: "<".repeat(5334) }], "32,004 bytes"],
  [
    "a step that is too large as a whole",
    [{ id: "a", description: "x".repeat(32_000), notes: "x".repeat(6000) }],
    "the limit is 35,000",
  ],
  ["an unknown parent formula", { extends: ["tuor"] }, 'Did you mean "tour"?'],
  ["a setting of a later release", { convoy: { teleport: true }, steps: chain("a") }, '"teleport" is not a setting'],
])("%s is refused", async (_name, main, message) => {
  const errors = (await problemsOf(main)).filter(({ severity }) => severity === "error");
  expect(errors).toMatchObject([{ message: expect.stringContaining(message) }]);
});

test("validate needs no values, names those that a pour will, and checks those that it is given", async () => {
  const steps = [
    {
      id: "l",
      loop: { count: "{{n}}", body: [{ id: "x", title: "{{who}}", gate: { type: "timer", timeout: "{{n}}" } }] },
    },
  ];
  const rig = await withFormulas({ main: { vars: { who: {}, n: { required: true, pattern: "^\\d+$" } }, steps } });
  expect((await rig.run("validate", "main")).stdout).toContain("a pour needs --var for who, n");
  expect((await rig.ok("validate", "main", "--var", "n=3")).formulas[0].steps).toBe(6);
  expect((await rig.run("validate", "main", "--var", "n=many")).code).toBe(1);
  expect((await rig.run("validate", "missing.toml", "main", "--json")).json.formulas.map(({ ok }) => ok)).toEqual([
    false,
    true,
  ]);
});

test("validate checks the steps that a condition leaves out", async () => {
  const problems = await problemsOf({
    vars: { v: "no" },
    steps: [{ id: "a" }, { id: "b", title: "", condition: "{{v}}", gate: { type: "timer" } }],
  });
  expect(problems.map(({ message }) => message)).toEqual(['"b" has no title.', "This timer has no length."]);
});

test.each([
  [
    "a step that replaces an inherited one and loses its place",
    { extends: ["tour"], steps: [{ id: "greet" }] },
    'loses needs = ["count","date"]',
  ],
  [
    "advice that matches nothing",
    { steps: chain("a"), advice: [{ target: "b*", after: { id: "x" } }] },
    "matches no step",
  ],
  [
    "a command that reads a variable which nothing sets",
    [{ id: "a", convoy: { run: "rm -r build/$CONVOY_VAR_NAME" } }],
    "sets $CONVOY_VAR_NAME",
  ],
  [
    "rework of a loop that starts with two steps",
    [
      { id: "l", loop: { count: 1, body: [...LOOP.body, { id: "v", title: "V" }] } },
      { id: "ok", type: "human", needs: ["l"], convoy: { rework: "l" } },
    ],
    "is not done again",
  ],
  ["instructions on a loop", [{ id: "l", description: "Careful.", loop: LOOP }], "nobody gets its description"],
  [
    "instructions that a template drops",
    [{ id: "a", description: "Careful.", expand: "t" }],
    "nobody gets its instructions",
  ],
])("%s gets a warning", async (_name, main, message) => {
  const problems = await problemsOf(main, { t: { template: [{ id: "{target}.x", title: "X" }] } });
  expect(problems).toMatchObject([{ severity: "warning", message: expect.stringContaining(message) }]);
});
