import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { itemsIn } from "../../src/core/growth/list.ts";
import { backlogRig, UNMERGED } from "../support/backlog.ts";
import { inChromium, open } from "../support/dashboard.ts";
import { isolated, repositoryRig } from "../support/repository.ts";
import { driveToEnd, formulaOf, onBeads, onBothStores, rigOn, rulesOn } from "../support/rig.ts";
import { runToEnd, startRun, steeredRig } from "../support/steering.ts";

const sweep = (convoy = {}, fix = {}) => [
  { id: "list" },
  { id: "fix", title: "Fix {{item}}", convoy: { for_each: "list", ...convoy }, ...fix },
  { id: "end", needs: ["fix"] },
];
const listed = (rig, items) => rig.ok("done", "list", "--result", JSON.stringify(items));
const readyIn = ({ ready }) => ready.map(({ title }) => title);

describe("a list", () => {
  test.each([
    ['["a", "b"]', ["a", "b"]],
    ["a\r\n\r\n  b c \r\na\r\n", ["a", "b c"]],
    ['```json\n[{"n": 1}, 2]\n```', [{ n: 1 }, 2]],
    ["- `a.js`\n- b.js", ["a.js", "b.js"]],
    ["app/[id]/page.tsx\nnotes/no one.md", ["app/[id]/page.tsx", "notes/no one.md"]],
    ["[]", []],
    ["[1234567890123456789, 1234567890123456790, 1.10]", ["1234567890123456789", "1234567890123456790", "1.10"]],
  ])("%j is read", (text, items) => expect(itemsIn(text, "agent")).toEqual(items));

  test("a command's lines are taken as they are, and git's quotes are undone", () => {
    const lines = '[slug].md\n1. intro.md\n"caf\\303\\251.md"\n./1. intro.md';
    expect(itemsIn(lines, "command")).toEqual(["[slug].md", "./1. intro.md", "café.md"]);
  });

  test.each([
    '["a", "b"',
    '{"items": []}',
    "I found these:\na\nb",
    'They are ["a", "b"].',
    "Two need it.\n- a\n- b",
    "None",
    "I found two files.\na\nb",
    "No files need it.",
    '["a", ""]',
    "[earlier output cut]\nb\nc",
  ])("%j is refused", (text) => expect(() => itemsIn(text, "agent")).toThrow());
});

onBothStores("for_each", (store) => {
  test("each item gets a copy with its own text and input, and what follows gets all their results", async () => {
    const rig = await rulesOn(store);
    const fix = { title: "Fix {{item.name}}", description: "{{index}}: {{item.why}}, {{how}}" };
    await rig.pour(sweep({}, fix), { vars: { how: "keep {{item}}" } });
    expect((await rig.ok("next")).step.description).toContain('[{"name": "…", "why": "…"}');
    expect((await rig.ok("status")).steps[1]).toMatchObject({ kind: "group", forEach: "list" });

    const items = [
      { name: "a", why: "$(old) {{index}}" },
      { name: "b", why: "slow" },
    ];
    const answer = await listed(rig, items);
    expect([readyIn(answer), answer.step.description]).toEqual([
      ["Fix a", "Fix b"],
      "1: $(old) {{index}}, keep {{item}}",
    ]);
    expect(answer.inputs).toMatchObject([{ key: "list", source: "item", result: JSON.stringify(items[0]) }]);
    await rig.finish("fix.2");
    expect((await rig.states()).end).toBe("blocked");
    await rig.finish("fix.1");
    expect((await rig.ok("next")).inputs.map(({ result }) => result)).toEqual(["fix.1 result", "fix.2 result"]);
  });

  test("a rework of the list replaces its copies, once they are given back", async () => {
    const rig = await rulesOn(store);
    await rig.pour(sweep());
    await listed(rig, ["a", "b"]);
    await rig.finish("fix.1");
    await rig.ok("claim", "fix.2", "--as", "slow");
    await rig.ok("reopen", "list", "--reason", "Wrong files");
    expect(readyIn(await listed(rig, ["b", "c"]))).toEqual([]);
    expect(await rig.refused("done", "fix.2", "--as", "slow", "--result", "late")).toMatchObject({ code: "outdated" });

    expect(await rig.states()).toMatchObject({
      "fix.1": "skipped",
      "fix.2": "skipped",
      "fix.3": "ready",
      "fix.4": "ready",
    });
    expect((await rig.ok("show", "fix.1")).history).toContainEqual(expect.objectContaining({ result: "fix.1 result" }));
    await rig.finish("fix.3", "fix.4");
    expect((await rig.ok("next")).inputs.map(({ title }) => title)).toEqual(["Fix b", "Fix c"]);
  });

  test("over max_items nothing is made until a person agrees, and a no sends the list back", async () => {
    const rig = await rulesOn(store);
    await rig.pour(sweep({ max_items: 2 }));
    expect(await listed(rig, [1, 2, 3, 4])).toMatchObject({ state: "gate", step: { title: "Do fix for 4 items?" } });
    await rig.ok("reject", "fix-count", "--reason", "Only the first three");
    const { step } = await listed(rig, [1, 2, 3]);
    expect([step.title, (await rig.states())["fix.1"]]).toEqual(["Do fix for 3 items?", undefined]);
    await rig.ok("approve", step.id);
    expect(readyIn(await rig.ok("next"))).toEqual(["Fix 1", "Fix 2", "Fix 3"]);
  });
});

