import { describe, expect, test } from "vitest";
import { chain, formulaOf, rigOn, rulesOn } from "../support/rig.ts";
import { runToEnd, startRun, steeredRig } from "../support/steering.ts";

const command = (run = "true", more = {}) => [{ id: "a", convoy: { run, ...more } }];

describe("exit 0 is earned", () => {
  test.each([[[]], [["--detach"]]])("not by a run %j whose only convoy is damaged", async (flags) => {
    const rig = await rigOn();
    const mol = await rig.pour(command());
    await rig.sh(`echo garbage >> .convoy/state/open/${mol}.jsonl`);
    expect(await runToEnd(rig, "--open", ...flags)).toMatchObject({ code: 2, mol, verdict: "stuck" });
  });

  test.each([
    ["run", "missing.toml"],
    ["run", "--no-such-flag"],
    ["pour", "feature"],
  ])("not by a wait after %s %s failed", async (...args) => {
    const rig = await rulesOn();
    const mol = await rig.pour(chain("a"));
    await rig.finish("a");
    await rig.refused(...args);
    expect(await rig.refused("wait")).toMatchObject({ exit: 1, hint: expect.stringContaining(mol) });
    await rig.ok("pour", rig.write("f.json", formulaOf(chain("b"))));
    await rig.finish("b");
    expect(await rig.ok("wait")).toMatchObject({ verdict: "complete", fallback: true });
  });

  test("the summary's one command retries every failed convoy", async () => {
    const rig = await rigOn();
    const mols = [await rig.pour(command("test -e up")), await rig.pour(command("test -e up"))];
    const { retryAll } = await runToEnd(rig, ...mols);
    rig.write("up", "");
    expect((await rig.sh(`${retryAll} --strict`)).code).toBe(0);
  });
});

describe("time", () => {
  /** A clock that is ahead by what the file says, in every convoy that the rig starts. */
  function withClock(rig, clock: "Date" | "performance") {
    const offset = rig.write("../offset", "0");
    const script = `const now = ${clock}.now.bind(${clock});
${clock}.now = () => now() + Number(require("fs").readFileSync(${JSON.stringify(offset)}, "utf8"));`;
    rig.env.NODE_OPTIONS = `--require ${rig.write("../clock.cjs", script)}`;
    return (ms: number) => rig.sh(`echo ${ms} > ../next; mv ../next ../offset`);
  }

  test("a machine that slept for a day has not timed out its worker", async () => {
    const { rig, fake } = await steeredRig();
    const jump = withClock(rig, "performance");
    await rig.pour([{ id: "a" }, { id: "b", convoy: { readonly: true } }]);
    const run = startRun(rig, "--attempts", "1");
    const [a, b] = [await fake.next("a"), await fake.next("b")];
    await jump(86_400_000);
    await b.done();
    await expect.poll(async () => (await rig.states()).b).toBe("done");
    await a.done();
    expect((await run.result()).verdict).toBe("complete");
  });

  test("a clock that is set back stalls neither a pause nor a timer", async () => {
    const rig = await rigOn();
    const jump = withClock(rig, "Date");
    const timed = { id: "later", needs: ["first"], gate: { type: "timer", timeout: "1s" }, convoy: { run: "true" } };
    await rig.pour([...command("! mkdir once", { attempts: 2 }), { id: "first" }, timed]);
    await jump(86_400_000);
    await rig.run("done", "first", "--result", "x");
    const run = startRun(rig, "--retry-delay", "10m");
    await run.prints(/Again at/);
    await jump(0);
    expect((await run.result()).verdict).toBe("complete");
  });
});

describe("a signal ends convoy", () => {
  test.each([
    ["pour", "pipe.toml"],
    ["pour", "tour", "--var-file", "name=pipe.toml"],
    ["done", "a", "--result-file", "pipe.toml"],
  ])("while %s %s waits for a writer", async (...args) => {
    const rig = await rigOn();
    await rig.pour(chain("a"));
    await rig.sh("mkfifo pipe.toml");
    const child = rig.start(args);
    // The pipe opens for writing only once convoy has opened it for reading.
    await rig.spawn("sh", ["-c", "exec 3> pipe.toml; echo opened; exec sleep 600"]).prints(/opened/);
    child.kill("SIGTERM");
    expect((await child.ended).signal).toBe("SIGTERM");
  });

  test("while nobody reads its answer", async () => {
    const rig = await rigOn();
    await rig.pour(Array.from({ length: 3000 }, (_, index) => ({ id: `s${index}` })));
    await rig.sh("mkfifo pipe");
    const child = rig.spawn("sh", ["-c", "exec convoy next > pipe"]);
    await rig.spawn("sh", ["-c", "exec < pipe; head -c 1; exec sleep 600"]).prints(/\{/);
    child.kill("SIGTERM");
    expect((await child.ended).signal).toBe("SIGTERM");
  });
});
