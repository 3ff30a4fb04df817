import { expect, test } from "vitest";
import { steeredRepository } from "../../support/repository.ts";
import { inTmux } from "../../support/tmux.ts";

const step = (id: string) => ({ id, title: `Do ${id}`, instructions: `Write ${id}.`, files: [id], review: "fast" });
const large = (more = {}) =>
  JSON.stringify({
    name: "tags",
    size: "large",
    spec: "Notes have {{tags}}.",
    acceptance: ["A tag can be searched."],
    steps: [step("a")],
    ...more,
  });
const SPEC = ".convoy/formulas/tags.spec.md";

async function planning() {
  const repository = await steeredRepository();
  const answering = async (role: string, text: string) => {
    const session = await repository.fake.next();
    expect(session.env.CONVOY_ROLE).toBe(role);
    await session.done(text);
    return session;
  };
  return { ...repository, answering };
}

test("a large request needs a spec, which is saved, can be edited, and reaches the workers and the reviewers", async () => {
  const { rig, fake, answering } = await planning();
  const plan = rig.start(["plan", "Add tags", "--json"]);
  await answering("plan", large({ acceptance: [] }));
  expect((await answering("plan", large())).prompt).toContain("needs a spec and acceptance criteria");
  expect((await plan.ended).json).toMatchObject({ started: false, spec: { file: SPEC } });
  expect(rig.read(SPEC)).toMatch(/Notes have \{\{tags\}\}.*- A tag can be searched/s);
  expect((await rig.ok("report", "--since", "1h")).unpoured).toMatchObject({ unpriced: 2 });

  rig.write(SPEC, `${rig.read(SPEC)}- MY-OWN-CRITERION\n`);
  const run = rig.start(["run", "tags"]);
  const worker = await fake.next();
  await worker.sh("echo 1 > a");
  await worker.done();
  const reviewer = await answering("review", "PASS: fine");
  for (const { prompt } of [worker, reviewer]) expect(prompt).toMatch(/Notes have \{\{tags\}\}.*MY-OWN-CRITERION/s);
  expect((await run.ended).code).toBe(0);
  expect((await rig.ok("report")).steps[0]).toMatchObject({ key: "(planning)", unpriced: 2, attempts: 0 });
  expect((await rig.ok("report", "--since", "1h")).unpoured).toBeUndefined();
});

test("under --yes a fresh agent reviews the plan, and what it blocks is planned again", async () => {
  const { rig, fake, answering } = await planning();
  const plan = rig.start(["plan", "Add tags and search", "--yes", "--json"]);
  await answering("plan", large());
  expect((await answering("review", "BLOCK: NO-SEARCH")).prompt).toMatch(
    /Add tags and search.*A tag can be searched.*Write a/s,
  );
  expect((await answering("plan", large({ name: "other", size: "small", steps: [step("search")] }))).prompt).toContain(
    "NO-SEARCH",
  );
  await answering("review", "PASS: all there");
  const worker = await fake.next("search");
  await worker.sh("touch search");
  await worker.done();
  await answering("review", "PASS: fine");
  expect((await plan.ended).json).toMatchObject({
    formula: "tags",
    reviewed: "all there",
    started: true,
    planning: { sessions: 4 },
  });
  expect(rig.has(SPEC)).toBe(false);
});

test.each([
  ["blocks it twice", ["BLOCK: no", large(), "BLOCK: STILL-NO"], "STILL-NO"],
  ["gives no verdict", ["Looks fine", "Hm"], "no verdict"],
])("a plan whose reviewer %s is saved and not run", async (_, answers, words) => {
  const { rig, answering } = await planning();
  const plan = rig.start(["plan", "Add tags", "--yes", "--json"]);
  for (const answer of [large(), ...answers]) await answering(answer.startsWith("{") ? "plan" : "review", answer);
  expect((await plan.ended).json.error).toMatchObject({
    code: "bad_plan",
    message: expect.stringContaining(words),
    hint: expect.stringContaining("convoy run tags"),
  });
  expect([rig.has(SPEC), (await rig.ok("list", "--all")).convoys]).toEqual([true, []]);
});

test("at the question, words ask for a change, which starts from the user's edits and reaches the workers", async () => {
  const { rig, fake, answering } = await planning();
  const terminal = await inTmux(rig);
  const say = async (text: string) => {
    await terminal.type(text);
    await terminal.press("Enter");
  };
  await say("convoy plan Add tags");
  await answering("plan", large());
  await terminal.shows(/say what to change:\s*$/);
  rig.write(SPEC, "EDITED-BY-HAND");
  await say("yes, but call it labels");
  expect((await answering("plan", large({ steps: [step("labels")] }))).prompt).toMatch(
    /EDITED-BY-HAND.*call it labels/s,
  );
  await terminal.shows(/Do labels.*say what to change:\s*$/s);
  await say("y");
  expect((await fake.next("labels")).prompt).toContain("call it labels");
  expect((await rig.sh("ls .convoy/formulas")).stdout).toBe("tags.formula.toml\ntags.spec.md\n");
});
