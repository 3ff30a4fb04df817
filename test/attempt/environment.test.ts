import { describe, expect, test } from "vitest";
import { checking, claimed, isolated, repositoryRig } from "../support/repository.ts";
import { runToEnd } from "../support/steering.ts";

// Agents are not paid to fix the environment.

/** Runs two steps whose agents always write a file and report. */
async function runWith(run: string, ...flags: string[]) {
  const { rig } = await repositoryRig({ ".gitignore": ".env" });
  rig.write(".env", "");
  rig.write(
    "../bin/agent",
    "#!/bin/sh\ncat >> ~/prompts; echo >> ~/starts; echo >> $CONVOY_STEP_KEY; convoy done --result ok",
    0o755,
  );
  rig.configure('agents.own.command = ["agent"]');
  const { settings } = checking(`[ -f a ] || [ -f b ] || echo >> ~/bases; ${run}`);
  await rig.pour(
    ["a", "b"].map((id) => ({ id, convoy: { checks: ["*"] } })),
    isolated(settings),
  );
  const result = await runToEnd(rig, ...flags);
  return { rig, result, starts: rig.read("../home/starts").length, bases: rig.read("../home/bases").length };
}

describe("a check that is red on the base too", () => {
  test.each([
    ["cannot start", "no-such-tool", [], 2],
    [
      "fails just as there after a repair",
      'echo "FAIL $PWD/old:$RANDOM in 0.$RANDOM s"; echo ok $RANDOM; false',
      [],
      4,
    ],
    ["cannot start, with attempts set", "no-such-tool", ["--attempts", "3"], 6],
  ])("and %s is tried there once, and ends the step", async (_name, run, flags, expected) => {
    const { result, starts, bases } = await runWith(run, ...flags);
    expect([result.verdict, starts, bases]).toEqual(["failed", expected, 1]);
    for (const text of [result.undone[0].why, result.warnings.join()])
      expect(text).toMatch(/red on the untouched base.*worktrees lack: .env/);
  });

  test("is told to the worker, who goes on while its failure changes", async () => {
    const { rig, result, starts } = await runWith(
      'n=$(cat $CONVOY_STEP_KEY | wc -l) || true; echo "$((3 - n)) failed"; [ $n = 3 ]',
    );
    expect([result.verdict, starts]).toEqual(["complete", 6]);
    expect(rig.read("../home/prompts")).toContain("The failure is another there");
  });
});

test("a check that was red beside another runs again alone, and nobody is blamed", async () => {
  const { a, enter } = await claimed({
    steps: ["a", "b"].map((id) => ({ id, convoy: { checks: ["*"] } })),
    settings: checking(
      "mkdir ~/port || { touch ~/met; exit 1; }; until [ -f ~/met ]; do sleep 0.02; done; rmdir ~/port",
    ).settings,
  });
  const b = await enter("b");
  await Promise.all([a.sh("touch a"), b.sh("touch b")]);
  const answers = await Promise.all([a.done(), b.done()]);
  expect(answers.map(({ checks }) => checks[0].status)).toEqual(["passed", "passed"]);
});

test("setup runs again for the checks once the step has changed a manifest", async () => {
  const { steps, settings } = checking("true");
  const { a } = await claimed({
    steps,
    settings: { ...settings, setup: "! grep -q broken package.json" },
    files: { "package.json": "{}" },
  });
  await a.sh("echo broken > package.json");
  expect((await a.done()).error).toMatchObject({
    code: "check_failed",
    message: expect.stringContaining("setup exited"),
  });
});

describe("what setup gave", () => {
  const files = {
    ".gitignore": "gen/\nnode_modules/\n",
    schema: "old\n",
    "package.json": "1\n",
    "package-lock.json": "1\n",
  };
  const withSetup = (setup: string, check: string) => {
    const { steps, settings } = checking(check);
    return claimed({ steps, settings: { ...settings, setup }, files });
  };

  test("is generated afresh from the step's work", async () => {
    const { a } = await withSetup("mkdir gen; cp schema gen/", "cmp schema gen/schema");
    await a.sh("echo new > schema");
    expect(await a.done()).toMatchObject({ state: "complete" });
  });

  test("is installed again if a package was patched, and the patch is kept", async () => {
    const { a } = await withSetup(
      "[ -d node_modules ] || { mkdir node_modules; echo 1 > node_modules/dep; }",
      "grep 2 node_modules/dep",
    );
    await a.sh("echo 2 > node_modules/dep");
    const { error, warnings } = await a.done();
    expect([error.code, await a.sh(`cat ${/are in (\S+)\./.exec(warnings[0])[1]}/node_modules/dep`)]).toEqual([
      "check_failed",
      "2\n",
    ]);
  });

  test("lands if it is the lock file of a manifest that the step changed", async () => {
    const { a, landed } = await withSetup("cp package.json package-lock.json", "true");
    await a.sh("echo 2 > package.json");
    await a.done();
    expect(await landed()).toBe("package-lock.json\npackage.json");
  });
});
