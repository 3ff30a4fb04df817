import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { PROJECT } from "../support/places.ts";

const read = (...path: string[]) => readFileSync(join(PROJECT, ...path), "utf8");
const validator = (name: string) =>
  new Ajv({ allowUnionTypes: true }).compile(JSON.parse(read("schemas", `${name}.schema.json`)));

test("the formula schema accepts the built-ins and the docs' examples, and flags a slip at any depth", () => {
  const isFormula = validator("formula");
  const examples = [...read("docs/formulas.md").matchAll(/^```toml\n(.*?)^```/gms)].map(([, text]) => text);
  for (const text of [...examples, ...readdirSync(join(PROJECT, "formulas")).map((file) => read("formulas", file))]) {
    expect(isFormula(parse(text)) || isFormula.errors, text).toBe(true);
  }
  for (const step of [
    { title: "no id" },
    { id: "a", need: [] },
    { id: "a", priority: 5 },
    { id: "a", children: [{ id: "b", convoy: { rnu: "x" } }] },
  ]) {
    expect(isFormula({ steps: [step] })).toBe(false);
  }
});

test("the config schema takes a config's settings and not a step's", () => {
  const isConfig = validator("config");
  expect(
    [{ store: "local", timeout: "1m", max_rework: 2 }, { store: "other" }, { run: "x" }].map((config) =>
      isConfig(config),
    ),
  ).toEqual([true, false, false]);
});
