import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { stringify } from "smol-toml";
import { describe, expect, test } from "vitest";
import { previewOf } from "../../src/core/answers/preview.ts";
import { ConvoyError } from "../../src/core/text/errors.ts";
import { compile } from "../../src/formula/compile.ts";
import { BIN, PROJECT } from "../support/places.ts";
import { chain, independent, SLOW } from "../support/rig.ts";
import { withFormulas } from "./planning.ts";

const SEEDED = { seed: Number(process.env.CONVOY_TEST_SEED ?? 20_260_101), numRuns: 3000 };

function expectPlanOrLocatedError(texts: string[]) {
  const source = (name: string) => ({ file: name, text: texts[Number(name)] });
  const refuse = () => {
    throw new ConvoyError("not_found", "There is no such file.", "Check it.");
  };
  const loader = {
    formula: (name) => (/^\d$/.test(name) && texts[Number(name)] !== undefined ? source(name) : refuse()),
    text: refuse,
  };
  const { plan, problems } = compile(source("0"), loader, { purpose: "pour" });
  expect(problems.some(({ severity }) => severity === "error")).toBe(plan === undefined);
  for (const { file, line, source: quoted } of problems) {
    expect(texts[Number(file)].split(/\r\n?|\n/)[line - 1]?.toWellFormed()).toContain(
      quoted.replaceAll(/^\uFFFD|\uFFFD$/g, ""),
    );
  }
  if (!plan) return false;

  // Every need is a step, and comes in an earlier stage, so there is no cycle.
  const { steps } = previewOf(plan);
  const stages = new Map(steps.map(({ key, stage }) => [key, stage]));
  expect(stages.size).toBe(steps.length);
  for (const { stage, needs } of steps) for (const need of needs) expect(stages.get(need)).toBeLessThan(stage);
  return true;
}

describe("any input gives a formula or a located error", () => {
  const samples = [
    ...readdirSync(join(PROJECT, "formulas")).map((file) => readFileSync(join(PROJECT, "formulas", file), "utf8")),
    ...[...readFileSync(join(PROJECT, "docs/formulas.md"), "utf8").matchAll(/^```toml\n(.*?)^```/gms)].map(
      ([, text]) => text,
    ),
    JSON.stringify({ vars: { v: {} }, steps: [...chain("a", "b"), { id: "g", children: chain("x") }] }, undefined, 1),
  ];

  test("random bytes", () => {
    fc.assert(
      fc.property(
        fc.uint8Array({ maxLength: 200 }),
        (bytes) => void expectPlanOrLocatedError([Buffer.from(bytes).toString("latin1")]),
      ),
      SEEDED,
    );
  });

  test("good formulas with pieces cut out and put in", () => {
    const piece = fc.oneof(
      fc.constantFrom(
        '"',
        "'''",
        '"""',
        "[",
        "]]",
        "{",
        "}}",
        "\\",
        "\n",
        "#",
        ".",
        "=",
        ",",
        "\r",
        "\0",
        "\ud83d",
        "1979-05-27 07:32:00",
        "nan",
      ),
      fc.string({ maxLength: 3 }),
    );
    const edits = fc.array(fc.tuple(fc.nat(), fc.nat(12), piece), { minLength: 1, maxLength: 3 });
    const edited = (text: string, changes) =>
      changes.reduce(
        (all, [at, cut, put]) => all.slice(0, at % all.length) + put + all.slice((at % all.length) + cut),
        text,
      );
    fc.assert(
      fc.property(
        fc.constantFrom(...samples),
        edits,
        (text, changes) => void expectPlanOrLocatedError([edited(text, changes)]),
      ),
      SEEDED,
    );
  });

  test("the language's own keys, with values of any type", () => {
    const words =
      "steps id title needs children gate loop body count range var type vars default extends template expand compose map advice before target with select parent condition waits_for convoy run rework legs synthesis inputs metadata labels __proto__ constructor pattern enum";
    const values = [
      fc.constantFrom("a", "b", "0", "1", "*", "human", "{{v}}", "1..2", "{target}.x", "", "all-children"),
      fc.integer({ min: -1, max: 3 }),
      fc.boolean(),
      fc.constant(null),
    ];
    const table = fc.object({ key: fc.constantFrom(...words.split(" ")), values, maxDepth: 4 });
    fc.assert(
      fc.property(
        table,
        table,
        (first, second) => void expectPlanOrLocatedError([JSON.stringify(first, undefined, 1), JSON.stringify(second)]),
      ),
      SEEDED,
    );
  });

  test("every construct mixed at random, of which many are valid", () => {
    const rarely = (arbitrary) => fc.oneof({ weight: 5, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });
    const { step } = fc.letrec((tie) => ({
      steps: fc.array(tie("step"), { minLength: 1, maxLength: 2 }),
      step: fc.record({
        needs: fc.array(fc.nat(), { maxLength: 1 }),
        condition: rarely(fc.constantFrom("{{v}}", "!{{v}}")),
        gate: rarely(fc.constant({ type: "human" })),
        waits_for: rarely(fc.constantFrom("children-of(s0)", "children-of(s1)")),
        expand: rarely(fc.constant("1")),
        children: rarely(tie("steps")),
        loop: rarely(fc.record({ count: fc.nat(2), body: tie("steps") })),
      }),
    }));
    const template = stringify({
      template: [
        { id: "{target}.p", title: "P" },
        { id: "{target}.q", title: "Q", needs: ["{target}.p"] },
      ],
    });
    let valid = 0;
    const property = fc.property(fc.array(step, { minLength: 1, maxLength: 4 }), (steps) => {
      let made = 0;
      const named = ({ needs, children, loop, ...rest }) => {
        const number = made++;
        const own = { id: `s${number}`, title: "T", needs: number > 0 ? needs.map((need) => `s${need % number}`) : [] };
        return {
          ...rest,
          ...own,
          children: children?.map(named),
          loop: loop && { ...loop, body: loop.body.map(named) },
        };
      };
      valid += Number(expectPlanOrLocatedError([stringify({ vars: { v: "" }, steps: steps.map(named) }), template]));
    });
    fc.assert(property, SEEDED);
    expect(valid).toBeGreaterThan(SEEDED.numRuns / 4);
  });
});

