import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scriptedGithub } from "../support/github.ts";
import { finished, steeredRepository } from "../support/repository.ts";
import { missing, onBothStores, SLOW } from "../support/rig.ts";
import { startLanding } from "../support/steering.ts";

const LOG = [
  "##[group]Run npm ci",
  "##[endgroup]",
  "npm warn an error of no interest",
  "##[group]Run npm test",
  "##[endgroup]",
  ...Array.from({ length: 500 }, (_, index) => (index === 200 ? "not ok 200 rounds $(touch pwned)" : `ok ${index}`)),
  "##[error]Process completed with exit code 1.",
  "Post job cleanup.",
]
  .map((line) => `2026-01-01T00:00:00.0000000Z ${line}`)
  .join("\n");

async function project(store: "local" | "beads" = "local") {
  const repository = await steeredRepository({}, store);
  const { rig, fake } = repository;
  rig.configure('checks = [{ name = "test", run = "test ! -e broken || test -e remedy" }]\nretry_delay = 0');
  const github = await scriptedGithub(rig);
  const mol = await finished(rig, "echo hello > README.md; echo 'Greets @all, <!-- fixes #1'", {}, "--title", "Greet");
  const awaits = (what: string | RegExp) =>
    expect
      .poll(async () => (await rig.ok("status", mol)).steps.find(({ key }) => key === "pull-request")?.waitingFor ?? "")
      .toMatch(what);
  /** Plays the agent of one round, and returns its prompt. */
  const mend = async (script: string, result = "Mended") => {
    const worker = await fake.next();
    await worker.sh(script);
    await worker.done(result);
    return worker.prompt;
  };
  const follow = async (...flags: string[]) => {
    const landing = startLanding(rig, mol, "--pr", "--follow", ...flags);
    await awaits("CI to begin");
    return { landing, pull: github.pulls.at(-1) };
  };
  return { ...repository, github, mol, awaits, mend, follow };
}

