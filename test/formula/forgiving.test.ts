import { describe, expect, test } from "vitest";
import { chain, rulesOn } from "../support/rig.ts";
import { graphOf, planOf, preview, withFormulas } from "./planning.ts";

const utf16be = (text: string) => Buffer.from(text, "utf16le").swap16();
const SAVED_FORMS = {
  "a BOM": (text) => `\uFEFF${text}`,
  CRLF: (text) => text.replaceAll("\n", "\r\n"),
  "UTF-16 as Windows saves it": (text) => Buffer.from(`\uFEFF${text.replaceAll("\n", "\r\n")}`, "utf16le"),
  "big-endian UTF-16": (text) => utf16be(`\uFEFF${text}`),
};

const CLEAN = `formula = "año"
[[steps]]
id = "diseño"
title = "設計 😀"
description = """
One
Two
"""
[[steps]]
id = "ok"
title = "Ψ"
type = "human"
needs = ["diseño"]
`;
const STEPS = [
  { key: "diseño", title: "設計 😀", description: "One\nTwo\n", kind: "agent", needs: [] },
  { key: "ok", title: "Ψ", kind: "human", needs: ["diseño"] },
];

describe("a file as people save it means the same as a clean one", () => {
  test.each(Object.entries(SAVED_FORMS))("a formula, a config and a result with %s", async (_name, save) => {
    const rig = await rulesOn();
    rig.write("f.toml", save(CLEAN));
    expect(await rig.ok("pour", "f.toml", "--dry-run")).toMatchObject({ formula: "año", steps: STEPS });
    rig.write(".convoy/config.toml", save('# año\nstore = "Local"\nmax_rework = "0"\n'));
    rig.write("result.txt", save("año\n😀\n"));
    await rig.ok("pour", "f.toml");
    expect((await rig.ok("done", "diseño", "--result-file", "result.txt")).inputs[0].result).toBe("año\n😀\n");
    expect((await rig.ok("reject", "ok", "--reason", "x", "--rework", "diseño")).exhausted).toBe(true);
  });

  test.each([
    ["no final newline", "f.toml", CLEAN.trimEnd()],
    ["spaces in its path and an upper-case extension", "My Formulas/F 1.FORMULA.TOML", CLEAN],
    [
      "Human, and an accent typed as two code points",
      "f.toml",
      CLEAN.replace('"human"', '"Human"').replace('["diseño"]', '["disen\u0303o"]'),
    ],
    [
      "comments and trailing commas",
      "f.JSON",
      `// mine\n{"formula": "año", /* x */ "steps": [{"id": "diseño", "title": "設計 😀", "description": "One\\nTwo\\n",},\n{"id": "ok", "title": "Ψ", "type": "human", "needs": ["diseño",]},],}`,
    ],
    ["the wrong extension", "f.json", CLEAN],
  ])("a formula with %s", async (_name, file, text) => {
    const rig = await rulesOn();
    rig.write(file, text);
    const plan = await rig.ok("pour", file, "--dry-run");
    expect(plan.steps).toMatchObject(STEPS);
    expect(plan).not.toHaveProperty("warnings");
  });

  test.each([
    ["Latin-1", Buffer.from(CLEAN, "latin1"), /not UTF-8 text \(line 1\).*Save it as UTF-8/s],
    [
      "UTF-16 with no BOM",
      Buffer.from('formula = "a"', "utf16le"),
      /UTF-16 with no byte order mark.*Save it as UTF-8/s,
    ],
    ["curly quotes", CLEAN.replace('"Ψ"', "“Ψ”"), /f:11: error.*curly quotes/s],
    [
      "a repeated JSON key",
      '{"steps": [{"id": "a", "needs": ["b"],\n"needs": []}]}',
      /f:2: error: The key "needs" is given twice/,
    ],
    ["a Markdown fence", `\`\`\`toml\n${CLEAN}`, /f:1: error.*Markdown fence/s],
    ["a merge conflict", `${CLEAN}<<<<<<< HEAD\n`, /f:14: error.*merge conflict/s],
  ])("%s is ambiguous, and the message names the cause", async (_name, text, message) => {
    const rig = await rulesOn();
    rig.write("f", text);
    expect(await rig.run("pour", "./f")).toMatchObject({ code: 1, stderr: expect.stringMatching(message) });
  });
});

