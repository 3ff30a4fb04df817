import { describe, expect, test } from "vitest";
import { scriptedGithub } from "../support/github.ts";
import { systemBin } from "../support/guard.ts";
import { finished, repositoryRig } from "../support/repository.ts";
import { long, missing, SLOW, scratch } from "../support/rig.ts";
import { startLanding } from "../support/steering.ts";

const AGENT = "echo both > README.md; convoy done --result ok; echo reported >> ~/reports; ~/point agent";
const CHANGING = "update-ref|read-tree|commit-tree|remove|merge|push";

/** A finished convoy that conflicts with main. Each git command that changes something, the check and the agent are points. */
async function conflicting(at: number) {
  const repository = await repositoryRig();
  const { rig } = repository;
  const mol = await finished(rig, "echo theirs > README.md; touch new");
  rig.configure(
    `agents.own.command = ["sh", "-c", ${JSON.stringify(AGENT)}]\nchecks = [{ name = "test", run = "~/point check" }]`,
  );
  const arm = (landing: { pid: number }) => {
    rig.write("../home/pid", String(landing.pid));
  };
  const prepare = async () => {
    await rig.sh("touch ~/points ~/reports");
    rig.write(
      "../home/point",
      `#!/bin/sh\necho "$1" >> ~/points\nif [ $(wc -l < ~/points) = ${at} ]; then kill -9 $(cat ~/pid); fi\n`,
      0o755,
    );
    rig.write(
      "../bin/git",
      `#!/bin/sh\n${systemBin(scratch)}/git "$@"; code=$?\nfor word; do case $word in ${CHANGING}) ~/point $word; break ;; esac; done\nexit $code\n`,
      0o755,
    );
  };
  const land = async (...flags: string[]) => {
    const landing = startLanding(rig, mol, "--attempts", "1", ...flags);
    arm(landing);
    return landing.ended;
  };
  const points = () => rig.read("../home/points").trim().split("\n");
  return { ...repository, mol, prepare, land, points };
}

/** Runs a case whole, and then once for each point that it passed. The short run takes every third. */
async function atEachPoint(play: (at: number) => Promise<string[]>) {
  const points = await play(0);
  expect(points.length).toBeGreaterThan(12);
  for (const at of points.keys())
    if (long || at % 3 === points.length % 3 || /merge|push|Pull/.test(points[at])) await play(at + 1);
}

describe("after kill -9 at any point, the same command", SLOW, () => {
  test.each([[[]], [["--squash"]]])("ends with one merge %s", (flags) =>
    atEachPoint(async (at) => {
      const { rig, git, prepare, land, points, worktrees } = await conflicting(at);
      await rig.sh("echo mine > README.md; git commit -qam mine");
      await prepare();
      expect((await land(...flags)).signal ?? "none").toBe(at > 0 ? "SIGKILL" : "none");
      const passed = points();
      const again = await land(...flags);
      const found = [
        again.code,
        await git("rev-list --first-parent --count main"),
        await git("status --porcelain"),
        rig.read("README.md"),
        rig.has("new"),
        rig.read("../home/reports"),
        await worktrees(),
      ];
      expect(found, `after ${at}, ${passed.at(-1)}: ${again.text}`).toEqual([
        0,
        "3",
        "",
        "both\n",
        true,
        "reported\n",
        0,
      ]);
      return passed;
    }),
  );

  test.skipIf(missing.includes("gh"))("ends with one pull request, one reply and one merge", () =>
    atEachPoint(async (at) => {
      const { rig, prepare, land, points } = await conflicting(at);
      const github = await scriptedGithub(rig);
      await prepare();
      github.onMutation = async (name) => {
        const [pull] = github.pulls;
        if (name === "createPullRequest") pull.thread("maintainer", "README.md", 1, "Say both");
        if (name === "addPullRequestReviewThreadReply") {
          github.ci(pull, "SUCCESS");
          pull.review("maintainer", "APPROVED");
        }
        await rig.sh(`~/point ${name}`);
      };
      expect((await land("--pr", "--merge")).signal ?? "none").toBe(at > 0 ? "SIGKILL" : "none");
      const passed = points();
      const again = await land("--pr", "--merge");
      const found = [
        again.code,
        github.pulls.map(({ state, threads }) => [state, threads[0].all.length]),
        github.git("rev-list", "--count", "main"),
        github.git("show", "main:README.md"),
        rig.read("../home/reports"),
      ];
      expect(found, `after ${at}, ${passed.at(-1)}: ${again.text}`).toEqual([
        0,
        [["MERGED", 2]],
        "4",
        "both",
        "reported\n",
      ]);
      return passed;
    }),
  );
});
