import { cpSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { isRunning } from "../../support/child.ts";
import { onAnyStore, rigOn } from "../../support/rig.ts";

const command = (run: string, more = {}) => ({ id: "cmd", convoy: { run, ...more } });
/** Prints the pid of a child of its own, then runs until the test writes the file `go`. */
const HELD = "sleep 1000 & echo child $!; until [ -f go ]; do sleep 0.02; done";

async function running(rig, ...flags: string[]) {
  const exec = rig.start(["exec", "cmd", ...flags]);
  await exec.prints(/child \d+\n/);
  return { ...exec, childPid: Number(/child (\d+)/.exec(exec.output.stderr)[1]) };
}

onAnyStore("command steps", (store) => {
  test("variables and inputs reach a command as data, and its output is the result", async () => {
    const rig = await rigOn(store);
    const value = "a'b\"; touch pwned $(touch pwned)";
    const steps = [
      { id: "a" },
      { ...command('echo "$CONVOY_VAR_MY_NAME|$CONVOY_STEP_KEY" >&2; cat "$CONVOY_INPUTS"'), needs: ["a"] },
    ];
    await rig.pour(steps, { vars: { my_name: { required: true } } }, "--var", `my_name=${value}`);
    await rig.finish("a");
    expect(await rig.refused("done", "cmd", "--result", "trust me")).toMatchObject({ exit: 5, code: "wrong_kind" });
    expect((await rig.ok("exec", "cmd")).state).toBe("complete");
    const [first, second] = (await rig.ok("show", "cmd")).step.result.split("\n");
    expect([first, JSON.parse(second)]).toMatchObject([`${value}|cmd`, [{ key: "a", result: "a result" }]]);
    expect(rig.has("pwned")).toBe(false);
  });
});

describe("command steps", () => {
  test("a non-zero exit fails the step with the end of the output, and exits 6", async () => {
    const rig = await rigOn();
    await rig.pour([command("seq 100000; exit 3"), { id: "after", needs: ["cmd"] }]);
    const { code, json } = await rig.run("exec", "cmd");
    expect({ code, json }).toMatchObject({
      code: 6,
      json: { error: { code: "command_failed" }, state: "blocked", reason: "failed" },
    });
    expect(json.failed[0].reason).toMatch(/^The command exited with 3\.\n\[earlier output cut\]\n[\d\n]+\n100000$/);
  });

  test("output that is long, binary or empty still closes the step", async () => {
    const rig = await rigOn();
    await rig.pour([
      { id: "long", convoy: { run: "yes '<😀>' | head -n 200000 || true; printf 'a\\000\\377end'" } },
      { id: "silent", convoy: { run: "cat" } },
    ]);
    await rig.ok("exec", "long");
    await rig.ok("exec", "silent");
    const [long, silent] = (await rig.ok("status")).steps;
    expect(long.result).toMatch(/<😀>\na\uFFFD\uFFFDend$/);
    expect(silent.result).toBe("The command succeeded, with no output.");
  });

  test("a command is ended at its timeout, with its children", async () => {
    const rig = await rigOn();
    await rig.pour([command(HELD, { timeout: 1 })]);
    const exec = await running(rig);
    expect((await exec.ended).json.failed[0].reason).toContain("timeout of 1s");
    await expect.poll(() => isRunning(exec.childPid)).toBe(false);
  });

  test("a group's timeout holds for its commands", async () => {
    const rig = await rigOn();
    await rig.pour([{ id: "group", convoy: { timeout: 1 }, children: [command("sleep 5")] }]);
    expect((await rig.run("exec", "group.cmd")).json.failed[0].reason).toContain("timeout of 1s");
  });

  test.each(["exec", "run"])("%s stores no secret that a command printed", async (verb) => {
    const rig = await rigOn();
    rig.env.DEPLOY_TOKEN = "made-up-value-0123456789";
    const steps = ["true", "false"].map((id) => ({ id, convoy: { run: `echo "with $DEPLOY_TOKEN"; ${id}` } }));
    await rig.pour(steps);
    for (const args of verb === "run" ? [[]] : [["true"], ["false"]])
      expect((await rig.run(verb, ...args)).text).not.toContain(rig.env.DEPLOY_TOKEN);
    expect((await rig.ok("status")).steps).toMatchObject([
      { result: "with [masked]" },
      { reason: "The command exited with 1.\nwith [masked]" },
    ]);
    expect((await rig.sh('grep -rl "$DEPLOY_TOKEN" .convoy || true')).stdout).toBe("");
  });

  test("a command never runs twice at once, even under one holder's claim", async () => {
    const rig = await rigOn();
    await rig.pour([command(HELD)]);
    await rig.ok("claim", "cmd", "--as", "me");
    const exec = await running(rig, "--as", "me");
    expect((await rig.refused("exec", "cmd", "--as", "me")).message).toContain(
      `already running, in process ${exec.pid}`,
    );
    expect((await rig.refused("exec", "cmd", "--as", "other")).code).toBe("not_holder");
    for (const attempt of [["unclaim"], ["unclaim", "--force"], ["fail", "--reason", "x"], ["skip", "--reason", "x"]]) {
      expect((await rig.refused(...attempt, "cmd", "--as", "me")).message).toContain("already running");
    }
    rig.write("go", "");
    expect((await exec.ended).json.state).toBe("complete");
    await expect.poll(() => isRunning(exec.childPid)).toBe(false);
  });

  test.each([
    ["SIGINT", 130],
    ["SIGKILL", null],
  ])("%s ends the command and frees the step", async (signal, code) => {
    const rig = await rigOn();
    await rig.pour([command(HELD)]);
    const exec = await running(rig);
    exec.kill(signal);
    expect((await exec.ended).code).toBe(code);
    await expect.poll(() => isRunning(exec.childPid)).toBe(false);
    expect(await rig.states()).toEqual({ cmd: "ready" });
  });

  test("a variable in a command's text is refused at the pour", async () => {
    const rig = await rigOn();
    await expect(rig.pour([command("echo {{name}}")], { vars: { name: "x" } })).rejects.toThrow("$CONVOY_VAR_NAME");
    expect(rig.has(".convoy")).toBe(false);
  });
});

describe("trust", () => {
  test("a convoy that arrives with a copy of the workspace runs no command until it is trusted", async () => {
    const [origin, copy] = [await rigOn(), await rigOn()];
    const mol = await origin.pour([command("touch ran")]);
    cpSync(origin.dir, copy.dir, { recursive: true });
    expect(await copy.refused("exec", "cmd")).toMatchObject({
      exit: 5,
      code: "not_trusted",
      hint: expect.stringContaining(`convoy trust ${mol}`),
    });
    expect(await copy.run("trust")).toMatchObject({ code: 5, stdout: expect.stringContaining("touch ran") });
    expect([copy.has("ran"), await copy.states()]).toEqual([false, { cmd: "ready" }]);

    const asking = copy.onTerminal("trust");
    await asking.answer(/touch ran.*Let these run/s, "y\n");
    await asking.ended;
    await copy.ok("exec", "cmd");
    expect(copy.has("ran")).toBe(true);
  });

  test.each([
    ["echo safe", "touch ran"],
    ["harmless", "changed"],
  ])("changing %s in the store voids the pin", async (before, after) => {
    const rig = await rigOn();
    const mol = await rig.pour([command("echo safe")], { vars: { v: "harmless" } });
    const file = `.convoy/state/open/${mol}.jsonl`;
    rig.write(file, rig.read(file).replace(before, after));
    expect((await rig.refused("exec", "cmd")).code).toBe("not_trusted");
    await rig.ok("trust", "--yes");
    expect((await rig.ok("exec", "cmd")).state).toBe("complete");
  });
});
