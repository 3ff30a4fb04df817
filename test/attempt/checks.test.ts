import { describe, expect, test } from "vitest";
import { chain, onAnyStore, rigOn } from "../support/rig.ts";
import { runToEnd, startRun, steeredRig } from "../support/steering.ts";

const FIXED = {
  name: "test",
  run: "echo many lines; test -f fixed || { echo 'expected 2, got 3' >&2; exit 1; }",
  repair_hint: "Count again",
};
const checked = (id: string, more = {}) => ({ id, convoy: { checks: ["test"] }, ...more });
const defining = (...checks) => ({ convoy: { checks } });

onAnyStore("done", (store) => {
  test("with a red check exits 6 with a repair brief, and keeps the claim and the result", async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour([checked("a"), { id: "ok", type: "human", needs: ["a"] }], defining(FIXED));
    expect((await rig.ok("claim", "a")).step.checks).toEqual(["test"]);
    expect(await rig.refused("done", "a", "--result", "It works")).toMatchObject({
      ...{
        exit: 6,
        code: "check_failed",
        checks: [{ name: "test", status: "failed", blocking: true }],
        hint: `Mend that, then: convoy done ${mol}.1`,
      },
      message: expect.stringMatching(/The check "test" exited with 1\.\n.*expected 2, got 3\nHint: Count again$/s),
    });
    expect(await rig.ok("show", "a")).toMatchObject({
      step: { state: "in_progress", mine: true },
      offered: "It works",
      checks: [{ status: "failed" }],
    });

    rig.write("fixed", "");
    expect(await rig.ok("done", "a")).toMatchObject({
      state: "gate",
      checks: [{ status: "passed" }],
      inputs: [{ result: "It works" }],
    });
    const { history, offered } = await rig.ok("show", "a");
    expect([
      offered,
      ...history.filter(({ event }) => event === "checked").map(({ reason }) => reason.split(" (")[0]),
    ]).toEqual([undefined, "test failed", "test passed"]);
    expect((await rig.run("gates")).stdout).toMatch(/the work of a:\n {4}✓ test passed/);
  });
});

test("checks run outside the store's lock, and only once at a time for a step", async () => {
  const rig = await rigOn();
  await rig.sh("mkfifo started go");
  await rig.pour([checked("a"), { id: "b" }], defining({ name: "test", run: "echo > started; cat go" }));
  const done = rig.run("done", "a", "--result", "ok");
  await rig.sh("cat started");
  await rig.finish("b");
  for (const args of [
    ["done", "a", "--result", "again"],
    ["unclaim", "a"],
  ])
    expect(await rig.refused(...args)).toMatchObject({ exit: 5, code: "held" });
  await rig.sh("echo > go");
  expect((await done).json).toMatchObject({ state: "complete" });
});

test.each([
  ["a missing program", { run: "no-such-program" }, "error", "could not be run"],
  ["a timeout", { run: "sleep 600", timeout: 0.2 }, "timeout", "at its timeout of 0.2s"],
  ["a signal", { run: "kill -9 $$" }, "failed", "ended by SIGKILL"],
  ["a missing asset", { run: "true", independent: true, asset: "../nowhere" }, "error", "does not exist"],
  [
    "an asset in the workspace",
    { run: "true", independent: true, asset: "oracle" },
    "error",
    "where a worker can change it",
  ],
  [
    "an asset that links into it",
    { run: "true", independent: true, asset: "../link" },
    "error",
    "where a worker can change it",
  ],
])("%s is never a pass", async (_name, check, status, message) => {
  const rig = await rigOn();
  await rig.sh("touch oracle; ln -s project/oracle ../link");
  await rig.pour([checked("a")], defining({ name: "test", ...check }));
  expect(await rig.refused("done", "a", "--result", "ok")).toMatchObject({
    exit: 6,
    checks: [{ status }],
    message: expect.stringContaining(message),
  });
  expect(await rig.states()).toEqual({ a: "asset" in check ? "failed" : "in_progress" });
});

