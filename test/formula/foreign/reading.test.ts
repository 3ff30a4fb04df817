import fc from "fast-check";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { printFormula } from "../../../src/formula/syntax/print.ts";
import { rulesOn, succeeded } from "../../support/rig.ts";
import { addSamples, SAMPLES } from "./samples.ts";

async function withSamples() {
  const rig = await rulesOn();
  addSamples(rig);
  const preview = async (file: string) => {
    const { warnings: _, ...plan } = await rig.ok(
      "pour",
      file,
      "--dry-run",
      ...(file.includes("pipeline") ? ["--var", "spec=x"] : []),
    );
    return plan;
  };
  /** The problems of a sample with one edit, each as "severity line: message". */
  const problems = async (file: string, from: string | RegExp, to: string) => {
    const text = rig.read(file);
    expect(text.replace(from, to)).not.toBe(text);
    rig.write(file, text.replace(from, to));
    const [first] = (await rig.json("validate", file)).json.formulas;
    rig.write(file, text);
    return first.problems.map(({ severity, source, message }) => `${severity} at ${source.trim()}: ${message}`);
  };
  return { rig, preview, problems };
}

test.each(Object.entries(SAMPLES))(
  "%s: import prints a formula that pours the same, and so does the file however it is saved or named",
  async (name, file) => {
    const { rig, preview } = await withSamples();
    const expected = await preview(file);
    rig.write(`${name}.formula.toml`, succeeded(await rig.run("import", file)).stdout);
    expect(await preview(`${name}.formula.toml`)).toEqual(expected);
    expect((await rig.run("validate", `${name}.formula.toml`, "--strict")).code).toBe(0);
    const renamed = file.replace(/\.\w+$/, ".txt");
    rig.write(renamed, Buffer.from(`\uFEFF${rig.read(file).replaceAll("\n", "\r\n")}`, "utf16le"));
    expect(await preview(renamed)).toEqual(expected);
  },
);

test("any text survives being printed", () => {
  const piece = fc.constantFrom(
    '"',
    "\\",
    "\n",
    "\r",
    "\t",
    "'",
    " ",
    "a",
    "é",
    "😀",
    "\u007f",
    "\u001b",
    "\u202e",
    "#",
    "u0041",
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 12 }), (pieces) => {
      const text = pieces.join("");
      const formula = {
        description: text,
        vars: { [text]: { default: text } },
        steps: [{ id: "a", convoy: { files: [text] } }],
      };
      expect(parse(printFormula(formula, [text]))).toEqual(formula);
    }),
    { numRuns: 3000, seed: 1 },
  );
});

test("a fault is told at its line of the original", async () => {
  const { problems } = await withSamples();
  const cases: [string, string, string, RegExp][] = [
    [
      SAMPLES.opencastle,
      "[cart, prices]",
      "[cart, price]",
      /^error at depends_on: \[cart, price\]: There is no step "price"/,
    ],
    [SAMPLES.opencastle, "depends_on", "depend_on", /^error at depend_on.*is not a key of a task/],
    [SAMPLES.opencastle, "files: [cart]", "file: [cart]", /^error at file: /],
    [SAMPLES.opencastle, "timeout: 90s", "timeout: soon", /^error at timeout: soon: "timeout" must be a duration/],
    [SAMPLES.opencastle, "id: prices", "id: cart", /^error at - id: cart: The key "cart" is used twice/],
    [SAMPLES.opencastle, "Sign each price.", "Sign it: now", /^error at prompt: Sign it: now: This is not valid YAML/],
    [SAMPLES.opencastle, "- test -f glue", "- !test -f glue", /^error at - !test/],
    [SAMPLES.opencastle, "- test -f glue", "- echo {{x}}", /^error at .*A command cannot hold/],
    [
      SAMPLES.opencastle,
      "version: 1",
      "branch: other",
      /^error at branch: convoy\/shop: The key "branch" is given twice/,
    ],
    [SAMPLES.series, "depends_on = []", 'depends_on = ["parser"]', /^error at depends_on.*form a cycle/],
    [SAMPLES.series, '["late"]', '["lat"]', /^error at phases.*No PR has the phase "lat"/],
    [SAMPLES.series, "fix = 0.25", "fix = 0", /^error at fix = 0: "fix" must be an amount/],
    [SAMPLES.series, '"parser.md"', '"/etc/passwd"', /^error at prompt = "\/etc\/passwd".*not a file of the project/],
    [SAMPLES.pipeline, "- patterns", "- paterns", /^error at - paterns: The agent "paterns" is not built in/],
    [
      SAMPLES.pipeline,
      "reports: all",
      "reports: [later]",
      /^error at reports: \[later\]: No step "later" comes before/,
    ],
    [SAMPLES.pipeline, "type: human", "type: humna", /^error at - type: humna/],
    [SAMPLES.opencastle, "depends_on", "needs", /^error at needs: .*is not a key of a task/],
    [SAMPLES.pipeline, "version: 1", "agents: { adversaial: { readOnly: true } }", /^error .*no agent "adversaial"/],
    [SAMPLES.markdown, "role-architect: ", "role-architekt: ", /^error at role-architekt/],
    [SAMPLES.markdown, "- design", "- desing", /^warning at - desing/],
  ];
  for (const [file, from, to, expected] of cases)
    expect(await problems(file, from, to), to).toContainEqual(expect.stringMatching(expected));
});

