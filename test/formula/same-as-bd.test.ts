import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { WILD } from "../support/places.ts";
import { long, onBeads, type Rig, rulesOn } from "../support/rig.ts";

// It is the last sentence of the instructions, unless a template goes on after them.
const ACCEPTANCE = /\n\nAcceptance: [^.\n]*/;
const isGateTable = (key: string) => /(?:^|\.)gate-/.test(key);

describe.skipIf(!existsSync(WILD))("public formulas that bd 1.0.4 poured", () => {
  const recorded = existsSync(WILD) ? JSON.parse(readFileSync(join(WILD, "bd-pours.json"), "utf8")) : {};
  const poured = Object.keys(recorded).filter((file) => Object.keys(recorded[file].steps ?? {}).length > 0);
  const digest = (text = "") => createHash("sha256").update(text).digest("hex").slice(0, 16);

  test("are 16", () => expect(poured).toHaveLength(16));

  test.each(poured)("%s has the same keys, titles, descriptions, parents and edges", async (file) => {
    const rig = await rulesOn();
    const { vars, steps: theirs } = recorded[file];
    const { mol } = await rig.ok(
      "pour",
      join(WILD, file),
      ...Object.entries(vars).flatMap(([name, value]) => ["--var", `${name}=${value}`]),
    );
    const [root, ...rows] = rig
      .read(`.convoy/state/open/${mol}.jsonl`)
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    const keys = new Map(rows.map((row) => [row.id, row.metadata.convoy.key]));
    const targets = (row, type: string) =>
      row.dependencies.filter((edge) => edge.type === type).map((edge) => edge.depends_on_id);
    expect([...keys.values()].sort()).toEqual(Object.keys(theirs).sort());

    for (const row of rows) {
      const key = keys.get(row.id);
      const ours = {
        title: row.title,
        needs: targets(row, "blocks")
          .map((id) => keys.get(id))
          .sort(),
        parent: targets(row, "parent-child")[0],
      };
      // The documented differences: a gate table has its step's needs and text, and acceptance ends the instructions.
      const needs = isGateTable(key)
        ? theirs[key.slice("gate-".length)].needs.filter((need) => need !== key)
        : theirs[key].needs;
      expect(ours, key).toEqual({ title: theirs[key].title, needs: needs.toSorted(), parent: root.id });
      if (isGateTable(key)) expect(row.await_type).toBe(theirs[key].await);
      else {
        const without = row.description?.replace(ACCEPTANCE, "");
        expect([digest(row.description), digest(without)], key).toContain(theirs[key].descriptionSha256);
      }
    }
  });
});

/** Formulas that keep clear of the documented differences, so that the graphs must be equal. */
const generatedFormulas = fc
  .record({
    inherited: fc.nat(2),
    steps: fc.array(
      fc.record({
        shape: fc.constantFrom("plain", "plain", "gated", "expanded", "advised", "optional", "loop", "group"),
        needs: fc.array(fc.nat(), { maxLength: 2 }),
        size: fc.integer({ min: 1, max: 2 }),
        spelling: fc.constantFrom("needs", "depends_on"),
      }),
      { minLength: 5, maxLength: 7 },
    ),
    on: fc.constantFrom("yes", "off"),
    order: fc.array(fc.nat(), { minLength: 8, maxLength: 8 }),
  })
  .map(({ inherited, steps: shapes, on, order }) => {
    const [needable, groups, advice, expand] = [[], [], [], []];
    const pick = (from, picks) => [
      ...new Set(from.length > 0 ? picks.map((number) => from[number % from.length]) : []),
    ];
    const steps = shapes.map(({ shape, needs, size, spelling }, index) => {
      const id = `s${index}`;
      const step = { id, title: `${id} for {{who}}`, description: `Do ${id}.` };
      if (shape === "loop") {
        return {
          ...step,
          loop: {
            range: `1..${size}`,
            var: "n",
            body: [
              { id: "x", title: "x {n}" },
              { id: "y", title: "y {n}", needs: ["x"] },
            ],
          },
        };
      }
      if (shape === "group") {
        const children = [
          { id: `${id}a`, title: "A", needs: pick(needable, needs) },
          { id: `${id}b`, title: "B", needs: size === 2 ? [`${id}a`] : [] },
        ];
        const group = { ...step, children, needs: pick(groups, needs) };
        groups.push(id);
        needable.push(`${id}b`);
        return group;
      }
      const linked = { ...step, [spelling]: pick(needable, needs) };
      if (shape === "optional") return { ...linked, condition: size === 1 ? "{{on}}" : "{{on}} != yes" };
      needable.push(id);
      if (shape === "advised") {
        advice.push({
          target: id,
          [size === 1 ? "before" : "after"]: { id: "{step.id}-check", title: "Check {step.title}" },
        });
      }
      if (shape === "expanded") expand.push({ target: id, with: "twice" });
      return shape === "gated" ? { ...linked, gate: { type: "human" } } : linked;
    });
    const vars = { who: { required: true }, on: { default: on } };
    // bd's extends drops advice.
    const split = advice.length > 0 ? 0 : inherited;
    const base = { formula: "base", version: 1, vars, steps: steps.slice(0, split) };
    return {
      base,
      main: {
        formula: "main",
        version: 1,
        vars,
        extends: split > 0 ? ["base"] : undefined,
        steps: steps.slice(split),
        advice,
        compose: { expand },
      },
      order,
    };
  });