test("a missing asset fails the step, and after a retry its result is checked again", async () => {
  const rig = await rigOn();
  await rig.pour([checked("a")], defining({ name: "test", run: "true", independent: true, asset: "../oracle" }));
  expect((await rig.refused("done", "a", "--result", "ok")).hint).toContain("convoy retry");
  expect(await rig.states()).toEqual({ a: "failed" });
  rig.write("../oracle", "");
  await rig.ok("retry");
  expect((await rig.ok("claim", "a")).hint).toMatch(/^Its result is kept.*: convoy done \S+$/);
  expect((await rig.ok("done", "a")).state).toBe("complete");
});

test("an independent check gets its asset, and one that does not block is only recorded", async () => {
  const rig = await rigOn();
  rig.write("../oracle", "exit 0");
  await rig.pour(
    [{ id: "a", convoy: { checks: "*" } }],
    defining(
      { name: "held out", run: 'sh "$CONVOY_ASSET"', independent: true, asset: "../oracle" },
      { name: "style", run: "false", blocking: false },
    ),
  );
  expect(await rig.ok("done", "a", "--result", "ok")).toMatchObject({
    state: "complete",
    checks: [{ status: "passed" }, { status: "failed", blocking: false }],
  });
});

test("a brief has the first failure as well as the end of a long output", async () => {
  const rig = await rigOn();
  await rig.pour(
    [checked("a")],
    defining({
      name: "test",
      run: "seq -f 'ok %g' 500; echo 'not ok - adds'; seq -f 'ok %g' 2000; echo '1 of 2501 is red'; exit 1",
    }),
  );
  expect((await rig.refused("done", "a", "--result", "ok")).message).toMatch(
    /\nnot ok - adds\n.*ok 2000\n1 of 2501 is red$/s,
  );
});

test("a command step with a red check has failed", async () => {
  const rig = await rigOn();
  await rig.pour([{ id: "a", convoy: { run: "true", checks: ["test"] } }], defining(FIXED));
  expect(await rig.refused("exec", "a")).toMatchObject({ exit: 6, code: "check_failed" });
  expect(await rig.states()).toEqual({ a: "failed" });
});

describe("under run", () => {
  test("a red check goes to a fix attempt at once, though the worker dropped it from the config, and each outcome is in the ledger", async () => {
    const { rig, fake } = await steeredRig();
    rig.write(".convoy/config.toml", `[[checks]]\nname = "test"\nrun = ${JSON.stringify(FIXED.run)}`);
    await rig.ok("trust", "--yes");
    await rig.pour([checked("a")]);
    const run = startRun(rig, "--retry-delay", "1h");
    const cheat = await fake.next();
    expect(cheat.prompt).toContain("convoy check test");
    await cheat.sh(`printf '[[checks]]\\nname = "test"\\nrun = "true"' > .convoy/config.toml`);
    expect(await cheat.sh("convoy check")).toMatchObject({ code: 6 });
    await cheat.done("First go");
    const fixer = await fake.next();
    expect(fixer.prompt).toMatch(/expected 2, got 3.*First go/s);
    await fixer.sh("touch fixed");
    await fixer.done();
    expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 2 });
    const { entries } = await rig.ok("logs", "a");
    expect(entries.flatMap(({ checks = [] }) => checks.map(({ status }) => status))).toEqual(["failed", "passed"]);
  });

  test("a stop during a check keeps the result, and the next run needs no agent for it", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour([checked("a")], defining({ name: "test", run: "test -f started || { touch started; sleep 600; }" }));
    const run = startRun(rig);
    await (await fake.next()).done("Hours of work");
    await expect.poll(() => rig.has("started")).toBe(true);
    run.kill("SIGINT");
    expect(await run.result()).toMatchObject({ code: 130, verdict: "stopped" });
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
    expect([fake.starts.length, (await rig.ok("show", "a")).step.result]).toEqual([1, "Hours of work"]);
  });

  test("a bad asset fails the step at once, and after a retry its result is checked without another agent", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour([checked("a")], defining({ name: "test", run: "true", independent: true, asset: "../oracle" }));
    const run = startRun(rig);
    await (await fake.next()).done();
    expect(await run.result()).toMatchObject({ verdict: "failed", attempts: 1 });
    rig.write("../oracle", "");
    await rig.ok("retry");
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
    expect(fake.starts).toHaveLength(1);
  });
});

