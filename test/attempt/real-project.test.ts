import { expect, test } from "vitest";
import { isolated, repositoryRig } from "../support/repository.ts";
import { onAnyStore, succeeded, withAgents } from "../support/rig.ts";
import { keyIn, playing, realAgents, runToEnd } from "../support/steering.ts";

const write = (name: string, body: string, expected: string) =>
  `mkdir -p src test; echo 'export const ${name} = ${body};' > src/${name}.js
echo 'import assert from "node:assert"; import { ${name} } from "../src/${name}.js"; assert.equal(${name}(6, 3), ${expected});' > test/${name}.test.js`;
const done = (result: string) => `convoy done --result '${result}'`;

const PLAYS = {
  add: [write("add", "(a, b) => a + b", "9"), done("src/add.js")],
  sub: [`${write("sub", "(a, b) => a - b", "3")}; git add -A && git commit -qm mine`, done("src/sub.js")],
  mul: [write("mul", "(a, b) => a + b", "18"), done("src/mul.js")],
  repair: ["echo 'export const mul = (a, b) => a * b;' > src/mul.js", done("src/mul.js, mended")],
  join: [`for f in $(ls src); do echo "export * from './src/$f';"; done > index.js`, done("index.js")],
};

withAgents("real Claude Code and Codex, on a small Node project", () => {
  onAnyStore("three parallel writers and a join", (store) => {
    test("with one red check repaired end as one branch, with a commit each and passing tests", async () => {
      const { rig, git, checkout, subjects, worktrees } = await repositoryRig(
        { "package.json": '{ "type": "module" }' },
        store,
      );
      // No writer is answered until all three have asked.
      const arrived = new Set();
      let allArrived: (value?) => void;
      const together = new Promise((resolve) => (allArrived = resolve));
      const play = playing(
        ({ prompt }) => PLAYS[prompt.includes('The check "test" exited') ? "repair" : keyIn(prompt)],
      );
      const model = await realAgents(rig, ["claude", "codex"], async (turn) => {
        if (arrived.add(keyIn(turn.prompt)).size === 3) allArrived();
        await together;
        return play(turn);
      });
      const writer = (id: string, agent: string) => ({
        id,
        convoy: { agent, checks: ["test"], files: [`src/${id}.js`, `test/${id}.test.js`] },
      });
      const steps = [
        writer("add", "claude"),
        writer("sub", "codex"),
        writer("mul", "codex"),
        { id: "join", needs: ["add", "sub", "mul"], convoy: { agent: "claude" } },
      ];
      const checks = [
        { name: "test", run: "node --test" },
        {
          name: "whole",
          when: "final",
          run: `node -e 'import("./index.js").then((m) => assert.equal(m.mul(m.add(1, 2), m.sub(5, 1)), 12))'`,
        },
      ];
      const before = await checkout();
      const mol = await rig.pour(steps, isolated({ checks }));

      const result = await runToEnd(rig);
      expect(result, result.stderr).toMatchObject({ code: 0, verdict: "complete", branch: `convoy/${mol}` });
      expect(model.turns.find(({ prompt }) => prompt.includes('The check "test" exited')).prompt).toContain("9 == 18");
      expect(model.turns.find(({ prompt, turn }) => keyIn(prompt) === "sub" && turn === 1).outputs[0]).toContain(
        "exited with code 0",
      );
      const landed = await subjects(mol);
      expect([landed.toSorted(), landed.at(-1)]).toEqual([["add", "join", "mine", "mul"], "join"]);
      expect([await checkout(), await worktrees(), await git("branch --format='%(refname:short)'")]).toEqual([
        before,
        0,
        `convoy/${mol}\nmain`,
      ]);
      expect(
        succeeded(await rig.sh(`git clone -q -b convoy/${mol} . ../clone; cd ../clone; node --test`)).stdout,
      ).toMatch(/pass 3\n. fail 0/);
    });
  });

  test.each(["claude", "codex"])("%s with a whole convoy works in the worktrees that its claims give", async (name) => {
    const { rig, git, checkout } = await repositoryRig();
    await realAgents(rig, [name], ({ turn, outputs }) => {
      const worktree = /"worktree":"(.+?)"/.exec(outputs[0] ?? "")?.[1];
      return (
        [
          { shell: "convoy next --claim" },
          { shell: `echo hi > '${worktree}/a.txt'` },
          { shell: "convoy done a --result ok" },
        ][turn] ?? { text: "Finished." }
      );
    });
    const before = await checkout();
    const mol = await rig.pour([{ id: "a" }], isolated());
    expect(await runToEnd(rig, "--agent-per", "molecule", "--attempts", "1")).toMatchObject({ verdict: "complete" });
    expect([await git(`show convoy/${mol}:a.txt`), await checkout()]).toEqual(["hi", before]);
  });
});
