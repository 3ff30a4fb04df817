import { expect, test } from "vitest";
import { GATED, inChromium, open } from "../support/dashboard.ts";
import { isolated, repositoryRig } from "../support/repository.ts";
import { chain, onBeads, rigOn } from "../support/rig.ts";

// Answers go where they were meant.

function answering(store: "local" | "beads") {
  test("a key acts on the selected convoy or on none, and the dialog and the notice name it", async () => {
    const rig = await rigOn(store);
    const mols = [];
    for (const title of ["First", "Second", "Third"]) {
      mols.push(await rig.pour([{ id: "ok", type: "human" }, { id: "bad" }], {}, "--title", title));
      await rig.ok("fail", `${mols.at(-1)}.2`, "--reason", "no");
    }
    const { page, sees } = await open(rig);
    await sees("Third", ".convoys");
    await page.keyboard.press("a");
    expect(await page.locator("dialog").count()).toBe(0);
    for (const key of ["t", "a"]) {
      await page.locator(".convoys").getByRole("link", { name: "Second" }).focus();
      await page.keyboard.press(key);
      await sees(mols[1], "dialog");
      await page.keyboard.press("Control+Enter");
      await sees(new RegExp(`Second \\(${mols[1]}\\): ${key === "a" ? "Approved" : "On offer"}`), ".notice");
    }
    const states = [];
    for (const mol of mols) states.push(Object.values(await rig.states(mol)).join());
    expect(states).toEqual(["ready,failed", "done,ready", "ready,failed"]);

    await page.locator(`.need.gate[data-mol="${mols[2]}"] h3 a`).focus();
    await rig.ok("approve", `${mols[2]}.1`);
    await expect.poll(() => page.locator(".need.gate").count()).toBe(1);
    await page.keyboard.press("a");
    expect(await page.locator("dialog").count()).toBe(0);
  });

  test.each([
    ["Approve", "Approve", /\w@\S+ approved this at .*\. Your answer was not taken/],
    ["Reject", "Approve", /\w@\S+ rejected this at .*: "Not so"/],
    ["Approve", "Reject", /approved this at/],
    ["Reject", "Reject", /rejected this at .*: "Not so"/],
  ])("after %s in one tab, %s in another says who answered what", async (first, second, told) => {
    const rig = await rigOn(store);
    await rig.pour([{ id: "build" }, { id: "ok", type: "human", needs: ["build"] }]);
    await rig.finish("build");
    const one = await open(rig);
    const other = await open(rig, "", one.ui);
    for (const [{ page, click }, verb] of [
      [one, first],
      [other, second],
    ] as const) {
      await click("button", verb);
      if (verb === "Reject") await page.getByLabel("Why?").fill("Not so");
    }
    await one.send(first);
    await other.click("button", second, "dialog");
    await other.sees(told, "dialog");
    expect(await other.texts("dialog .buttons button")).toEqual(["Close"]);
  });

  test("Send back on a rejected gate with no rework sends the work back", async () => {
    const rig = await rigOn(store);
    await rig.pour([{ id: "build" }, { id: "ok", type: "human", needs: ["build"] }]);
    await rig.finish("build");
    await rig.ok("reject", "ok", "--reason", "No");
    const { page, click, send } = await open(rig);
    await click("button", "Send back");
    await page.getByLabel("Why?").fill("Again");
    await send("Send back");
    expect(await rig.states()).toEqual({ build: "ready", ok: "blocked" });
  });

  test("a question is shown whole, and a blank answer is refused", async () => {
    const rig = await rigOn(store);
    const mol = await rig.pour(chain("a"));
    await rig.ok("ask", `Which one? ${"Mind this. ".repeat(50)}\n\nPostgres or MySQL`, "--step", "a");
    const { ui, page, click, sees, send } = await open(rig);
    await click("button", "Answer");
    await sees("Postgres or MySQL", "dialog .question");
    await page.getByLabel("Your answer").fill(" \n");
    await click("button", "Answer", "dialog");
    expect(await page.locator("textarea").evaluate((field: HTMLTextAreaElement) => field.validationMessage)).toBe(
      "Write your answer first.",
    );
    const [{ id: step, token }] = (await rig.ok("gates")).gates;
    expect((await ui.ask("api/actions", {}, { action: "approve", mol, step, token, note: "\n" })).text).toContain(
      "needs an answer",
    );
    await page.getByLabel("Your answer").fill("MySQL");
    await send("Answer");
    expect((await rig.ok("next")).inputs).toMatchObject([{ result: "MySQL" }]);
  });
}

inChromium(() => {
  answering("local");
  onBeads("on beads", () => answering("beads"));

  test("work that arrives while a gate is open must be looked at again, and a commit of no step is named", async () => {
    const { rig } = await repositoryRig();
    const mol = await rig.pour([{ id: "build", convoy: { run: "touch a" } }, GATED[1]], isolated());
    await rig.ok("exec", "build");
    const { page, click, sees, send } = await open(rig, `mol=${mol}&step=ok`);
    await sees("All changes on the branch");
    await rig.sh(`git switch -q convoy/${mol}; touch b; git add b; git commit -qm unseen; git switch -q main`);
    await sees("tester: unseen", ".work");
    expect((await rig.run("gates")).stdout).toMatch(/commits that no step made:\n +\w+ tester: unseen/);
    await click("button", "Approve");
    await click("button", "Approve", "dialog");
    expect(await page.locator("dialog input:invalid").count()).toBe(1);
    await page.getByLabel("The work has changed").check();
    await send("Approve");
    await rig.sh(`git merge -q --squash convoy/${mol}; git commit -qm mine; git branch -D convoy/${mol}`);
    await click("link", "Diff");
    await sees("2 files", ".changes");
  });

  test("a draft keeps its text, caret and rework through Esc and a reload", async () => {
    const rig = await rigOn();
    await rig.pour([...chain("a", "b"), { id: "ok", type: "human", needs: ["b"] }]);
    await rig.finish("a", "b");
    const { page, click, send } = await open(rig);
    await click("button", "Reject");
    await page.getByLabel("Then").selectOption("a");
    await page.getByLabel("Why?").pressSequentially("one four");
    for (const _ of "four") await page.keyboard.press("ArrowLeft");
    for (const [word, leave] of [
      ["two ", () => page.keyboard.press("Escape")],
      ["three ", () => page.reload()],
    ] as const) {
      await leave();
      await click("button", "Reject", ".need");
      await page.keyboard.type(word);
    }
    await send("Reject");
    expect((await rig.ok("next")).inputs).toMatchObject([{ result: "one two three four" }]);
    expect((await rig.states()).a).toBe("ready");
  });
});