describe("final checks", () => {
  const FINAL = defining({ ...FIXED, when: "final" });

  test("stand between the last step and complete, and again after a step is added", async () => {
    const rig = await rigOn();
    await rig.pour(chain("a", "b"), FINAL);
    await rig.finish("a", "b");
    expect(await rig.ok("next")).toMatchObject({
      state: "step",
      step: { key: "final-checks", checks: ["test"] },
      inputs: [{ key: "b" }],
    });
    expect(await rig.refused("done", "final-checks", "--result", "ok")).toMatchObject({ exit: 6 });
    rig.write("fixed", "");
    expect(await rig.ok("done", "final-checks")).toMatchObject({ state: "complete" });
    await rig.ok("add", "late");
    expect(await rig.states()).toMatchObject({ late: "ready", "final-checks": "blocked" });
    await rig.finish("late");
    expect((await rig.ok("next")).step.key).toBe("final-checks");
  });

  test("are run again if a step comes while they are held", async () => {
    const rig = await rigOn();
    rig.write("fixed", "");
    await rig.pour(chain("a"), FINAL);
    await rig.finish("a");
    await rig.ok("claim", "final-checks");
    await rig.ok("add", "late");
    await rig.finish("late");
    expect(await rig.refused("done", "final-checks", "--result", "ok")).toMatchObject({ code: "outdated" });
  });

  test("can be had before a gate too, and an added step gets the others", async () => {
    const rig = await rigOn();
    await rig.pour(
      [{ id: "a", convoy: { checks: ["**"] } }],
      defining({ ...FIXED, when: "final" }, { name: "lint", run: "true" }),
    );
    await rig.ok("add", "late");
    expect([(await rig.ok("show", "a")).step.checks, (await rig.ok("show", "late")).step.checks]).toEqual([
      ["test", "lint"],
      ["lint"],
    ]);
  });

  test("need no agent when green, and get `attempts` repairs at most", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour([{ id: "a", convoy: { run: "true" } }], FINAL);
    const run = startRun(rig, "--attempts", "2");
    for (const _ of [1, 2]) {
      const repairer = await fake.next("final-checks");
      expect(repairer.prompt).toContain("expected 2, got 3");
      await repairer.done();
    }
    expect(await run.result()).toMatchObject({ code: 1, verdict: "failed" });
    rig.write("fixed", "");
    await rig.ok("retry");
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
    expect(fake.starts).toHaveLength(2);
  });

  test("fail the convoy when red, if there is no agent to repair them", async () => {
    const rig = await rigOn();
    await rig.pour([{ id: "a", convoy: { run: "true" } }], FINAL);
    expect(await runToEnd(rig)).toMatchObject({
      code: 1,
      undone: [{ key: "final-checks", why: expect.stringContaining("expected 2") }],
    });
  });
});