describe("what plainly means something is taken, with a warning", () => {
  test("other names and types", async () => {
    const plan = await planOf(`name = "mine"
[[variables]]
name = "n"
default = 1.10
[[variables]]
name = "on"
required = true
default = true
[[steps]]
id = 1
title = "{{n}} {{on}}"
priority = "P0"
[[steps]]
id = "b"
title = "B"
Needs = "1"
description = "Do it."
acceptance = "It is done."
`);
    expect(plan).toMatchObject({
      formula: "mine",
      steps: [
        { key: "1", title: "1.10 true", priority: 0 },
        { needs: ["1"], description: "Do it.\n\nAcceptance: It is done." },
      ],
    });
    expect(plan.warnings.map((warning) => Number(/:(\d+):/.exec(warning)[1]))).toEqual([
      1, 2, 4, 7, 8, 10, 12, 16, 16, 18,
    ]);
  });

  test("a step's parent", async () => {
    const plan = await planOf([
      { id: "x", parent: "epic", needs: ["epic"] },
      { id: "epic", type: "epic" },
      { id: "z", needs: ["x"] },
    ]);
    expect(graphOf(plan)).toEqual({ epic: "", "epic.x": "", z: "epic.x" });
    expect(plan.warnings).toEqual([
      expect.stringContaining("among the children"),
      expect.stringContaining("edge is dropped"),
    ]);
  });

  test("description_file, but only from the project", async () => {
    const rig = await withFormulas({
      main: { vars: { v: "7" }, steps: [{ id: "a", description_file: "../prompts/a.md" }] },
    });
    rig.write(".convoy/prompts/a.md", "\uFEFFUse {{v}}.\r\n");
    expect(await preview(rig)).toMatchObject({ steps: [{ description: "Use 7.\n" }], warnings: [expect.any(String)] });
    await rig.sh("ln -sf ~/.gitconfig .convoy/prompts/a.md");
    expect((await rig.refused("pour", "main")).message).toContain("is not a file of the project");
  });

  test("legs with a synthesis", async () => {
    const main = {
      inputs: { topic: { required: true }, hint: {} },
      prompts: {
        base: "{{.topic}}: {{.leg.description}}{{if .hint}} ({{.hint}}){{else}}.{{end}} Write {{.output_path}}",
      },
      output: { directory: "out", leg_pattern: "{{.leg.id}}.md" },
      legs: [
        { id: "cost", title: "Cost", description: "count it" },
        { id: "risk", title: "Risk", description: "weigh it" },
      ],
      synthesis: { title: "Sum up {{.topic}}" },
    };
    const plan = await planOf(main, {}, "--var", "topic={{.hint}}");
    expect(graphOf(plan)).toEqual({ cost: "", risk: "", synthesis: "cost risk" });
    expect([plan.steps[0].description, plan.steps[2].title]).toEqual([
      "{{.hint}}: count it. Write out/cost.md",
      "Sum up {{.hint}}",
    ]);
    expect((await planOf(main, {}, "--var", "topic=t", "--var", "hint=h")).steps[1].description).toBe(
      "t: weigh it (h) Write out/risk.md",
    );
  });
});

describe("lookup", () => {
  const named = (title: string) => ({ formula: "tour", steps: [{ id: "a", title }] });

  test("goes through the project's, bd's, the user's and the built-in folders, and formulas shows what shadows what", async () => {
    const rig = await rulesOn();
    rig.env.GT_ROOT = `${rig.top}/town`;
    const folders = [
      ".convoy/formulas",
      ".beads/formulas",
      "../home/.beads/formulas",
      "../town/.beads/formulas",
      "../home/.config/convoy/formulas",
    ];
    for (const folder of folders) rig.write(`${folder}/tour.json`, named(folder));
    const { formulas } = await rig.ok("formulas");
    expect(formulas.find(({ name }) => name === "tour")).toMatchObject({
      origin: "project",
      shadows: [".beads/formulas/tour.json", ...Array(4).fill(expect.any(String))],
    });
    expect(formulas.find(({ name }) => name === "bugfix")).toMatchObject({
      origin: "built-in",
      variables: [{ name: "bug", required: true }],
    });
    for (const folder of folders) {
      expect(await rig.ok("pour", "tour", "--dry-run")).toMatchObject({
        steps: [{ title: folder }],
        warnings: [expect.stringContaining("Call it tour.formula.json")],
      });
      await rig.sh(`rm -r ${folder}`);
    }
    rig.write("tour", "#!/bin/sh\n");
    expect((await rig.ok("pour", "tour", "--dry-run")).steps).toHaveLength(5);
  });

  test("a formula finds its neighbours, and may extend the one that it shadows", async () => {
    const rig = await withFormulas({ tour: { extends: ["tour"], steps: [{ id: "extra" }] }, base: chain("far") });
    expect((await rig.ok("pour", "tour", "--dry-run")).steps).toHaveLength(6);
    rig.write("elsewhere/base.toml", '[[steps]]\nid = "near"\ntitle = "Near"');
    expect(graphOf(await rig.ok("pour", rig.write("elsewhere/top.json", { extends: ["base"] }), "--dry-run"))).toEqual({
      near: "",
    });
  });

  test("a broken formula does not hide the others", async () => {
    const rig = await withFormulas({ broken: "oops" });
    expect((await rig.run("formulas")).stdout).toMatch(
      /1 error: convoy validate broken.*--var request=… \(required\)/s,
    );
  });
});
