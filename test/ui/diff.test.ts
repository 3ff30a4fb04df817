import { expect, test } from "vitest";
import { inChromium, open } from "../support/dashboard.ts";
import { isolated, repositoryRig } from "../support/repository.ts";
import { onBeads, rigOn, withAgents } from "../support/rig.ts";
import { playing, realAgents, runToEnd } from "../support/steering.ts";

// The reviewer sees all of the work.

const command = (id: string, run: string, needs = []) => ({ id, needs, convoy: { run } });
const GATE = { id: "ok", type: "human", needs: ["build"] };
const LINES = Array.from({ length: 20 }, (_, index) => `line ${index + 1}\n`).join("");

function reviewing(store: "local" | "beads") {
  test("every file is listed, only large and binary ones are folded, and the branch's changes stay after a merge", async () => {
    const { rig, git } = await repositoryRig({ "old name.txt": LINES, link: "x\n" }, store);
    const run = `seq 15000 > package-lock.json; mkdir src; printf 'one\\n-- two\\n' > src/app.js; printf '\\0hidden()' > src/z.js
      mv 'old name.txt' 'new "name".txt'; rm link; ln -s README.md link; chmod +x README.md; echo '*.js -diff' > .gitattributes`;
    const mol = await rig.pour([command("build", run), GATE], isolated());
    await rig.ok("exec", "build");
    const { ui, page, sees, texts, click } = await open(rig);
    await click("link", "All changes on the branch");
    await sees("-- two", ".diff-code-insert");
    expect((await texts(".file summary")).map((text) => text.replace(/\s+/g, " ").trim())).toEqual([
      ".gitattributes added +1 −0",
      "README.md was a plain file, is executable +0 −0",
      "link was a plain file, is a link +1 −1",
      'old name.txt → new "name".txt renamed +0 −0',
      "package-lock.json added, folded +15000 −0",
      "src/app.js added +2 −0",
      "src/z.js added, binary",
    ]);
    await page.getByText("src/z.js").click();
    await sees("hidden()", ".diff-code");
    await page.getByText("package-lock.json").click();
    await click("button", "Show more of the 13,000 lines that follow");
    await sees(/^4000$/, ".diff-code");

    // The diff of one file is never cached, so it shows what the server finds now.
    const { version } = (await ui.json(`api/convoys/${mol}/diff`)).files[5];
    for (const change of [
      `switch -q convoy/${mol}`,
      `switch -q main && git merge -q convoy/${mol}`,
      `branch -d convoy/${mol}`,
    ]) {
      await git(change);
      expect((await ui.json(`api/convoys/${mol}/steps/ok/diff/${version}`)).patch, change).toContain("+-- two");
    }
    await page.reload();
    await sees("-- two", ".diff-code-insert");
  });

  test("a convoy with no gate shows its branch, and a reworked step all its rounds and no other's", async () => {
    const { rig } = await repositoryRig({ "shared.txt": LINES }, store);
    const build = "if [ -f a ]; then echo second > a; else echo first > a; sed -i.bak 1d shared.txt; rm *.bak; fi";
    const mol = await rig.pour([command("build", build), command("other", "echo other >> shared.txt")], isolated());
    for (const line of ["exec build", "exec other", "reopen build --reason again", "exec build"])
      await rig.ok(...line.split(" "), "--mol", mol);
    const { sees, texts, click } = await open(rig, `mol=${mol}&step=build`);
    await sees("2 files +1 −1", ".panel");
    await click("link", "Diff");
    await sees("2 files +1 −1", ".panel .changes");
    expect(await texts(".panel :is(.diff-code-insert, .diff-code-delete)")).toEqual(["second", "line 1"]);
    await click("link", "Branch");
    await sees("2 files +2 −1", ".stage .changes");
  });
}

async function commentAndReject({ page, click, send }: Awaited<ReturnType<typeof open>>) {
  await click("button", "Comment on line 1");
  await page.keyboard.type("Say please");
  await click("button", "Comment on removed line 1");
  await page.keyboard.type("Keep this");
  await page.reload();
  await click("button", "Reject");
  await send("Reject");
  return ["README.md:1\n> hello\nSay please", "README.md:1 (a removed line)\n> one\nKeep this"];
}

inChromium(() => {
  reviewing("local");
  onBeads("on beads", () => reviewing("beads"));

  test("comments on lines go back with their places, and are then gone", async () => {
    const { rig } = await repositoryRig();
    const mol = await rig.pour([command("build", "echo hello > README.md"), GATE], isolated());
    await rig.ok("exec", "build");
    const tab = await open(rig, `mol=${mol}&step=ok&tab=diff`);
    const sent = await commentAndReject(tab);
    expect((await rig.ok("next")).inputs).toMatchObject([{ source: "rework", result: sent.join("\n\n") }]);
    expect(await tab.texts(".comment")).toEqual([]);
  });

  withAgents("with real Claude Code", () => {
    onBeads("on beads", () => {
      test("the worker gets the comments, and the gate then shows what it made of them", async () => {
        const { rig } = await repositoryRig({}, "beads");
        const play = playing(({ prompt }) => [
          `echo ${prompt.includes("Say please") ? "please" : "hello"} > README.md`,
          "convoy done --result greeted",
        ]);
        const model = await realAgents(rig, ["claude"], play);
        const mol = await rig.pour([{ id: "build", convoy: { agent: "claude" } }, GATE], isolated());
        await runToEnd(rig);
        const tab = await open(rig, `mol=${mol}&step=ok&tab=diff`);
        const sent = await commentAndReject(tab);
        await runToEnd(rig);
        for (const comment of sent) expect(model.turns.at(-1).prompt).toContain(comment);
        await tab.sees("please", ".diff-code-insert");
      });
    });
  });

  test.skipIf(process.platform !== "linux")(
    "a name that is not UTF-8 hides no line, nor does a space of no width",
    async () => {
      const { rig } = await repositoryRig();
      const mol = await rig.pour(
        [command("build", `printf 'a\\342\\200\\213b\\n' > "$(printf 'lat\\351[1]')"; echo two > b`)],
        isolated(),
      );
      await rig.ok("exec", "build");
      const { sees, texts } = await open(rig, `mol=${mol}&view=branch`);
      await sees("two", ".diff-code");
      expect(await texts(".diff-code")).toEqual(["two", "a\\u200bb"]);
    },
  );

  test("a failure's card shows its cause, and the step shows the whole output once", async () => {
    const rig = await rigOn();
    const run = "seq -f 'ok %g' 40; echo 'not ok 41 adds'; seq -f 'ok %g' 42 80; exit 1";
    await rig.pour([{ id: "a", convoy: { run: "true", checks: ["test"], attempts: 2 } }], {
      convoy: { checks: [{ name: "test", run }] },
    });
    await runToEnd(rig);
    const { sees, click, texts } = await open(rig);
    await sees(/^not ok 41 adds$/m, ".need");
    await click("link", "Do a");
    await click("button", "Show all 82 lines", ".panel");
    expect((await texts(".panel pre")).filter((text) => text.includes("not ok 41"))).toEqual([
      expect.stringContaining("ok 80"),
    ]);
  });
});
