import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { WILD } from "../support/places.ts";
import { driveToEnd, long, onBothStores, type Rig, rulesOn, SLOW } from "../support/rig.ts";

const recorded = existsSync(WILD) ? JSON.parse(readFileSync(join(WILD, "bd-pours.json"), "utf8")) : {};
const FEATURE = "gastownhall__beads/feature-workflow.formula.toml";
const HANOI = "steveyegge__gastown/towers-of-hanoi-7.formula.toml";
/** For the three that bd is asked about along the way: how many steps each has, and its gates. */
const WATCHED = {
  [FEATURE]: [5, ["design", "review"]],
  "curvelogic__acetone/release.formula.toml": [7, ["gate-publish"]],
  [HANOI]: [129, []],
};

async function pourWild(rig: Rig, file: string) {
  const [{ variables }] = (await rig.ok("validate", join(WILD, file))).formulas;
  const needed = variables.filter(({ required }) => required).map(({ name }) => [name, `${name}-value`]);
  const vars = Object.entries({ ...Object.fromEntries(needed), ...recorded[file].vars });
  return rig.ok("pour", join(WILD, file), ...vars.flatMap(([name, value]) => ["--var", `${name}=${value}`]));
}

/** `bd mol current` loads the molecule, which takes half a minute for a large one. */
async function expectBdAgrees(rig: Rig, mol: string, { step, ready, gates, progress, inputs }, asksCurrent: boolean) {
  const isWork = ({ id, await_type, issue_type }) => id.startsWith(`${mol}.`) && !await_type && issue_type !== "epic";
  const ids = (issues) => issues.map(({ id }) => id).sort();
  expect(ids((await rig.bdJson("ready", "--limit", "1000")).filter(isWork))).toEqual(ids(ready));
  for (const { id, result } of inputs.slice(-1)) {
    expect((await rig.bdJson("show", id))[0]).toMatchObject({ status: "closed", close_reason: result });
  }
  if (!asksCurrent) return;
  const [current] = await rig.bdJson("mol", "current", mol, "--limit", "1000");
  expect({ done: current.completed, total: current.total }).toEqual(progress);
  const statusInBd = Object.fromEntries(current.steps.map(({ issue, status }) => [issue.id, status]));
  expect(statusInBd[step.id]).toBe(gates.some(({ id }) => id === step.id) ? "ready" : "current");
}

describe.skipIf(!existsSync(WILD))("public formulas", () => {
  onBothStores("go from pour to complete by the skill's loop", (store) => {
    async function complete(rig: Rig, file: string) {
      const { mol, steps } = await pourWild(rig, file);
      const watch = async (answer) => {
        if (store === "beads" && WATCHED[file])
          await expectBdAgrees(rig, mol, answer, file !== HANOI || answer.progress.done % 60 === 1);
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
      expect(await complete(await rulesOn(store), file)).toEqual(WATCHED[file]);
    });

    test.each([FEATURE, ...(takesAll ? [HANOI] : [])])("%s, and by run too", SLOW, async (file) => {
      const rig = await rulesOn(store);
      // On beads each worker first notes what bd says: nothing else is ready, and the step before has its result.
      const askBd = `bd ready --json > "${rig.top}/ready-$CONVOY_STEP"
[ ! -f "${rig.top}/last" ] || bd show --json "$(cat "${rig.top}/last")" > "${rig.top}/shown-$(cat "${rig.top}/last")"
echo "$CONVOY_STEP" > "${rig.top}/last"`;
      const script = `#!/bin/sh\nexport BD_DISABLE_METRICS=1\n${store === "beads" ? askBd : ""}\nconvoy done --result "did\n$CONVOY_STEP"\n`;
      rig.configure(`agent = "plain"\n[agents.plain]\ncommand = ["${rig.write("../worker", script, 0o755)}"]`);
      const { mol } = await pourWild(rig, file);
      while ((await rig.ok("run", mol)).molecules[0].verdict === "gated") {
        await rig.ok("approve", (await rig.ok("next", mol)).step.id);
      }
      const { verdict, steps } = await rig.ok("status", mol);
      const worked = steps.filter(({ kind }) => kind === "agent").map(({ id }) => id);
      expect([verdict, worked.length]).toEqual(["complete", WATCHED[file][0] - WATCHED[file][1].length]);
      if (store !== "beads") return;
      expect(worked.flatMap((id) => JSON.parse(rig.read(`../ready-${id}`)))).toEqual([]);
      for (const id of worked.slice(0, -1)) {
        expect(JSON.parse(rig.read(`../shown-${id}`))).toMatchObject([
          { status: "closed", close_reason: `did\n${id}` },
        ]);
      }
      expect(await rig.bdJson("list", "--all", "--id", mol)).toMatchObject([{ status: "closed" }]);
    });

    test.skipIf(!takesAll)("all the others", async () => {
      const rig = await rulesOn(store);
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