describe("within 200 MB of memory", SLOW, () => {
  const one = (id: string, more = {}) => ({ id, title: "T", ...more });
  const nest = (depth: number, wrap, core) =>
    Array.from({ length: depth }).reduce((inner, _, level) => wrap(inner, level), core);
  const series = (length: number, make) =>
    Object.fromEntries(
      Array.from({ length }, (_, index) => [index === 0 ? "main" : `f${index}`, make(`f${index + 1}`, index)]),
    );
  const wide = (id: string) => independent(4000).map((step) => one(id + step.id));

  async function pourCapped(formulas) {
    const rig = await withFormulas(formulas);
    // Not resourceUsage(), which on Linux starts from the peak of the process that forked this one.
    const peakKb =
      'process.platform === "linux" ? /VmHWM:\\s*(\\d+)/.exec(fs.readFileSync("/proc/self/status"))[1] : process.resourceUsage().maxRSS';
    const probe = rig.write(
      "probe.cjs",
      `const fs = require("fs"); process.on("exit", () => fs.writeFileSync("peak", String(${peakKb})));`,
    );
    const result = await rig.spawn(process.execPath, [
      "--max-old-space-size=200",
      "--require",
      probe,
      BIN,
      "pour",
      "main",
      "--json",
    ]).ended;
    return { ...result, peakMb: Number(rig.read("peak")) / 1024, poured: rig.has(".convoy/state") };
  }

  test.each([
    ["a huge count", { main: [{ id: "l", loop: { count: 1e15, body: [one("x")] } }] }, "more than 10,000 steps"],
    ["a huge range", { main: [{ id: "l", loop: { range: "1..9^9^2", body: [one("x")] } }] }, "more than 10,000 steps"],
    [
      "nested loops",
      { main: [nest(9, (inner, level) => one(`l${level}`, { loop: { count: 100, body: [inner] } }), one("x"))] },
      "more than 10,000 steps",
    ],
    [
      "nested loops of nothing",
      {
        main: [
          nest(
            9,
            (inner, level) => one(`l${level}`, { loop: { count: level === 0 ? 0 : 1000, body: [inner] } }),
            one("x"),
          ),
        ],
      },
      "more than 10,000 steps",
    ],
    [
      "templates that multiply",
      {
        ...series(12, (next, index) => ({
          [index ? "template" : "steps"]: independent(10).map(({ id }) =>
            one(index ? `{target}.${id}` : id, { expand: next }),
          ),
        })),
        f12: { template: [one("{target}.x")] },
      },
      "more than 10,000 steps",
    ],
    [
      "text that multiplies",
      {
        ...series(12, (next, index) => ({
          [index ? "template" : "steps"]: [
            one(index ? "{target}.x" : "x", {
              expand: next,
              description: index ? "{target.description}".repeat(50) : "lol",
            }),
          ],
        })),
        f12: { template: [one("{target}.x")] },
      },
      "too much text",
    ],
    [
      "one long text in every round",
      {
        main: [
          { id: "l", loop: { count: 9000, var: "n", body: [one("x", { description: `{n}${"é".repeat(15_000)}` })] } },
        ],
      },
      "too much text",
    ],
    [
      "a default repeated in a text",
      { main: { vars: { v: "x".repeat(30_000) }, steps: [one("a", { description: "{{v}}".repeat(500_000) })] } },
      "too much text",
    ],
    [
      "edges that multiply",
      {
        main: [
          { id: "a", loop: { count: 1, body: wide("a") } },
          { id: "b", needs: ["a"], loop: { count: 1, body: wide("b") } },
        ],
      },
      "edges",
    ],
    [
      "an extends cycle",
      { main: { extends: ["f1"] }, f1: { extends: ["f2"] }, f2: { extends: ["f1"] } },
      "f1 → f2 → f1",
    ],
    [
      "a template that expands itself",
      { main: [one("a", { expand: "t" })], t: { template: [one("{target}.x", { expand: "t" })] } },
      "t → t",
    ],
    ["a long line of ancestors", series(40, (next) => ({ extends: [next, next] })), "nested over 32 deep"],
    [
      "deep children",
      { main: [nest(33, (inner, level) => one(`c${level}`, { children: [inner] }), one("x"))] },
      "nested over 32 deep",
    ],
    ["deep brackets in TOML", { main: `a = ${"[".repeat(1e5)}` }, "nested over 32 deep"],
    ["deep brackets in JSON", { main: `{"a": ${"[".repeat(1e5)}` }, "nested over 32 deep"],
    ["a file over 5 MB", { main: "#".repeat(5 * 1024 * 1024 + 1) }, "over the limit of 5 MB"],
    ["5 MB of tiny steps", { main: '[[steps]]\nid="a"\n'.repeat(300_000) }, "more tables and keys"],
    ["a key of two million parts", { main: `a${".a".repeat(2e6)} = 1` }, "more tables and keys"],
    [
      "one unknown need in every round",
      { main: [{ id: "l", loop: { count: 10_000, body: [one("x", { needs: ["nope"] })] } }] },
      'no step "nope"',
    ],
    ["10,001 steps", { main: independent(10_001) }, "more than 10,000 steps"],
  ])("%s is refused", async (_name, formulas, message) => {
    const { code, json, peakMb, poured } = await pourCapped(formulas);
    expect({ code, message: json.error.message, poured }).toEqual({
      code: 1,
      message: expect.stringContaining(message),
      poured: false,
    });
    expect(peakMb).toBeLessThan(200);
  });

  test("a chain of 10,000 steps, and a pattern that would backtrack for ever, are no trouble", async () => {
    const steps = chain(...independent(10_000).map(({ id }) => id));
    const { json } = await pourCapped({
      main: { steps, vars: { v: { default: `${"a".repeat(200)}!`, pattern: "^(a+)+$|!" } } },
    });
    expect(json.steps).toHaveLength(10_000);
  });
});