test("a field with no equivalent is named, and a limit is an error unless import has --lossy", async () => {
  const { rig, problems } = await withSamples();
  expect(await problems(SAMPLES.opencastle, "version: 1", "colour: red\nhooks: [x]")).toEqual([
    expect.stringMatching(/^warning .*"colour"/),
    expect.stringMatching(/^warning .*"hooks" has no equivalent/),
  ]);
  const limits: [string, string, string, string][] = [
    [SAMPLES.opencastle, "  timeout: 10m", "  review_budget: 5", "review_budget"],
    [SAMPLES.series, 'fix = ["Read", "Write", "Bash(touch:*)"]', 'fix = ["Read", "Write"]', "fix"],
    [SAMPLES.series, 'tier = "strong"', "budget = 2", "budget"],
    [SAMPLES.pipeline, "version: 1", "loopGuard: { maxSteps: 50, maxPhaseCost: 8 }", "maxSteps"],
    [SAMPLES.markdown, "  escalate_to: thinker", "  max_spend: 3", "max_spend"],
  ];
  for (const [file, from, to, field] of limits) {
    const text = rig.read(file);
    rig.write(file, text.replace(from, to));
    for (const verb of ["pour", "import"])
      expect((await rig.refused(verb, file)).message).toContain(`"${field}" limits what an agent may do or spend`);
    const { toml, warnings } = await rig.ok("import", file, "--lossy");
    expect([toml, warnings.join()]).toEqual(Array(2).fill(expect.stringContaining(`"${field}" limits`)));
    if (field === "maxSteps") expect(toml).toContain("attempt_budget = 8");
    rig.write(file, text);
  }
});

test("a pipeline is named after a colon, and validate takes all of a file's", async () => {
  const { rig } = await withSamples();
  expect(await rig.ok("pour", `${SAMPLES.pipeline}:look`, "--dry-run")).toMatchObject({
    formula: "look",
    vars: { spec: "Look it over." },
    settings: { isolation: "none" },
  });
  expect((await rig.ok("validate", SAMPLES.pipeline)).formulas.map(({ name }) => name)).toEqual(["careful", "look"]);
  expect((await rig.refused("pour", `${SAMPLES.pipeline}:lok`)).message).toMatch(
    /no pipeline "lok".*config.yaml:look/s,
  );
  rig.write("pipeline/.convoy/pipelines/own.yaml", "name: own\nsteps:\n  - wording\n  - human-review\n  - wording\n");
  expect(
    (await rig.ok("pour", "pipeline/.convoy/pipelines/own.yaml", "--dry-run")).steps.map(
      ({ key, kind }) => `${key} ${kind}`,
    ),
  ).toEqual(["wording agent", "human-review human", "wording-2 agent"]);
});

test("anchors, merges and ids that look like numbers mean what they say, and a formula stays one whatever it quotes", async () => {
  const { rig, preview } = await withSamples();
  rig.write(
    "a.yml",
    "---\nname: a\ntasks:\n  - &one {id: 01, prompt: One, files: x}\n  - <<: *one\n    id: 1.10\n    depends_on: [01]\n",
  );
  expect((await preview("a.yml")).steps).toMatchObject([{ key: "01" }, { key: "1.10", needs: ["01"], files: ["x"] }]);
  rig.write("f.toml", 'formula = "f"\n[[steps]]\nid = "a"\ntitle = "A"\ndescription = """\n[series]\ntasks:\n"""');
  expect((await rig.refused("import", "f.toml")).message).toContain("is a formula already");
  rig.write("prd.md", "# A wish\n\ntasks: many\n");
  expect((await rig.refused("run", "prd.md")).message).toContain("convoy plan --file");
});