test("a result that is no list goes back to its holder, and an empty one is fine", async () => {
  const rig = await rulesOn();
  await rig.pour(sweep({ files: ["{{item}}"] }));
  for (const result of ['["a"', '["../up"]', '["."]', '["x*.md"]'])
    expect(await rig.refused("done", "list", "--result", result)).toMatchObject({ exit: 6, code: "check_failed" });
  expect(await listed(rig, [])).toMatchObject({ step: { key: "end" }, inputs: [{ result: "Its list was empty." }] });
});

test("under a run it goes back to an agent, whose new list takes its place", async () => {
  const { rig, fake } = await steeredRig();
  await rig.pour(sweep());
  const run = startRun(rig);
  await (await fake.next("list")).done("Here they are:\na");
  const second = await fake.next("list");
  expect(second.prompt).toContain('"Here they are:" may not be an item');
  await second.done("a");
  const copy = await fake.next("fix.1");
  expect([copy.env.CONVOY_ITEM, copy.prompt.includes("convoy add")]).toEqual(["a", true]);
  await copy.done();
  await (await fake.next("end")).done();
  expect((await run.result()).verdict).toBe("complete");
});

test("the question of a copy goes with it", async () => {
  const rig = await rulesOn();
  await rig.pour(sweep());
  await listed(rig, ["a"]);
  await rig.ok("ask", "Really?", "--step", "fix.1");
  await rig.ok("reopen", "list", "--reason", "Wrong");
  expect(await listed(rig, ["b"])).toMatchObject({ gates: [], step: { title: "Fix b" } });
});

test("copies keep to sequential, and to what their items need", async () => {
  const rig = await rulesOn();
  const items = [{ id: "a", needs: "c" }, { id: "b" }, { id: "c" }];
  for (const [sequential, ready] of [
    [false, ["b", "c"]],
    [true, ["c"]],
  ]) {
    const mol = await rig.pour(sweep({ sequential }, { title: "{{item.id}}" }));
    const circle = JSON.stringify([{ id: "a", needs: ["a"] }]);
    expect((await rig.refused("done", "list", "--result", circle)).message).toContain("need each other");
    expect(readyIn(await listed(rig, items))).toEqual(ready);
    const { handled } = await driveToEnd(rig, mol);
    expect(handled.map(({ key }) => key)).toEqual(
      sequential ? ["fix.3", "fix.1", "fix.2", "end"] : ["fix.2", "fix.3", "fix.1", "end"],
    );
  }
});

test("a group is copied with its edges, gates and own lists", async () => {
  const rig = await rulesOn();
  const children = [
    { id: "parts" },
    { id: "edit", title: "Edit {{item}}", convoy: { for_each: "parts" } },
    { id: "ok", title: "Is {{item}} right?", type: "human", needs: ["edit"], convoy: { rework: "edit" } },
  ];
  const mol = await rig.pour(sweep({}, { children }));
  await listed(rig, ["a", "b"]);
  await rig.ok("done", "fix.2.parts", "--result", "x");
  expect(readyIn(await rig.ok("next"))).toEqual(["Do parts", "Edit x"]);
  await rig.finish("fix.2.edit.1");
  expect((await rig.ok("gates")).gates).toMatchObject([{ title: "Is b right?", rework: "fix.2.edit" }]);
  await rig.ok("reject", "fix.2.ok", "--no-rework", "--reason", "Not this one");
  await rig.ok("skip", "fix.2", "--reason", "Dropped");
  expect((await driveToEnd(rig, mol)).answer.state).toBe("complete");
  expect(await rig.states()).toMatchObject({ "fix.1.ok": "done", "fix.2.ok": "skipped" });
});

