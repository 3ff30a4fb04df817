import { describe, expect, test } from "vitest";
import { systemBin } from "../support/guard.ts";
import { isolated, repositoryRig } from "../support/repository.ts";
import { SLOW, scratch } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

const AGENT = `echo $CONVOY_STEP_KEY > $CONVOY_STEP_KEY.txt
if [ ! -f "$HOME/moved" ]; then git update-ref "refs/heads/$CONVOY_BRANCH" other; touch "$HOME/moved"; fi
convoy done --result ok && echo reported >> "$HOME/reports"; "$HOME/point" agent`;

/**
 * One step, with a setup and a check, whose branch moves while it works. Every git command that changes something,
 * and each of those programs, is a point. The run is killed just after the one numbered `at`.
 */
async function killedAt(at: number) {
  const repository = await repositoryRig();
  const { rig } = repository;
  await rig.sh(
    "git switch -qc other; touch other.txt; git add -A; git commit -qm other; git switch -q main; touch ~/points ~/reports",
  );
  rig.write(
    "../home/point",
    `#!/bin/sh\necho "$1" >> ~/points\nif [ $(wc -l < ~/points) = ${at} ]; then kill -9 $(cat ~/pid); fi\n`,
    0o755,
  );
  rig.write(
    "../bin/git",
    `#!/bin/sh\n${systemBin(scratch)}/git "$@"; code=$?\nfor word; do case $word in update-ref|read-tree|commit-tree|remove|--quiet) [ "$word" = --quiet ] && case "$*" in *"worktree add"*) ;; *) continue ;; esac; ~/point "$word"; break ;; esac; done\nexit $code\n`,
    0o755,
  );
  rig.configure(`agents.own.command = ["sh", "-c", ${JSON.stringify(AGENT)}]`);
  const checks = [{ name: "test", run: "touch leftover; ~/point check; test -f a.txt" }];
  const mol = await rig.pour(
    [{ id: "a", convoy: { checks: ["test"], files: ["a.txt"] } }],
    isolated({ checks, setup: "touch from-setup; ~/point setup" }),
  );
  const run = startRun(rig, "--attempts", "1");
  rig.write("../home/pid", String(run.pid));
  return { ...repository, mol, ended: await run.ended, points: rig.read("../home/points").trim().split("\n") };
}

describe("kill -9 of a run", SLOW, () => {
  test("at each point from making a worktree to removing it, then run: the same tree, and the step's commit once", async () => {
    const whole = await killedAt(0);
    expect(whole.ended.code).toBe(0);
    expect(whole.points.length).toBeGreaterThan(15);
    for (const [index, point] of whole.points.entries()) {
      const { rig, git, mol, ended, subjects, worktrees } = await killedAt(index + 1);
      const where = `after ${index + 1}, ${point}`;
      expect(ended.signal, where).toBe("SIGKILL");
      expect(await runToEnd(rig, mol, "--attempts", "1"), where).toMatchObject({ verdict: "complete" });
      const found = [
        await git(`ls-tree --name-only convoy/${mol}`),
        await subjects(mol),
        rig.read("../home/reports"),
        await worktrees(),
        await git("branch --list 'convoy-work/*'"),
      ];
      expect(found, where).toEqual(["README.md\na.txt\nother.txt", ["other", "a"], "reported\n", 0, ""]);
    }
  });
});
