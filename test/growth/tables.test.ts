import { expect, test } from "vitest";
import { driveToEnd, formulaOf, rigOn, rulesOn } from "../support/rig.ts";
import { runToEnd } from "../support/steering.ts";

// bd's and Gas City's tables and packs.

const checked = (path, more = {}) => ({ max_attempts: 2, check: { mode: "exec", path, ...more } });
const messagesOf = async (rig, file) =>
  (await rig.json("validate", file)).json.formulas[0].problems.map(
    ({ message, suggestion }) => `${message} ${suggestion}`,
  );

test("a check's script runs after each try: 75 repeats the script, and any other failure the step", async () => {
  const rig = await rigOn();
  const script = "#!/bin/sh\nprintf $GC_ITERATION >> log; case $(cat log) in w1) exit 75;; w11) exit 3;; esac";
  rig.write("scripts/ok.sh", script, 0o755);
  await rig.pour([{ id: "a", convoy: { run: "printf w >> log" }, check: checked("scripts/ok.sh") }]);
  expect([(await runToEnd(rig)).verdict, rig.read("log")]).toEqual(["complete", "w11w2"]);
});

test("retry sets the attempts, and soft_fail goes on with the reason", async () => {
  const rig = await rigOn();
  const retry = { max_attempts: 3, on_exhausted: "soft_fail" };
  const after = { id: "b", needs: ["a"], convoy: { run: 'cp "$CONVOY_INPUTS" inputs' } };
  await rig.pour([{ id: "a", convoy: { run: "printf x >> log; echo broken; false" }, retry }, after]);
  expect([(await runToEnd(rig)).verdict, rig.read("log"), (await rig.states()).a]).toEqual([
    "complete",
    "xxx",
    "skipped",
  ]);
  expect(rig.read("inputs")).toContain("broken");
  expect((await rig.ok("show", "a")).step.open).toEqual([expect.stringContaining("It failed")]);
});

test("on_complete runs its formula for each element, with its variables", async () => {
  const rig = await rigOn();
  const steps = [
    {
      id: "say",
      title: "Greet {{who}}",
      convoy: { run: 'echo "$CONVOY_VAR_N $CONVOY_VAR_HOW $CONVOY_VAR_WHO" >> log' },
    },
  ];
  rig.write("../greet.formula.json", { formula: "greet", vars: { who: { required: true }, n: "", how: "hi" }, steps });
  const on_complete = {
    for_each: "output.people",
    bond: "greet",
    vars: { who: "{item.name}", n: "{index}" },
    sequential: true,
  };
  await rig.pour([
    { id: "find", on_complete },
    { id: "end", needs: ["find"], convoy: { run: "echo end >> log" } },
  ]);
  expect((await rig.refused("done", "find.work", "--result", "{}")).message).toContain("no array at people");
  const { step } = await rig.ok("done", "find.work", "--result", '{"people": [{"name": "Ann"}, {"name": "$(Bo)"}]}');
  expect([step.title, (await runToEnd(rig)).verdict]).toEqual(["Greet Ann", "complete"]);
  expect(rig.read("log")).toBe("0 hi Ann\n1 hi $(Bo)\nend\n");
});

test("a rule for a variable that could not be held to each item is refused", async () => {
  const rig = await rulesOn();
  rig.write("one.formula.json", formulaOf([{ id: "go" }], { vars: { stage: { enum: ["test"] } } }));
  const on_complete = { for_each: "output.all", bond: "one", vars: { stage: "{item}" } };
  const file = rig.write("f.json", formulaOf([{ id: "a", on_complete }]));
  expect((await rig.refused("pour", file)).message).toContain("could not be checked");
});

test("a drain takes each issue through its formula, after those that it needs", async () => {
  const rig = await rulesOn();
  rig.write(
    "../one.formula.json",
    formulaOf([
      { id: "do", title: "Do {{issue}} {{style}}" },
      { id: "ok", needs: ["do"] },
    ]),
  );
  const mol = await rig.pour([{ id: "work", drain: { formula: "one" } }], { vars: { style: "well" } });
  const issues = [
    { id: "t-1", title: "A", needs: ["t-2"] },
    { id: "t-2", title: "B", needs: [] },
  ];
  const { ready } = await rig.ok("done", "work.list", "--result", JSON.stringify(issues));
  expect(ready).toMatchObject([{ key: "work.each.2.do", title: "Do t-2 well" }]);
  const { handled, answer } = await driveToEnd(rig, mol);
  expect([handled.map(({ key }) => key.slice(-4)), answer.state]).toEqual([
    ["2.do", "2.ok", "1.do", "1.ok"],
    "complete",
  ]);
});