test("commands list by their standard output, and get each item as data", async () => {
  const rig = await rigOn();
  const steps = sweep({ run: 'printf "%s %s\\n" "$CONVOY_INDEX" "$CONVOY_ITEM" >> seen', sequential: true });
  steps[0] = { id: "list", convoy: { run: "echo warning >&2; printf '%s\\n' '$(touch owned)' 'b c'" } };
  await rig.pour(steps.slice(0, 2));
  expect((await runToEnd(rig)).verdict).toBe("complete");
  expect([rig.read("seen"), rig.has("owned")]).toEqual(["1 $(touch owned)\n2 b c\n", false]);

  await rig.pour([{ id: "list", convoy: { run: "seq 100000" } }, steps[1]]);
  expect(await runToEnd(rig)).toMatchObject({
    verdict: "failed",
    detail: expect.stringContaining("over 16,000 bytes"),
  });
});

test("a copy runs only the command that was trusted", async () => {
  const rig = await rigOn();
  const mol = await rig.pour(sweep({ run: "echo mine" }));
  await listed(rig, ["a", "b"]);
  await rig.ok("exec", "fix.1");
  const file = `.convoy/state/open/${mol}.jsonl`;
  const stored = rig.read(file);
  const inCopy = (line) => (line.includes('"key":"fix.2"') ? line.replace("echo mine", "echo theirs") : line);
  for (const changed of [stored.replaceAll("echo mine", "echo theirs"), stored.split("\n").map(inCopy).join("\n")]) {
    rig.write(file, changed);
    expect(await rig.refused("exec", "fix.2")).toMatchObject({ code: "not_trusted" });
  }
});

test("a growth that is cut at any row ends with each copy once, and a deleted copy is missed", async () => {
  const rig = await rulesOn();
  const mol = await rig.pour(sweep());
  await listed(rig, ["a", "b", "c"]);
  const file = `.convoy/state/open/${mol}.jsonl`;
  const rows = rig.read(file).trimEnd().split("\n");
  const listClosed = rows.findIndex((row) => JSON.parse(row).status === "closed");
  expect(rows.length - listClosed).toBeGreaterThan(5);
  for (let kept = listClosed + 1; kept <= rows.length; kept++) {
    rig.write(file, `${rows.slice(0, kept).join("\n")}\n`);
    expect(readyIn(await rig.ok("next"))).toEqual(["Fix a", "Fix b", "Fix c"]);
  }
  rig.write(file, `${rows.filter((row) => !row.includes('"key":"fix.2"')).join("\n")}\n`);
  expect(await rig.ok("next")).toMatchObject({ state: "blocked", reason: "incomplete" });
});

test("another host leaves a growth to the one that began it, until that has been silent for long", async () => {
  const rig = await rulesOn();
  const mol = await rig.pour(sweep());
  await listed(rig, ["a"]);
  const file = `.convoy/state/open/${mol}.jsonl`;
  const rows = rig
    .read(file)
    .split("\n")
    .filter(Boolean)
    .map((row) => JSON.parse(row));
  const begun = rows.slice(0, rows.findIndex(({ metadata }) => metadata.convoy_state?.grown) + 1);
  for (const [minutes, ready] of [
    [1, []],
    [11, ["Fix a"]],
  ]) {
    const at = new Date(Date.now() - minutes * 60_000).toISOString();
    Object.assign(begun.at(-1).metadata.convoy_state.grown.making, { host: "far", at });
    rig.write(file, begun.map((row) => `${JSON.stringify(row)}\n`).join(""));
    const answer = await rig.ok("next");
    expect([answer.state, readyIn(answer)]).toEqual([ready.length > 0 ? "step" : "blocked", ready]);
  }
});

test("status, the diagrams and dry runs show a step that will grow, and fold its copies", async () => {
  const { rig } = await steeredRig();
  const file = rig.write("../f.json", formulaOf(sweep()));
  for (const verb of ["pour", "run"])
    expect((await rig.run(verb, file, "--dry-run")).stdout).toMatch(/Fix \{\{item\}\}.*for each item of list/);
  await rig.pour(sweep());
  expect((await rig.run("status")).stdout).toContain("[for each item of list]");
  await listed(rig, [1, 2, 3, 4, 5, 6, 7]);
  await rig.finish("fix.1");
  await rig.ok("fail", "fix.2", "--reason", "No");
  for (const flags of [[], ["--format", "mermaid"], ["--format", "dot"]]) {
    const { stdout } = await rig.run("status", ...flags);
    expect([stdout.includes("7 copies: 1 done, 5 ready, 1 failed"), stdout.match(/Fix \d/g)]).toEqual([
      true,
      ["Fix 2"],
    ]);
  }
});

