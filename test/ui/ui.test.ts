import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { expect, test } from "vitest";
import { GATED, inChromium, open, startUi } from "../support/dashboard.ts";
import { isolated, repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, onBeads, rigOn } from "../support/rig.ts";
import { startRun, steeredRig } from "../support/steering.ts";

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");
const PATHS = "src/__init__.py C:\\x\\_y ~/a~";

test("a request without the token, or with a foreign Host or Origin, is refused and changes nothing", async () => {
  const rig = await rigOn();
  const mol = await rig.pour([{ id: "ok", type: "human" }]);
  const { url, ask } = await startUi(rig);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{48}\/$/);
  const [{ token }] = (await rig.ok("gates")).gates;
  const approval = { action: "approve", mol, step: "ok", token };
  const { port } = new URL(url);
  const refused = [
    await ask("/"),
    await ask("/api/board"),
    await ask("/app.js"),
    await ask(`/${"0".repeat(48)}/api/board`),
    await ask(`/${"0".repeat(48)}/api/actions`, {}, approval),
    ...(await Promise.all(
      [
        { host: `example.com:${port}` },
        { host: `127.0.0.1.example.com:${port}` },
        { origin: "https://example.com" },
        { origin: "http://127.0.0.1:1" },
        { origin: "null" },
      ].flatMap((headers) => [ask("", headers), ask("api/actions", headers, approval)]),
    )),
  ];
  expect(refused.map(({ status }) => status)).toEqual(refused.map(() => 403));
  expect((await ask("api/actions", {}, { ...approval, token: undefined })).status).toBe(400);
  expect((await ask("api/actions", {}, { ...approval, token: "other" })).status).toBe(409);
  expect((await ask("api/convoys/%E0%A4%A")).status).toBe(404);
  expect(await rig.states()).toEqual({ ok: "ready" });
  expect((await ask("")).headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
  expect((await rig.refused("ui", "--port", port)).message).toBe(`Port ${port} is in use.`);
  expect((await ask("api/actions", { origin: new URL(url).origin }, approval)).status).toBe(200);
  expect((await rig.ok("show", "ok")).history).toMatchObject([{ event: "approved", via: "ui" }]);
});

test("finished convoys come a page at a time, and a damaged one hides no other", async () => {
  const rig = await rigOn();
  const first = await rig.pour([{ id: "a" }]);
  await rig.finish("a");
  const text = rig.read(`.convoy/state/finished/${first}.jsonl`);
  for (let number = 10; number < 34; number++)
    rig.write(`.convoy/state/finished/cv-mol-${number}.jsonl`, text.replaceAll(first, `cv-mol-${number}`));
  rig.write(".convoy/state/open/cv-mol-bad.jsonl", "not JSON\n\n{}\n");
  const { json, ask } = await startUi(rig);
  expect(await json("api/board")).toMatchObject({
    convoys: { length: 20 },
    older: 5,
    unreadable: [{ mol: "cv-mol-bad" }],
  });
  await ask("api/older", {}, {});
  expect(await json("api/board")).toMatchObject({ convoys: { length: 25 }, older: 0 });
  await rig.ok("reopen", `${first}.1`, "--reason", "again");
  await expect.poll(async () => (await json(`api/convoys/${first}`)).reason).toBe("ready");
});

onBeads("on beads", () => {
  test("twenty readers cost no call of bd, and all see a change", async () => {
    const rig = await rigOn("beads");
    const mol = await rig.pour(chain("a", "b"));
    const { json, ask } = await startUi(rig, "--every", "1h");
    const paths = ["board", ...["", "/steps", "/steps/a", "/timeline"].map((part) => `convoys/${mol}${part}`)];
    const readAll = () => Promise.all(paths.map((path) => json(`api/${path}`)));
    await readAll();
    rig.bdCalls();
    await Promise.all(Array.from({ length: 20 }, readAll));
    expect(rig.bdCalls()).toEqual([]);
    await rig.ok("fail", "a", "--reason", "no");
    expect((await ask("api/actions", {}, { action: "retry", mol })).text).toContain("On offer again: a");

    const following = await startUi(rig, "--every", "0.2");
    await rig.finish("a", "b");
    await expect.poll(async () => (await following.json("api/board")).convoys).toMatchObject([{ verdict: "complete" }]);
  });
});