test("what a pipeline says of an agent holds under its short name, and the default's effort stays with its model", async () => {
  const { rig, preview } = await withSamples();
  const agents = "defaults: {model: a/b#high}\nagents: {security-auditor: {readOnly: true, model: x/y}}";
  rig.write("pipeline/.convoy/p.yaml", `${agents}\npipelines: {p: {steps: [implementer, security]}}`);
  rig.write("pipeline/.convoy/agents/security-auditor.md", "Our own");
  expect((await preview("pipeline/.convoy/p.yaml")).steps[1]).toMatchObject({
    readonly: true,
    model: "x/y",
    description: expect.stringContaining("Our own"),
  });
  const { convoy, steps } = parse((await rig.ok("import", "pipeline/.convoy/p.yaml")).toml);
  expect([convoy, ...steps.map((step) => step.convoy)].map(({ effort }) => effort)).toEqual([
    undefined,
    "high",
    undefined,
  ]);
});

test("a command keeps its commas, and a spec that may only plan gets no repair", async () => {
  const { rig, preview } = await withSamples();
  rig.write(
    "a.yml",
    "x-t: &t {timeout: 5m}\ndefaults: {permission_mode: plan}\ngates: echo a,b\ngate_retries: 2\ntasks: [{<<: *t, id: a, prompt: A}]",
  );
  expect(await preview("a.yml")).toMatchObject({
    formula: "a",
    settings: { checks: [{ run: "echo a,b" }] },
    steps: [{ readonly: true }, { kind: "command" }],
  });
});

test("prose about roles leaves none out, and a brief whose place is unclear is told of", async () => {
  const { rig, preview } = await withSamples();
  const keys = async () => (await preview(SAMPLES.markdown)).steps.map(({ key }) => key);
  const listed = await keys();
  rig.write(
    SAMPLES.markdown,
    rig.read(SAMPLES.markdown).replace(/1\. role-conductor.*/s, "The usual ones, except role-ux-reviewer."),
  );
  expect(await keys()).toEqual(listed);
  const brief = "markdown/.convoys/tags/brief-1-first.md";
  rig.write(brief, "---\ndepends_on: [10]\n---\nFirst");
  expect((await keys()).filter((key) => key.startsWith("brief"))).toEqual(["brief-10", "brief-1", "brief-2"]);
  rig.write(brief, "---\ndepends_on: [2-10]\n---\nFirst");
  rig.write("markdown/.convoys/tags/06-brief.md", "Lost");
  expect((await rig.run("validate", SAMPLES.markdown)).text).toMatch(
    /(?=.*not done: 06-brief.md).*brief-1-first.md:2: error: "2-10" is not the number/s,
  );
});

test("alias bombs and other hostile YAML are refused at once, in little memory", async () => {
  const rig = await rulesOn();
  const bomb = (leaf: string, levels: number, wrap = (items: string) => `[${items}]`) =>
    [
      `a0: &a0 ${leaf}`,
      ...Array.from({ length: levels }, (_, n) => `a${n + 1}: &a${n + 1} ${wrap(Array(9).fill(`*a${n}`).join(","))}`),
    ].join("\n");
  const hostile: [string, RegExp][] = [
    [bomb("x", 12), /aliases repeat/],
    [bomb("x".repeat(100_000), 2), /aliases repeat/],
    [bomb("{x: 1}", 12, (items) => `{<<: [${items}]}`), /aliases repeat/],
    ["a: &a [*a]", /names no anchor/],
    [`a: ${"[".repeat(100_000)}`, /nested over/],
    [`a:\n  ${"- ".repeat(100_000)}x`, /nested over/],
    [Array.from({ length: 3000 }, (_, n) => `${" ".repeat(n)}a:`).join("\n"), /nested over|not valid YAML/],
    [`a: [${"1,".repeat(2_000_000)}]`, /more tables and keys/],
    [`a: "${"x".repeat(4_800_000)}"`, /longer than any/],
    [`a: ${"x".repeat(6_000_000)}`, /5 MB/],
  ];
  for (const [index, [text, expected]] of hostile.entries()) {
    const file = index % 2 ? "x.convoy.yml" : "x.md";
    rig.write(file, index % 2 ? `tasks: []\n${text}\n` : `---\nskip: []\n${text}\n---\n`);
    const { code, text: said } = await rig.start(["validate", file], {
      env: { NODE_OPTIONS: "--max-old-space-size=150" },
    }).ended;
    expect({ code, said: said.slice(0, 600) }).toEqual({ code: 1, said: expect.stringMatching(expected) });
  }
});