inChromium(() => {
  test("the dashboard's graph shows a step that will grow, and folds its copies", async () => {
    const rig = await rulesOn();
    const mol = await rig.pour(sweep());
    const { sees, texts, node } = await open(rig, `mol=${mol}`);
    await sees("fix · for each item of list");
    await listed(rig, [1, 2, 3, 4, 5, 6, 7]);
    await rig.ok("claim", "fix.3");
    await node("fix.3", "in_progress").waitFor();
    expect(await texts(".node strong")).toEqual(["Do list", "Fix {{item}}", "Fix 3", "Do end"]);
  });
});

onBeads("on beads", () => {
  test("an issue is taken through a formula that grows", async () => {
    const { rig, file, scripted, git, inBd } = await backlogRig();
    scripted('[ $KEY = list ] && exec convoy done --result \'["a", "b"]\'; touch "$CONVOY_ITEM" || touch end');
    const id = await file("Tidy");
    const formula = rig.write("../f.json", formulaOf(sweep({}, { children: [{ id: "edit" }] })));
    expect((await runToEnd(rig, id, "--formula", formula)).verdict).toBe("complete");
    expect([await git(`diff --name-only main convoy/${id}`), await inBd(id)]).toEqual(["a\nb\nend", [UNMERGED]]);
  });

  test("a molecule that bd poured without its growth needs a person's word", async () => {
    const rig = await rigOn("beads");
    rig.write(".beads/formulas/test.formula.json", {
      ...formulaOf(sweep({}, { title: "Fix" })),
      version: 1,
      type: "workflow",
    });
    await rig.bd("mol", "pour", "test");
    expect(await rig.refused("next", "--claim")).toMatchObject({
      code: "not_trusted",
      message: expect.stringContaining("for_each"),
    });
  });
});

test("inputs that would not fit a prompt are in files that it names", async () => {
  const { rig, fake } = await steeredRig();
  await rig.pour(sweep({ run: 'printf "%s" $CONVOY_ITEM; head -c 15000 /dev/zero | tr "\\0" x' }));
  await listed(rig, [1, 2, 3, 4, 5, 6, 7, 8]);
  const run = startRun(rig);
  const end = await fake.next("end");
  const folder = /Each is a file in (\S+)/.exec(end.prompt)[1];
  const all = end.prompt + readdirSync(folder).map((name) => readFileSync(`${folder}/${name}`, "utf8"));
  expect([
    end.prompt.length < 100_000,
    all
      .match(/\dx{15000}/g)
      .map(([first]) => first)
      .join(""),
  ]).toEqual([true, "12345678"]);
  await end.exit(1);
  await fake.next("end");
  await rig.ok("stop");
  await run.ended;
  const { stdout, json } = await rig.run("next");
  expect([stdout.length < 100_000, json.inputs.map(({ source }) => source).slice(-2)]).toEqual([
    true,
    ["failure", "files"],
  ]);
});

test("add --files limits a step, and needs worktrees", async () => {
  const { rig } = await repositoryRig();
  const plain = await rig.pour([{ id: "a" }]);
  expect(await rig.refused("add", "More", "--files", "src", "--mol", plain)).toMatchObject({ code: "usage" });
  const mol = await rig.pour([{ id: "a" }], isolated());
  await rig.ok("add", "More", "--files", "src", "--files", "docs", "--mol", mol);
  expect((await rig.ok("show", "more", "--mol", mol)).step.files).toEqual(["src", "docs"]);
});

test.each([
  [[{ id: "a", convoy: { for_each: "none" } }], 'no step "none"'],
  [
    [
      { id: "g", type: "human" },
      { id: "a", convoy: { for_each: "g" } },
    ],
    "cannot make the list",
  ],
  [[...sweep({}, { children: [{ id: "in" }] }), { id: "z", needs: ["in"] }], "one for each item"],
  [sweep({}, { children: [{ id: "ok", type: "human", condition: "{{item}} == prod" }] }), "decided at the pour"],
  [sweep({ run: "rm {{item.name}}" }), "$CONVOY_ITEM"],
  [[{ id: "a", convoy: { sequential: true } }], "go with for_each"],
])("a formula that could not grow is refused: %#", async (steps, message) => {
  const rig = await rulesOn();
  expect((await rig.refused("pour", rig.write("f.json", formulaOf(steps)))).message).toContain(message);
});