inChromium(() => {
  test("a real run advances, is sent back at its gate, is approved by keyboard, and completes", async () => {
    const { rig, fake, git } = await steeredRepository();
    const { page, sees, node, click } = await open(rig);
    await sees("No convoy in project yet");
    const steps = [{ ...GATED[0], convoy: { checks: ["test"] } }, GATED[1]];
    const mol = await rig.pour(steps, isolated({ checks: [{ name: "test", run: "true" }] }), "--title", "Greeting");
    const run = startRun(rig, "--follow");
    const first = await fake.next("build");
    await click("link", "Greeting");
    await node("build", "in_progress").click();
    await click("link", "Log");
    await first.tell({ stdout: "thinking hard\n" });
    await sees("thinking hard", ".log");
    await first.sh("echo hello > greeting.txt");
    await click("link", "Diff");
    await sees("hello", ".diff-code-insert");
    await first.done("It says **hello**");

    await node("ok", "gate").click();
    await click("link", "Details");
    await page.locator(".panel strong", { hasText: "hello" }).waitFor();
    await sees("test passed", ".panel");
    await expect.poll(() => page.title()).toBe("(1) project · convoy");
    await page.getByRole("button", { name: "Reject" }).click();
    await page.getByLabel("Why?").fill("Say goodbye too");
    await click("button", "Cancel", "dialog");
    await page.getByRole("button", { name: "Reject" }).click();
    await click("button", "Reject", "dialog");
    await page.locator("dialog").waitFor({ state: "detached" });
    await node("build", "in_progress").waitFor();
    const second = await fake.next("build");
    expect(second.prompt).toContain("Say goodbye too");
    await second.sh("echo goodbye >> greeting.txt");
    await second.done("It says both");

    await page.keyboard.press("Escape");
    await page.locator(".panel").waitFor({ state: "detached" });
    await page.keyboard.press("Escape");
    await sees("It says both", ".need");
    await page.keyboard.press("a");
    await page.locator("dialog textarea:focus").waitFor();
    await page.keyboard.type("Ship it");
    await page.keyboard.press("Control+Enter");
    await sees("To land", ".convoys");
    expect(await run.result()).toMatchObject({ code: 0, verdict: "complete" });
    expect((await rig.ok("show", "ok")).step.result).toBe("Ship it");
    expect(await git(`show convoy/${mol}:greeting.txt`)).toBe("hello\ngoodbye");

    await click("link", "Greeting");
    await click("link", "Timeline");
    await sees("Waiting on people");
    const spans = await page.locator(".track i").evaluateAll((all) => all.map((span) => span.title.split(/:| by /)[0]));
    expect(spans).toEqual(["fake, done", "fake, done", "rejected", "approved"]);
  });

  test("a run is stopped and a failure retried, and an answer to work that has changed is refused", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour(GATED, {}, "--title", "Greeting");
    const run = startRun(rig);
    const worker = await fake.next();
    const { ui, page, sees, click } = await open(rig);
    await click("link", "Greeting");
    await page.getByRole("button", { name: "Stop" }).waitFor();
    await page.keyboard.press("s");
    await click("button", "Stop", "dialog");
    await worker.gone;
    expect((await run.result()).verdict).toBe("stopped");
    await click("link", "convoy");
    await sees("Its run was stopped");

    await rig.ok("fail", "build", "--reason", "No compiler");
    await sees("No compiler");
    await page.keyboard.press("t");
    await page.locator("dialog button:focus").press("Control+Enter");
    await sees("On offer again: build.");
    await rig.finish("build");
    await page.getByRole("button", { name: "Approve" }).click();
    await rig.ok("reopen", "build", "--reason", "again");
    await rig.ok("done", "build", "--result", "other work");
    await click("button", "Approve", "dialog");
    await sees("has changed since it was shown", "dialog");
    expect(await rig.states()).toEqual({ build: "done", ok: "ready" });
    ui.kill("SIGTERM");
    await sees("convoy ui has ended");
  });

  test("what agents wrote stays text, and axe finds nothing serious in any view, light or dark, wide or narrow", async () => {
    const { rig } = await repositoryRig();
    const title = '<img src=x onerror="alert(1)">';
    const result = `<script>alert(2)</script>\n\n[go](javascript:alert(3)) ![x](https://example.com/x.png)\n\n[unseen]: secret\n\n${PATHS}\n\n| a |\n|---|\n| b | lost |`;
    const steps = [
      { id: "build", title, convoy: { run: `cat ~/result | tee -a README.md '${title}'; printf '\\033[31m'` } },
      { id: "write", title, description: title },
      { id: "ok", type: "human", title, needs: ["build", "write"] },
      { id: "bad", title, convoy: { run: "false" } },
      { id: "later", needs: ["ok"], convoy: { run: "true" } },
    ];
    rig.write("../home/result", result);
    const mol = await rig.pour(steps, isolated(), "--title", title);
    await rig.ok("claim", "write");
    await rig.ok("done", "write", "--result", result);
    await rig.run("run");
    const { ui, page, sees } = await open(rig);
    await page.locator(".input", { hasText: "From write" }).getByRole("button", { name: "Show all of it" }).click();
    for (const text of ["[unseen]: secret", PATHS, "| b | lost |"]) await sees(text, ".text");
    await page.evaluate(AXE);
    const views = {
      "": ".need",
      [`mol=${mol}&step=ok`]: ".panel .input",
      [`mol=${mol}&view=graph`]: ".node",
      [`mol=${mol}&view=steps&step=build&tab=log`]: ".log",
      [`mol=${mol}&view=timeline`]: ".track",
      [`mol=${mol}&view=branch`]: ".diff-code",
      "view=overview": ".figures",
    };
    // A graph's nodes are as large as its zoom makes them.
    const smallTargets = () =>
      page
        .locator(":is(a, button, input, select, summary):not(.node, .text *):visible")
        .evaluateAll((all) =>
          all
            .filter(({ offsetWidth, offsetHeight }: HTMLElement) => Math.min(offsetWidth, offsetHeight) < 44)
            .map(({ outerHTML }) => outerHTML),
        );
    const scan = async (where: string) => {
      const { violations } = await page.evaluate(() => globalThis.axe.run());
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      expect(serious.map(({ id, nodes }) => [where, id, nodes[0].html, nodes[0].failureSummary])).toEqual([]);
    };
    for (const [colorScheme, width] of [
      ["light", 1280],
      ["dark", 380],
    ] as const) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      for (const [place, part] of Object.entries(views)) {
        await page.goto(`${ui.url}#${place}`);
        await page.locator(part).first().waitFor();
        if (place !== "view=overview") expect(await page.locator("main").innerText()).toContain(title);
        if (width < 520) expect(await smallTargets(), place).toEqual([]);
        expect(await page.locator('main :is(img, script, a[href^="javascript"])').count()).toBe(0);
        expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
        await scan(`${colorScheme} ${place}`);
      }
      await page.goto(`${ui.url}#`);
      await page.getByRole("button", { name: "Reject" }).click();
      await scan(`${colorScheme} dialog`);
      await page.keyboard.press("Escape");
    }
  });
});
