import { expect, test } from "vitest";
import { inChromium, open } from "../support/dashboard.ts";
import { finished, isolated, repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, onBothStores, rigOn } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

const LINES = `${[1, 2, 3, 4, 5, 6, 7, 8, 9].join("\n")}\n`;
const edit = (line: number) => `sed -i.bak '${line}s/$/ changed/' list; rm list.bak`;
const unmerged = async (rig) => (await rig.ok("list")).unmerged.map(({ mol }) => mol);

onBothStores("unmerged work", (store) => {
  test("is in view everywhere, with its commands, until it is merged, and again if that is undone", async () => {
    const { rig, git } = await repositoryRig({}, store);
    const mol = await finished(rig, "touch a");
    const line = `not on main yet  review: git diff main...convoy/${mol}  land: convoy land ${mol}`;
    for (const args of [[], ["list"], ["list", "--all"], ["wait"], ["status"]])
      expect((await rig.run(...args)).stdout, args.join()).toContain(line);
    await git(`switch -q convoy/${mol}`);
    expect(await rig.ok("list")).toMatchObject({ convoys: [], unmerged: [{ mol }], hint: `convoy land ${mol}` });
    await git(`switch -q main && git merge -q --squash convoy/${mol} && git commit -qm mine`);
    expect(await unmerged(rig)).toEqual([]);
    rig.bdCalls();
    await unmerged(rig);
    const calls = rig.bdCalls();
    await git("reset -q --hard HEAD~");
    expect(await unmerged(rig)).toEqual([mol]);
    await git(`branch -D convoy/${mol}`);
    rig.bdCalls();
    expect([await unmerged(rig), rig.bdCalls()]).toEqual([[], calls]);
  });
});

test.each([
  ["a merge", "git merge -q --no-edit topic"],
  ["a squash", "git merge -q --squash topic; git commit -qm mine"],
  [
    "a squash that is edited later",
    `git merge -q --squash topic; git commit -q --no-edit; ${edit(1)}; git commit -qam more`,
  ],
  ["a rebase", "git rebase -q main topic; git switch -q main; git merge -q topic"],
  ["a cherry-pick", "git cherry-pick topic"],
])("%s by hand counts as merged, on a base that has moved, and a later round does not", async (_name, script) => {
  const { rig } = await repositoryRig({ list: LINES });
  const mol = await finished(rig, `if grep -q '1 changed' list; then touch second; else ${edit(1)}; fi`, {
    branch: "topic",
  });
  await rig.sh(`${edit(9)}; git commit -qam moved`);
  expect(await unmerged(rig)).toEqual([mol]);
  expect((await rig.sh(script)).code).toBe(0);
  expect(await unmerged(rig)).toEqual([]);
  for (const line of ["reopen build --reason more", "exec build"]) await rig.ok(...line.split(" "), "--mol", mol);
  expect(await unmerged(rig)).toEqual([mol]);
});

test("report --since has what needs you first, then branches, open points, time and cost, and text stays text", async () => {
  const { rig, git, fake } = await steeredRepository({ list: LINES });
  const built = await rig.pour(
    [{ id: "a", convoy: { checks: ["test"] } }],
    isolated({ checks: [{ name: "test", run: "test -e ok" }] }),
    "--title",
    "<b>Built</b>",
  );
  const run = startRun(rig);
  for (const [script, point] of [
    [edit(1), "Dates are UTC"],
    ["touch ok", "```\n# Untested on Windows\u001b[2J"],
  ]) {
    const worker = await fake.next();
    expect(worker.prompt).toContain("--open '<point>'");
    await worker.sh(`${script}; convoy done --result ok --open '${point}'`);
    await worker.exit();
  }
  expect((await run.result()).open).toHaveLength(2);
  await rig.sh("echo mine > list; git commit -qam mine");
  await runToEnd(
    rig,
    await rig.pour([
      { id: "t", convoy: { run: "seq -f 'ok %g' 40; echo 'not ok 41 adds'; seq -f 'ok %g' 40; exit 1" } },
    ]),
  );
  await rig.pour([{ id: "ok", type: "human" }]);
  await rig.pour(chain("idle"));

  const before = await git("count-objects");
  const summary = await rig.ok("report", "--since", "12h");
  expect(summary).toMatchObject({
    gates: [{ key: "ok" }],
    failures: [{ key: "t", cause: expect.stringContaining("not ok 41 adds") }],
    stuck: [{ detail: "nobody is at work; ready: idle" }],
    unmerged: [
      {
        mol: built,
        changes: { files: 2, insertions: 1, deletions: 1 },
        conflicts: ["list"],
        checks: [{ name: "test", status: "passed" }],
      },
    ],
    open: [{ text: "Dates are UTC" }, {}],
    total: { attempts: 3 },
  });
  expect(await git("count-objects")).toBe(before);
  const { stdout } = await rig.run("report", "--since", "12h");
  expect(stdout.match(/^\w[^:]+/gm).slice(1)).toEqual([
    "Gates and questions",
    "Failures",
    "Standing still",
    "Ready to land",
    "Left open",
    "Time and cost",
  ]);
  const markdown = (await rig.run("report", "--since", "12h", "--markdown")).stdout;
  expect([
    markdown.includes("\\<b\\>Built"),
    markdown.includes("  ````\n  ```\n  # Untested"),
    (stdout + markdown).includes("\u001b"),
  ]).toEqual([true, true, false]);
  expect(await rig.ok("report", "--since", "0")).toMatchObject({
    unmerged: [{ mol: built }],
    gates: [{}],
    total: { attempts: 0 },
  });
});

test("open points are kept in the loop, without their secrets, and bad ones are refused before the step closes", async () => {
  const rig = await rigOn();
  rig.env.API_TOKEN = "a8Kq2-made-up-value";
  await rig.pour(chain("a"));
  for (const point of [" ", "<point>", "x".repeat(2001)])
    expect((await rig.refused("done", "a", "--result", "ok", "--open", point)).exit).toBe(1);
  await rig.ok("done", "a", "--result", "ok", "--open", `Rotate ${rig.env.API_TOKEN}`, "--open", "Two");
  expect((await rig.ok("show", "a")).step.open).toEqual([expect.not.stringContaining("a8Kq2"), "Two"]);
});

inChromium(() => {
  test("the dashboard shows unmerged work, until a merge by hand", async () => {
    const { rig, git } = await repositoryRig();
    const mol = await finished(rig, "echo hello > a");
    const { page, sees, click, go } = await open(rig);
    await sees(`convoy land ${mol}`, ".need");
    await click("link", "Its work");
    await sees("hello", ".diff-code");
    await go("");
    await git(`merge -q convoy/${mol}`);
    await sees("Nothing is waiting for you");
    expect(await page.locator(".convoys .pill").innerText()).toBe("Complete");
  });
});
