import { expect, test } from "vitest";
import { GATED, inChromium, open } from "../support/dashboard.ts";
import { chain, independent, rigOn } from "../support/rig.ts";
import { runToEnd, startRun, steeredRig } from "../support/steering.ts";

// Nothing stale looks live.

inChromium(() => {
  test("a run that died is shown beside a gate, is resumed from the first page, and its times are those of report", async () => {
    const { rig, fake } = await steeredRig();
    const mol = await rig.pour([...GATED, { id: "side", type: "human" }]);
    const run = startRun(rig, "--follow", "--attempts", "2");
    const first = await fake.next();
    run.kill();
    await run.ended;
    await first.exit();
    const { ui, page, go, sees, click, send, texts } = await open(rig);
    await sees("Run died", ".need h3");
    expect(await texts(".need h3")).toEqual(["Do side", "Run died"]);

    const diedAt = Date.now();
    await click("button", "Resume", ".convoys");
    await sees(/Attempts\s*2/, "dialog");
    await send("Resume");
    await (await fake.next()).done();
    await expect.poll(async () => (await rig.states()).ok).toBe("ready");
    await rig.ok("reject", "ok", "--reason", "again");
    await (await fake.next()).done("better");
    await expect.poll(async () => (await rig.states()).ok).toBe("ready");
    await click("button", "Stop", ".convoys");
    await send("Stop");

    const { steps } = await rig.ok("report");
    const [{ spans, ms }] = (await ui.json(`api/convoys/${mol}/timeline`)).rows;
    expect([spans.length, ms / 1000]).toEqual([steps[0].attempts, steps[0].seconds]);
    expect(spans.reduce((sum, { from, to }) => sum + to - from, 0)).toBeCloseTo(ms, -1);
    expect(spans[0].to).toBeLessThan(diedAt);
    const shown = (await ui.json(`api/convoys/${mol}/steps`)).steps.map(({ key, state }) => [key, state]);
    expect(Object.fromEntries(shown)).toEqual(await rig.states());
    await go(`mol=${mol}&view=timeline`);
    await expect.poll(() => page.locator(".row").first().locator("i").count()).toBe(3);
  });

  test("with no run alive, an answer leaves a way to go on, which goes when the convoy is finished", async () => {
    const rig = await rigOn();
    const mol = await rig.pour([
      { id: "ok", type: "human" },
      { id: "ship", needs: ["ok"], convoy: { run: "true" } },
    ]);
    const { page, sees, click, send, texts } = await open(rig);
    await click("button", "Approve");
    await send("Approve");
    await sees(`convoy run ${mol}`, ".need");
    await runToEnd(rig);
    await sees("Nothing is waiting for you");
    await page.locator(".notice p").waitFor({ state: "detached" });
    expect((await texts("body")).join()).not.toMatch(/Nobody is at work|Nothing is running/);
  });

  test("a server that is suspended or ended is not live, its clocks stand, and a graph is still drawn", async () => {
    const rig = await rigOn();
    const mol = await rig.pour(chain("a", "b", "c", "d"));
    const { ui, page, sees, click, texts, node } = await open(rig, `mol=${mol}&view=steps`);
    await sees("Do d");
    ui.kill("SIGSTOP");
    await sees("Not live");
    const frozen = await texts(".stage .facts");
    await page.clock.setSystemTime(Date.now() + 3_600_000);
    await click("link", "Graph");
    await node("a", "ready").waitFor();
    expect(await texts(".stage .facts")).toEqual(frozen);
    ui.kill("SIGCONT");
    await sees(/^Live$/);
    await sees(/Time 1h/);
    ui.kill("SIGTERM");
    await sees("Not live");
    await click("link", "Timeline");
    await sees("cannot be loaded until");
  });

  test("each wait at a gate stays in the timeline, however it ended", async () => {
    const rig = await rigOn();
    const mol = await rig.pour([...GATED, { id: "later", needs: ["ok"] }]);
    const endings = [
      "reject ok --reason no",
      "reopen build --reason no",
      "reject ok --no-rework --reason no",
      "retry ok",
      "approve ok",
      "reopen build --reason no",
      `cancel ${mol} --reason no`,
    ];
    for (const line of endings) {
      if ((await rig.states()).build === "ready") await rig.finish("build");
      await rig.ok(...line.split(" "));
    }
    const { page, sees } = await open(rig, `mol=${mol}&view=timeline`);
    await sees("Waiting on people");
    const waits = await page
      .locator(".track i.person")
      .evaluateAll((all) => all.map((span) => span.title.split(" by ")[0]));
    expect(waits).toEqual(["rejected", "sent back", "rejected", "approved", "cancelled"]);
  });

  test("convoys and steps are searched and filtered, what is cut leads to the rest, and each view keeps its place", async () => {
    const rig = await rigOn();
    await rig.pour(chain("a"), {}, "--title", "Other");
    const mol = await rig.pour(independent(60), {}, "--title", "Wide one");
    for (const key of ["s1", "s2", "s3", "s4"]) await rig.ok("fail", key, "--mol", mol, "--reason", "no");
    const { page, click, texts } = await open(rig);
    const shows = (selector: string) => expect.poll(() => texts(selector));
    await shows(".convoys a").toHaveLength(2);
    await page.keyboard.press("/");
    await page.keyboard.type("ONE wide");
    await shows(".convoys a").toEqual(["Wide one"]);
    await click("link", "Wide one");
    await click("link", "1 more need you");
    await shows(".steps code").toEqual(["s1", "s2", "s3", "s4"]);
    await click("button", "Show all");

    const placeOf = (selector: string) =>
      page.locator(selector).evaluate(({ scrollTop, scrollHeight }) => [scrollTop, scrollHeight]);
    const scroll = (selector: string) =>
      page.locator(selector).evaluate(
        (box) =>
          new Promise((resolve) => {
            box.addEventListener("scroll", () => resolve(box.scrollTop));
            box.scrollBy(0, 700);
          }),
      );
    const top = await scroll(".steps");
    await click("link", "Graph");
    await click("button", "Zoom out");
    await scroll(".frame");
    const graph = await placeOf(".frame");
    await click("link", "Steps");
    expect((await placeOf(".steps"))[0]).toBe(top);
    await click("link", "Graph");
    await page.reload();
    await expect.poll(() => placeOf(".frame")).toEqual(graph);
    await page.keyboard.press("Escape");
    await shows("a:focus").toEqual(["Wide one"]);
  });

  test("the overview has the figures of report and the share of first attempts, a usage limit is in the header, and a log has its early attempts", async () => {
    const { rig, fake } = await steeredRig();
    const mol = await rig.pour(chain("a", "b", "c"));
    startRun(rig, "--attempts", "6", "--model", "m1");
    await (await fake.next()).done();
    for (let attempt = 1; attempt <= 4; attempt++) await (await fake.next()).exit(1, { stdout: `try ${attempt}\n` });
    await (await fake.next()).done();
    await (await fake.next()).exit(75, { stderr: "Rate limit reached. Try again in 2 hours.\n" });
    const { page, go, sees, click, texts } = await open(rig, "view=overview");
    await sees(/fake is at its usage limit until/, ".top");
    const { attempts } = (await rig.ok("report")).total;
    await expect
      .poll(async () => (await texts(".figures tbody tr")).at(-1)?.split("\t"))
      .toEqual(["fake m1", String(attempts), expect.any(String), "unknown", "50% of 2"]);
    await go(`mol=${mol}&step=b&tab=log`);
    await sees("1 earlier attempt left out");
    await click("button", "This is the end of the log. Show it from the start");
    await page.locator(".log").getByText("try 1", { exact: true }).waitFor();
  });
});