const TWICE = {
  formula: "twice",
  version: 1,
  type: "expansion",
  template: [
    { id: "{target}.one", title: "First {target.title}", description: "{target.description}" },
    { id: "{target}.two", title: "Second", needs: ["{target}.one"] },
  ],
};

/** A molecule as bd lists it, with each id replaced by its key. */
async function graphInBd(rig: Rig, keys: Map<string, string>) {
  const rows = await rig.bdJson("list", "--all", "--include-gates", "--limit", "0", "--id", [...keys.keys()].join(","));
  const graph = rows.map(({ id, title, description, dependencies }) => {
    const key = keys.get(id);
    const edges = dependencies
      .filter(({ type }) => type === "parent-child" || !isGateTable(key))
      .map(({ type, depends_on_id }) => `${type} ${keys.get(depends_on_id) ?? "root"}`);
    return [key, { title, description: isGateTable(key) ? undefined : description, edges: edges.sort() }];
  });
  return Object.fromEntries(graph);
}

onBeads("generated formulas, poured by convoy and by bd", () => {
  const seed = Number(process.env.CONVOY_TEST_SEED ?? 7);
  const numRuns = Number(process.env.CONVOY_TEST_RUNS ?? (long ? 12 : 3));

  test("have the same graph, and the same steps ready as steps close in random order", async () => {
    const [rig, local] = [await rulesOn("beads"), await rulesOn()];
    await rig.bd("config", "set", "types.custom", "gate");
    const property = fc.asyncProperty(generatedFormulas, async ({ base, main, order }) => {
      for (const formula of [base, main, TWICE]) rig.write(`.beads/formulas/${formula.formula}.formula.json`, formula);
      const { id_mapping, new_epic_id: theirRoot } = await rig.bdJson("mol", "pour", "main", "--var", "who=Ada");
      const theirIds = new Map(
        Object.entries<string>(id_mapping).flatMap(([key, id]) =>
          id === theirRoot ? [] : [[key.slice("main.".length), id]],
        ),
      );
      const theirKeys = new Map([...theirIds].map(([key, id]) => [id, key]));
      const { steps } = await rig.ok("pour", "main", "--var", "who=Ada");
      expect(await graphInBd(rig, new Map(steps.map(({ id, key }) => [id, key])))).toEqual(
        await graphInBd(rig, theirKeys),
      );

      // convoy's side runs on the local store, so that nothing of bd's can be what makes them agree.
      const { mol } = await local.ok("pour", join(rig.dir, ".beads/formulas/main.formula.json"), "--var", "who=Ada");
      const closedInBd = new Set();
      for (let turn = 0; ; turn++) {
        const { steps: ours } = await local.ok("status", mol);
        // bd leaves a group for its user to close.
        for (const { key } of ours.filter(
          ({ key, kind, state }) => kind === "group" && state === "done" && !closedInBd.has(key),
        )) {
          closedInBd.add(key);
          await rig.bd("close", theirIds.get(key), "--force");
        }
        const theirs = (await rig.bdJson("ready", "--limit", "1000")).filter(
          ({ id, issue_type }) => theirKeys.has(id) && issue_type !== "epic",
        );
        const ready = ours.filter(({ state }) => state === "ready");
        expect(
          ready
            .filter(({ kind }) => kind === "agent")
            .map(({ key }) => key)
            .sort(),
        ).toEqual(theirs.map(({ id }) => theirKeys.get(id)).sort());
        if (ready.length === 0) return void expect(ours.filter(({ state }) => state !== "done")).toEqual([]);
        const { id, key } = ready[order[turn % order.length] % ready.length];
        await Promise.all([local.ok("done", id, "--result", "yes"), rig.bd("close", theirIds.get(key))]);
      }
    });
    await fc.assert(property, { seed, numRuns, endOnFailure: true });
  });
});