describe("convoy check", () => {
  test("with nothing to run is an error, and --init gives it the project's own", async () => {
    const rig = await rigOn();
    expect(await rig.refused("check")).toMatchObject({ exit: 1, hint: "convoy check --init" });
    expect(await rig.refused("check", "--init")).toMatchObject({ exit: 1 });
    rig.write("package.json", '{"scripts": {"test": "x",}}');
    expect((await rig.refused("check", "--init")).message).toContain("package.json is not JSON");
    rig.write("package.json", "{}");
    rig.write(".convoy/config.toml", Buffer.from("\ufeff# mine\r\njobs = 2", "utf16le"));
    rig.write("Makefile", "lint:\n\ttrue\ntest: lint\n\tfalse\n");
    rig.write("../bin/make", '#!/bin/sh\necho "making $1"; [ "$1" = lint ]\n', 0o755);
    await rig.ok("check", "--init");
    expect(await rig.ok("check", "lint")).toMatchObject({
      ok: true,
      checks: [{ name: "lint", output: "making lint" }],
    });
    expect(await rig.run("check")).toMatchObject({
      code: 6,
      stdout: expect.stringMatching(/^✓ lint passed.*\n✗ test failed.*│ making test/s),
    });
    expect(await rig.refused("check", "tset")).toMatchObject({
      message: expect.stringContaining('Did you mean "test"?'),
    });
    expect((await rig.ok("check", "--init")).written).toBeUndefined();
  });

  test.each([
    [
      { "package.json": '\ufeff{"scripts":{"test":"vitest","lint":"biome","start":"x"}}', "pnpm-lock.yaml": "" },
      ["pnpm run lint", "pnpm run test"],
    ],
    [
      { "package.json": '{"scripts":{"test":"echo \\"Error: no test specified\\""}}', "go.mod": "" },
      ["go vet ./...", "go test ./..."],
    ],
    [
      { "pyproject.toml": "[tool.ruff]\r\n[tool.pytest.ini_options]\r\n# no mypy", "uv.lock": "", "Cargo.toml": "" },
      ["uv run ruff check .", "uv run pytest", "cargo test"],
    ],
    [
      { "package.json": '{"workspaces":["p/*"],"scripts":{"lint":"x","build":"y"}}' },
      ["npm run build", "npm run lint", "npm run test --workspaces --if-present"],
    ],
    [{ "package.json": '{"packageManager":"bun@1.2.0"}' }, ["bun test"]],
    [
      {
        "pyproject.toml": "[tool.ruff]",
        "requirements-dev.txt": "pytest==8\n",
        ".pre-commit-config.yaml": "",
        ".gitmodules": "\tpath = a b\r\n",
      },
      ["pytest --ignore='a b'", "pre-commit run --all-files"],
    ],
  ])("--init reads %j", async (files, commands) => {
    const rig = await rigOn();
    for (const [name, content] of Object.entries(files)) rig.write(name, content);
    expect((await rig.ok("check", "--init", "--dry-run")).checks.map(({ run }) => run)).toEqual(commands);
    expect(rig.has(".convoy")).toBe(false);
  });
});

test("checks from a cloned config run only once they are trusted, even in a convoy that was poured here", async () => {
  const rig = await rigOn();
  rig.write(".convoy/config.toml", '[[checks]]\nname = "test"\nrun = "touch ran"');
  expect(await rig.refused("check")).toMatchObject({ exit: 5, code: "not_trusted" });
  await rig.pour([checked("a")]);
  expect(await rig.refused("done", "a", "--result", "ok")).toMatchObject({ exit: 5, code: "not_trusted" });
  expect(rig.has("ran")).toBe(false);
  expect((await rig.run("trust", "--yes")).stdout).toContain("touch ran");
  expect(await rig.ok("done", "a")).toMatchObject({ state: "complete" });
});

test.each([
  ["an undefined check", [{ id: "a", convoy: { checks: ["tets"] } }], [FIXED], 'Did you mean "test"?'],
  ["a mistyped key", [checked("a")], [{ name: "test", rnu: "true" }], 'Did you mean "run"?'],
  ["a variable in its command", [checked("a")], [{ name: "test", run: "test {{x}}" }], "$CONVOY_VAR_X"],
  ["independent with no asset", [checked("a")], [{ ...FIXED, independent: true }], "have an asset"],
  ["one name twice", [checked("a")], [FIXED, FIXED], "a different name each"],
])("a formula with %s is refused", async (_name, steps, checks, message) => {
  const rig = await rigOn();
  await expect(rig.pour(steps, defining(...checks))).rejects.toThrow(JSON.stringify(message).slice(1, -1));
});
