import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { isolated, repositoryRig } from "../../support/repository.ts";
import { chain, independent, rigOn, rulesOn } from "../../support/rig.ts";

describe("a report belongs to the claim that made it", () => {
  test("a done that is repeated after any of several reworks closes nothing, and claims nothing", async () => {
    const rig = await rulesOn();
    await rig.pour([...chain("a", "b"), { id: "free" }]);
    for (const result of ["first", "second"]) {
      await rig.ok("done", "a", "--result", result);
      await rig.ok("reopen", "a", "--reason", "again");
    }
    for (const result of ["first", "second"])
      expect((await rig.refused("done", "a", "--result", result, "--claim")).code).toBe("outdated");
    expect(await rig.states()).toEqual({ a: "ready", b: "blocked", free: "ready" });
    await rig.ok("claim", "a");
    expect((await rig.ok("done", "a", "--result", "first")).progress.done).toBe(1);
  });

  test.each([
    ["was cancelled", (mol) => [["cancel", mol, "--reason", "wrong"]], "cancelled"],
    [
      "was finished by another",
      () => [
        ["unclaim", "a", "--force"],
        ["done", "a", "--result", "theirs"],
      ],
      "already_closed",
    ],
    ["it had finished", () => [["done", "a", "--result", "mine", "--as", "ann"]], undefined],
  ])("a report by key goes to the convoy of the claim, which %s, and not to a new one", async (_name, ending, code) => {
    const rig = await rulesOn();
    const old = await rig.pour(chain("a"));
    await rig.ok("claim", "a", "--as", "ann");
    for (const args of ending(old)) await rig.ok(...args);
    const fresh = await rig.pour(chain("a"));
    expect((await rig.json("done", "a", "--result", "mine", "--as", "ann")).json.error?.code).toBe(code);
    if (code) await rig.refused("fail", "a", "--reason", "no", "--as", "ann");
    expect(await rig.states(fresh)).toEqual({ a: "ready" });
    expect(JSON.stringify(await rig.ok("show", `${old}.1`))).toContain("mine");
    expect((await rig.ok("done", `${fresh}.1`, "--result", "mine", "--as", "ann")).state).toBe("complete");
  });

  test("a holder who was put out stays out, however many came after", async () => {
    const rig = await rulesOn();
    await rig.pour(chain("a"));
    for (const name of "abcdefg") {
      await rig.ok("claim", "a", "--as", name);
      await rig.ok("unclaim", "a", "--force");
    }
    expect((await rig.refused("done", "a", "--result", "late", "--as", "a")).code).toBe("not_holder");
  });

  test("what a holder writes after being put out does not land, and what it had written is handed on", async () => {
    const { rig, git } = await repositoryRig();
    rig.testsRules = true;
    await rig.pour(chain("a"), isolated({ branch: "out" }));
    const { worktree: old } = await rig.ok("claim", "a", "--as", "ann");
    writeFileSync(join(old, "early"), "kept");
    await rig.ok("unclaim", "a", "--force");
    const { worktree } = await rig.ok("claim", "a", "--as", "bob");
    writeFileSync(join(old, "late"), "ann");
    expect(readFileSync(join(worktree, "early"), "utf8")).toBe("kept");
    await rig.ok("done", "a", "--result", "bob's", "--as", "bob");
    expect(await git("ls-tree --name-only out")).toBe("README.md\nearly");
    expect((await rig.ok("clean")).kept).toMatchObject([{ name: old, reason: expect.stringContaining("late") }]);
    expect(existsSync(worktree)).toBe(false);
  });

  test.each([
    ["in the same round", false],
    ["after a rework", true],
  ])("nor does it land when the next holder dies with no worktree left, %s", async (_name, isReworked) => {
    const { rig, git } = await repositoryRig();
    await rig.pour(chain("a", "b"), isolated({ branch: "out" }));
    const { worktree: old } = await rig.ok("claim", "a", "--as", "ann");
    await rig.ok("unclaim", "a", "--force");
    if (isReworked) {
      await rig.ok("claim", "a", "--as", "bob");
      await rig.ok("done", "a", "--result", "bob's", "--as", "bob");
      await rig.ok("reopen", "a", "--reason", "Again");
    }
    const agent = rig.agent();
    const { worktree } = (await agent.run("claim", "a")).json;
    writeFileSync(join(old, "late"), "ann");
    await agent.die();
    rmSync(worktree, { recursive: true });
    writeFileSync(join((await rig.ok("claim", "a", "--as", "cy")).worktree, "own"), "cy");
    await rig.ok("done", "a", "--result", "cy's", "--as", "cy");
    expect(await git("ls-tree --name-only out")).toBe("README.md\nown");
  });
});

describe("programs that convoy does not know", () => {
  test("are two holders while both run, and one that was put out cannot close the other's claim", async () => {
    const rig = await rigOn();
    await rig.pour(independent(2));
    const [aider, goose] = [rig.agent("aider"), rig.agent("goose")];
    const done = async (agent, ...more) => (await agent.run("done", "s1", "--result", "x", ...more)).json.error?.code;
    await aider.run("claim", "s1");
    expect((await goose.run("next")).json.inProgress).toMatchObject([{ mine: false }]);
    expect((await aider.run("next")).json.inProgress).toMatchObject([{ mine: true }]);
    expect(await done(goose)).toBe("not_holder");
    await rig.ok("unclaim", "s1", "--force");
    await rig.ok("claim", "s1");
    expect(await done(aider)).toBe("not_holder");
    await rig.finish("s1");
  });

  test("a script that has ended leaves its claim to the next, and a token passes one on", async () => {
    const rig = await rigOn();
    await rig.pour(independent(2));
    const [first, second] = [rig.agent("first"), rig.agent("second")];
    const { token } = (await first.run("claim", "s1")).json;
    await first.run("claim", "s2");
    expect((await second.run("done", "s1", "--result", "x", "--token", token)).code).toBe(0);
    await first.die();
    expect((await second.run("done", "s2", "--result", "x")).json.state).toBe("complete");
  });
});
