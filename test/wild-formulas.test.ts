import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { WILD } from "./support/places.ts";
import { driveToEnd, long, onBothStores, type Rig, rigOn } from "./support/rig.ts";

const recorded = existsSync(WILD) ? JSON.parse(readFileSync(join(WILD, "bd-pours.json"), "utf8")) : {};
const HANOI = "steveyegge__gastown/towers-of-hanoi-7.formula.toml";
/** For the three that bd is asked about along the way: how many steps each has, and its gates. */
const WATCHED = {
  "gastownhall__beads/feature-workflow.formula.toml": [5, ["design", "review"]],
  "curvelogic__acetone/release.formula.toml": [7, ["gate-publish"]],
  [HANOI]: [129, []],
};

async function pourWild(rig: Rig, file: string) {
  const [{ variables }] = (await rig.ok("validate", join(WILD, file))).formulas;
  const needed = variables.filter(({ required }) => required).map(({ name }) => [name, `${name}-value`]);
  const vars = Object.entries({ ...Object.fromEntries(needed), ...recorded[file].vars });
  return rig.ok("pour", join(WILD, file), ...vars.flatMap(([name, value]) => ["--var", `${name}=${value}`]));
}

async function expectBdAgrees(rig: Rig, mol: string, { step, ready, gates, progress, inputs }) {
  const isWork = ({ id, await_type, issue_type }) => id.startsWith(`${mol}.`) && !await_type && issue_type !== "epic";
  const ids = (issues) => issues.map(({ id }) => id).sort();
  expect(ids((await rig.bdJson("ready", "--limit", "1000")).filter(isWork))).toEqual(ids(ready));
  const [current] = await rig.bdJson("mol", "current", mol, "--limit", "1000");
  expect({ done: current.completed, total: current.total }).toEqual(progress);
  const statusInBd = Object.fromEntries(current.steps.map(({ issue, status }) => [issue.id, status]));
  expect(statusInBd[step.id]).toBe(gates.some(({ id }) => id === step.id) ? "ready" : "current");
  for (const { id, result } of inputs.slice(-1)) {
    expect((await rig.bdJson("show", id))[0]).toMatchObject({ status: "closed", close_reason: result });
  }
}

describe.skipIf(!existsSync(WILD))("public formulas", () => {
  onBothStores("go from pour to complete by the skill's loop", (store) => {
    async function complete(rig: Rig, file: string) {
      const { mol, steps } = await pourWild(rig, file);
      const watch = async (answer) => {
        if (store === "beads" && WATCHED[file] && (file !== HANOI || answer.progress.done % 60 === 1)) {
          await expectBdAgrees(rig, mol, answer);
        }
      };
      let { handled, answer } = await driveToEnd(rig, mol, watch);
      if (answer.reason === "waiting") {
        await rig.ok("wait", mol, "--until", "ready");
        const rest = await driveToEnd(rig, mol);
        [handled, answer] = [[...handled, ...rest.handled], rest.answer];
      }
      expect(answer, file).toMatchObject({ state: "complete", progress: { done: steps.length, total: steps.length } });
      expect(new Set(handled.map(({ key }) => key)).size).toBe(handled.length);
      if (store === "beads") expect((await rig.bdJson("list", "--all", "--id", mol))[0].status).toBe("closed");
      return [handled.length, handled.filter(({ kind }) => kind === "human").map(({ key }) => key)];
    }

    const takesAll = store === "local" || long;
    test.each(Object.keys(WATCHED).filter((file) => takesAll || file !== HANOI))("%s", async (file) => {
      expect(await complete(await rigOn(store), file)).toEqual(WATCHED[file]);
    });

    test.skipIf(!takesAll)("all the others", async () => {
      const rig = await rigOn(store);
      rig.write(
        "../bin/gh",
        `#!/bin/sh\necho '[{"databaseId":1,"status":"completed","conclusion":"success","createdAt":"2999-01-01T00:00:00Z"}]'\n`,
        0o755,
      );
      const others = Object.keys(recorded).filter((file) => !WATCHED[file]);
      expect(others).toHaveLength(19);
      for (const file of others) await complete(rig, file);
    });
  });
});
