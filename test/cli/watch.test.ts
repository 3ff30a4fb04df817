import { describe, expect, test } from "vitest";
import { missing, rigOn } from "../support/rig.ts";
import { steeredRig } from "../support/steering.ts";
import { inTmux } from "../support/tmux.ts";

const GATED = [{ id: "build" }, { id: "ok", type: "human", needs: ["build"], convoy: { rework: "build" } }];
const MODES = "#{alternate_on} #{cursor_flag} #{wrap_flag}";

test("without a terminal it names what to use instead", async () => {
  expect(await (await rigOn()).refused("watch")).toMatchObject({ exit: 1, hint: "convoy logs -f, or convoy wait" });
});

describe.skipIf(missing.includes("tmux"))("in tmux", () => {
  test("it attaches to a detached run, shows its log, survives a resize and answers its gate", async () => {
    const { rig, fake } = await steeredRig();
    const mol = await rig.pour(GATED, {}, "--title", "日本語 \u001b]0;title\u0007");
    const { run } = await rig.ok("run", "--detach", "--follow");
    const first = await fake.next();
    const { tmux, screen, press, type, shows } = await inTmux(rig);
    await press(`convoy watch ${run}`, "Enter");
    await first.tell({ stdout: `${"long ".repeat(30)}end of it \u001b[2J\u001b]0;title\u0007\n` });
    await shows(/> ◐ build.*── build log.*│ long long.*│.*end of it/s);
    await tmux("resize-window", "-x", "140", "-y", "30");
    await shows(/日本語.* │ ── build log/);
    await tmux("resize-window", "-x", "20", "-y", "5");
    await shows("Too small");
    await tmux("resize-window", "-x", "80", "-y", "24");
    await first.done("First try");

    await shows(/> ◆ ok.*First try.*a approve {2}r reject/s);
    expect(await tmux("display", "-p", "#{pane_title}")).not.toBe("title\n");
    await tmux("set-buffer", "a\n");
    await tmux("paste-buffer", "-p");
    await press("r");
    await type("Zu kurz ü");
    await press("Enter");
    await shows(/Send the work back to.*: build█/);
    await press("Enter");
    await (await fake.next()).done("Second try");
    await shows(/> ◆ ok.*Second try/s);
    await press("a", "Enter");
    await shows(/2\/2 {2}complete/);
    expect((await screen()).split("\n")[23]).toContain("q quit");
    expect((await rig.ok("show", `${mol}.2`)).history.filter(({ via }) => via === "watch")).toMatchObject([
      { event: "rejected", reason: "Zu kurz ü" },
      { event: "approved" },
    ]);
  });

  test("it stops a run and retries a failure, each after asking", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour([{ id: "slow" }, { id: "bad", convoy: { run: "test -f mended" } }]);
    await rig.run("exec", "bad");
    await rig.ok("run", "--detach");
    const worker = await fake.next();
    const { press, shows } = await inTmux(rig);
    await press("convoy watch", "Enter");
    await shows(/> ✗ bad.*t retry {2}s stop/s);
    await press("s");
    await shows("Stop the work of run-");
    await press("y");
    await worker.gone;
    await shows("Stopped the work of");
    await press("t", "y");
    await shows("On offer again: bad.");
    expect(await rig.states()).toEqual({ slow: "ready", bad: "ready" });
    await shows("To go on: convoy resume");
    rig.write("mended", "");
    await press("g", "y");
    await (await fake.next()).done();
    await shows(/2\/2 {2}complete/);
  });

  test("it names the convoy, keeps a draft, says who answered first, and sends a rejected gate's work back", async () => {
    const rig = await rigOn();
    const mol = await rig.pour([{ id: "build" }, { id: "ok", type: "human", needs: ["build"] }]);
    await rig.finish("build");
    const { press, type, shows } = await inTmux(rig);
    await press("convoy watch", "Enter");
    await shows("a approve");
    await press("a");
    await type("Fine");
    await press("C-c", "a");
    await shows(new RegExp(`${mol}.*: Fine█`));
    await rig.ok("reject", "ok", "--reason", "Too slow", "--as", "kim");
    await press("Enter");
    await shows(/kim rejected this.*r send back/s);
    await press("r", "x", "Enter", "Enter");
    await shows('The work is back at "build"');
    expect((await rig.states()).build).toBe("ready");
  });

  test.each(["q", "C-c", "C-z", "SIGTERM"])("after %s the terminal is as it was", async (ending) => {
    const rig = await rigOn();
    const { tmux, press, shows } = await inTmux(rig);
    await press("echo before; stty -g > first; sh -c 'echo $$ > pid; exec convoy watch'", "Enter");
    await shows("No convoy yet");
    expect(await tmux("display", "-p", MODES)).toBe("1 0 0\n");
    if (ending === "SIGTERM") process.kill(Number(rig.read("pid")), ending);
    else await press(ending);
    await shows(/^before\n(?:.*\n)*[$#] *$/m);
    await press("stty -g | cmp - first && echo same-$?", "Enter");
    await shows("same-0");
    expect(await tmux("display", "-p", MODES)).toBe("0 1 1\n");
    if (ending !== "C-z") return;
    await press("fg", "Enter");
    await shows("No convoy yet");
  });
});