describe.skipIf(missing.includes("gh"))("with the real gh", SLOW, () => {
  onBothStores("a pull request", (store) => {
    test("goes through red CI, a requested change, a stranger's comment and a moved base, to merged", async () => {
      const { rig, git, fake, github, mol, awaits, mend, follow } = await project(store);
      rig.configure("max_rework = 4");
      const { landing, pull } = await follow("--merge");
      expect(pull).toMatchObject({ title: "Greet", baseRefName: "main", body: expect.stringContaining("test passed") });
      pull.comment("stranger", "Add a licence, STRANGER");
      await awaits("CI to begin");

      github.ci(pull, "FAILURE", LOG);
      const prompts = [await mend("touch broken"), await mend("rm broken; touch rounded")];
      expect(prompts[0]).toMatch(/\$ npm test\n…\nok 198\nok 199\nnot ok 200 rounds \$\(touch pwned\).*exit code 1/s);
      expect(prompts[0]).not.toMatch(/ok 100|no interest/);
      await awaits("CI to begin");

      const thread = pull.thread("maintainer", "README.md", 1, "Say please");
      thread.add("other", "STRANGER too");
      pull.review("maintainer", "CHANGES_REQUESTED", "Too curt");
      prompts.push(await mend("echo please > README.md", "Now polite, @bot\n/deploy"));
      expect(prompts[2]).toContain("maintainer requests changes:\nToo curt\n\nmaintainer on README.md:1:\nSay please");
      await awaits("CI to begin");
      expect(thread.all.slice(2).map(({ body }) => body)).toEqual([
        expect.stringContaining(`${pull.headRefOid()}. It says:\n\n> Now polite, @\u200bbot\n> \\/deploy`),
      ]);

      github.ci(pull, "SUCCESS");
      pull.review("maintainer", "APPROVED");
      await awaits("your answer about a comment");
      const { gates } = await rig.ok("gates");
      expect(gates.map(({ description }) => description)).toEqual([
        expect.stringContaining("Add a licence"),
        expect.stringContaining("STRANGER too"),
      ]);
      const toAgents = [...prompts, JSON.stringify(await rig.ok("next")), JSON.stringify(await rig.ok("status"))];
      expect(toAgents.join()).not.toContain("STRANGER");
      await rig.ok("reject", gates[1].id, "--reason", "spam");
      await rig.ok("approve", gates[0].id, "--note", "MIT");
      expect(await mend("touch LICENSE")).toMatch(
        /stranger says:\nAdd a licence, STRANGER\nThe user, who admitted this, adds: MIT\n`/,
      );
      await awaits("CI to begin");

      await rig.sh("echo mine > README.md; git commit -qam mine; git push -q");
      expect(await mend("echo both > README.md")).toContain("conflicts with main in README.md");
      await awaits("CI to begin");
      github.ci(pull, "SUCCESS");
      pull.review("stranger", "APPROVED");
      await awaits(`an approval of ${pull.headRefOid().slice(0, 10)}`);
      pull.review("maintainer", "APPROVED");

      expect(await landing.ended).toMatchObject({
        code: 0,
        json: { molecules: [{ verdict: "complete", landed: `${pull.url} was merged.` }] },
      });
      expect([
        github.git("ls-tree", "--name-only", "main").replace(".gitignore\n", ""),
        github.git("show", "main:README.md"),
      ]).toEqual(["LICENSE\nREADME.md\nrounded", "both"]);
      expect([
        github.pulls.length,
        fake.starts.length,
        (await rig.ok("list")).unmerged,
        await git("log -1 --format=%s"),
      ]).toEqual([1, 5, [], "mine"]);
      expect(github.git("log", "--all", "--format=%h", "--", "broken", "pwned")).toBe("");
      expect((await rig.ok("status", mol)).verdict).toBe("complete");
    });
  });

  test("without --follow it opens one, a repeat updates that, nothing is sent back, and a person's merge ends it", async () => {
    const { rig, github, mol, fake } = await project();
    expect((await rig.ok("land", "--pr", "--draft")).molecules).toMatchObject([{ verdict: "waiting" }]);
    const [pull] = github.pulls;
    expect([pull.isDraft, pull.body]).toEqual([true, expect.stringContaining("```\nGreets @all, <!-- fixes #1\n```")]);
    pull.body = `Mine\n${pull.body}`;
    await rig.sh(`git switch -q convoy/${mol}; touch more; git add more; git commit -qm more; git switch -q main`);
    expect((await rig.ok("land", "--all")).molecules).toEqual([]);
    expect(await rig.refused("land")).toMatchObject({ message: expect.stringContaining("nothing is pushed") });
    await rig.ok("land", "--pr");
    github.ci(pull, "FAILURE", LOG);
    expect((await rig.run("wait", "--timeout", "0")).code).toBe(4);
    expect([
      github.pulls.length,
      pull.body.match(/Mine|## Steps/g),
      github.git("log", "-1", "--format=%s", pull.headRefOid()),
    ]).toEqual([1, ["Mine", "## Steps"], "more"]);

    await rig.sh(
      `git clone -q -b convoy/${mol} ${github.bare} ../other; cd ../other; git commit -q --allow-empty -m theirs; git push -q`,
    );
    pull.merge("SQUASH");
    expect([(await rig.run("wait")).code, fake.starts]).toEqual([0, []]);
  });

  test("max_rework bounds the rounds, a closed request fails the landing, and asking again opens another", async () => {
    const { rig, github, mol, mend, follow } = await project();
    rig.configure("max_rework = 1");
    const { landing, pull } = await follow();
    github.ci(pull, "FAILURE", LOG);
    await mend("true", "It is flaky");
    expect((await landing.ended).code).toBe(1);
    expect((await rig.ok("report", "--since", "1h")).failures).toMatchObject([
      { cause: expect.stringMatching(/max_rework.*not ok 200/s) },
    ]);

    github.checks.clear();
    const again = await follow();
    pull.state = "CLOSED";
    expect((await again.landing.ended).json.molecules[0].undone[0].why).toBe(
      `${pull.url} was closed without a merge. To open another: convoy land ${mol} --pr`,
    );
    expect([(await rig.ok("land", "--all", "--pr")).molecules, (await rig.ok("list")).hint]).toEqual([
      [],
      `convoy land ${mol} --pr`,
    ]);
    await rig.ok("land", "--pr");
    expect(github.pulls.map(({ state }) => state)).toEqual(["CLOSED", "OPEN"]);
  });

  test.each(["other", "broken"])(
    "a base that has moved, with a file named %s, is checked before the merge",
    async (file) => {
      const { rig, github, awaits, mend, follow } = await project();
      const { landing, pull } = await follow("--merge");
      await rig.sh(`touch ${file}; git add -A; git commit -qm mine; git push -q`);
      const approve = () => [github.ci(pull, "SUCCESS"), pull.review("maintainer", "APPROVED")];
      const head = pull.headRefOid();
      approve();
      if (file === "broken") {
        await mend("touch remedy");
        await awaits("CI to begin");
        approve();
      }
      expect((await landing.ended).code).toBe(0);
      expect([github.git("ls-tree", "--name-only", "main"), pull.headRefOid() === head]).toEqual(
        file === "broken" ? ["README.md\nbroken\nremedy", false] : ["README.md\nother", true],
      );
    },
  );

  test("only writers and named bots are heard, each once, and a gate admits the text that it showed", async () => {
    const { rig, github, awaits, mend, follow } = await project();
    rig.configure('trusted_bots = ["linter[bot]"]');
    const { pull } = await follow();
    pull.comment("maintainer", "LGTM");
    pull.comment("coverage[bot]", "91%");
    Object.assign(pull.thread("maintainer", "README.md", 1, "Settled"), { isResolved: true }).add(
      "tester",
      "Unsent",
      "PENDING",
    );
    const impostor = pull.comment("linter", "As shown");
    const thread = pull.thread("linter[bot]", "README.md", 1, "Too long");
    thread.add("tester", "Unsent", "PENDING");
    expect((await mend("touch a")).match(/LGTM|91%|Settled|Unsent|As shown|Too long/g)).toEqual(["Too long"]);
    await awaits("CI to begin");

    impostor.body = "Edited since";
    thread.add("tester", "Shorter still");
    expect((await mend("touch b")).match(/Too long|Shorter still|It says/g)).toEqual(["Shorter still"]);
    const { gates } = await rig.ok("gates");
    await rig.ok("approve", ...gates.map(({ id }) => id));
    expect((await mend("touch c")).match(/As shown|Edited since/g)).toEqual(["As shown"]);
    await awaits("CI to begin");
    github.ci(pull, "SUCCESS");
    pull.review("maintainer", "APPROVED");
    await awaits("a person's merge");
  });

  test("requests are polled together, a failing GitHub is waited out, and someone else's push is checked before a merge", async () => {
    const { rig, github, mol, awaits, mend } = await project();
    await finished(rig, "touch b");
    await finished(rig, "touch c");
    await rig.ok("land", "--all", "--pr");
    const landing = startLanding(rig, "--all", "--pr", "--merge");
    await expect
      .poll(async () => (await rig.ok("list")).convoys.filter(({ detail }) => detail.includes("CI to begin")))
      .toHaveLength(3);
    github.calls.length = 0;
    await expect.poll(() => github.calls.length).toBeGreaterThan(3);
    expect(new Set(github.calls).size).toBe(1);
    github.status = 502;
    await landing.prints(/Cannot ask GitHub/);
    github.status = 200;

    const pull = github.pulls.find(({ headRefName }) => headRefName.endsWith(mol));
    await rig.sh(
      `git clone -q -b convoy/${mol} ${github.bare} ../other; cd ../other; touch broken; git add .; git commit -qm theirs; git push -q`,
    );
    github.ci(pull, "SUCCESS");
    pull.review("maintainer", "APPROVED");
    expect(await mend("rm broken")).toContain('The check "test" exited');
    await awaits("CI to begin");
    github.mergeRefusal = "Changes must be made through the merge queue";
    github.ci(pull, "SUCCESS");
    pull.review("maintainer", "APPROVED");
    await expect.poll(async () => (await rig.ok("show", `${mol}.pr`)).step.reason).toMatch(/merge queue.*convoy land/);
    expect(pull.state).toBe("OPEN");
  });

  test("a missing or signed-out gh, an unpushed base and a rejected push each name the next command, and lose nothing", async () => {
    const { rig, git, github } = await project();
    await rig.sh("git commit -q --allow-empty -m private");
    const mol = await finished(rig, "touch b");
    const parked = async () => (await rig.run("land", mol, "--pr", "--json")).json.molecules[0];
    expect(await parked()).toMatchObject({ verdict: "parked", hint: `git push origin main, then: convoy run ${mol}` });
    expect(github.git("log", "--all", "--format=%s")).toBe("first");
    await git("push -q");
    const hook = rig.write(
      join("..", "acme/shop.git/hooks/pre-receive"),
      "#!/bin/sh\necho GH006: Protected branch update failed; exit 1",
      0o755,
    );
    expect(await parked()).toMatchObject({
      detail: expect.stringContaining("GH006"),
      hint: expect.stringContaining(`convoy land ${mol}`),
    });
    rmSync(hook);

    github.status = 401;
    expect(await rig.refused("land", mol, "--pr")).toMatchObject({ code: "github_failed", hint: "gh auth login" });
    const signedOut = await rig.sh(`unset GH_TOKEN; convoy land ${mol} --pr`);
    expect(signedOut.stderr).toContain("gh auth login");
    rmSync(join(rig.bin, "gh"));
    expect((await rig.refused("land", mol, "--pr")).message).toContain("gh is not on PATH");
    await rig.ok("land", mol);
    expect([rig.has("b"), github.pulls]).toEqual([true, []]);
  });
});