test("a loop's until is evaluated on its last step, and else put to a person", async () => {
  const rig = await rulesOn();
  const body = [
    { id: "try", title: "Try" },
    { id: "probe", title: "Probe", needs: ["try"] },
  ];
  const pour = async (until) => {
    const mol = await rig.pour([{ id: "l", loop: { until, max: 2, body } }]);
    await rig.ok("done", "l.iter1.try", "--mol", mol, "--result", until);
  };
  for (const [until, no, yes] of [
    ["probe.status == 'complete'", ["fail", "--reason", "red"], "green"],
    ["probe.output.tests.red == 0", ["done", "--result", '{"tests": {"red": 2}}'], '{"tests": {"red": 0}}'],
  ]) {
    await pour(until);
    await rig.ok(no[0], "l.iter1.probe", ...no.slice(1));
    expect((await rig.ok("next")).inputs).toMatchObject([{ source: "rework", result: expect.stringContaining(no[2]) }]);
    await rig.finish("l.iter1.try");
    expect((await rig.ok("done", "l.iter1.probe", "--result", yes)).state).toBe("complete");
  }
  await pour("file.exists('ok')");
  await rig.finish("l.iter1.probe");
  expect((await rig.ok("gates")).gates).toMatchObject([{ key: "l.iter1.until", rework: "l.iter1.try" }]);
});

test.each([
  [{ check: checked("absent.sh") }, "There is no script absent.sh"],
  [{ check: checked("f.json", { mode: "inference" }) }, '"mode" must be "exec"'],
  [{ check: { ...checked("f.json"), quorum: 2 } }, '"quorum" is not a key'],
  [{ check: checked("f.json"), loop: { count: 2, body: [{ id: "b", title: "B" }] } }, "becomes other steps"],
  [{ drain: { formula: "f" } }, "would run itself"],
  [{ on_complete: { for_each: "items", bond: "x" } }, "output.items"],
  [{ chek: checked("f.json") }, 'Did you mean "check"'],
])("a guard that cannot be honoured is refused: %j", async (table, message) => {
  const rig = await rulesOn();
  const file = rig.write("f.json", formulaOf([{ id: "a", ...table }]));
  expect((await rig.refused("pour", file)).message).toContain(message);
});

test("a pack takes formulas, assets and scripts from those that it imports, and its own win", async () => {
  const rig = await rulesOn();
  const text = (name) => ({ description_file: `../assets/${name}.md` });
  const base = [
    { id: "a", ...text("a"), check: checked(".gc/scripts/ok.sh") },
    { id: "b", ...text("b"), needs: ["a"], expand: "two" },
    { id: "c", needs: ["b"] },
  ];
  const template = [
    { id: "{target}.pre", title: "Pre" },
    { id: "{target}", title: "B", description: "{target.description}", needs: ["{target}.pre"] },
  ];
  for (const [path, content] of Object.entries({
    "low/pack.toml": "",
    "low/formulas/base.formula.json": formulaOf(base, { contract: "graph.v2" }),
    "low/formulas/two.formula.json": { formula: "two", template },
    "low/assets/a.md": "low a",
    "low/assets/b.md": "low b",
    "low/assets/scripts/ok.sh": "",
    "top/pack.toml": '[imports.gc]\nsource = "../low"',
    "top/formulas/mine.formula.json": { formula: "mine", extends: ["base"] },
    "top/assets/b.md": "top b",
  }))
    rig.write(`../${path}`, content);
  const file = "../top/formulas/mine.formula.json";
  const { steps, warnings } = await rig.ok("pour", file, "--dry-run");
  expect(steps.slice(1)).toMatchObject([
    { key: "a.work", description: "low a" },
    { key: "a.until", run: expect.stringContaining("/low/assets/scripts/ok.sh"), rounds: 2 },
    { key: "b.pre", needs: ["a"] },
    { key: "b", description: "top b" },
    { key: "c", needs: ["b"] },
  ]);
  expect(warnings).toHaveLength(1);

  rig.write("../low/pack.toml", '[imports.up]\nsource = "../top"');
  expect((await messagesOf(rig, file))[0]).toContain("import each other");
  rig.write("../top/pack.toml", '[imports.gc]\nsource = "https://example.com/packs.git//low"');
  expect(await messagesOf(rig, file)).toEqual([expect.stringContaining("Clone that, and set imports.gc.source")]);
});

test("a description with no steps is one step, and sections follow their variables", async () => {
  const rig = await rulesOn();
  const description = "ship{{#note}} -n {{note}}{{/note}}{{^note}} -q{{/note}} {{#if note}}a{{else}}b{{/if}}";
  const file = rig.write("f.json", { formula: "f", description, vars: { note: { required: false } } });
  const poured = async (...flags) =>
    (await rig.ok("pour", file, "--dry-run", ...flags)).steps.map((step) => step.description);
  expect([await poured(), await poured("--var", "note={{/note}}")]).toEqual([["ship -q b"], ["ship -n {{/note}} a"]]);
});
