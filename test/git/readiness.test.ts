import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { checking, claimed, isolated, repositoryRig } from "../support/repository.ts";
import { chain, missing, succeeded } from "../support/rig.ts";
import { runToEnd } from "../support/steering.ts";

// A fresh worktree is ready for work, and starts from what the user meant.

test("it gets the files that are both ignored and listed, and they never land", async () => {
  const files = {
    ".gitignore": ".env\nnode_modules\ncerts/\nother\n",
    ".worktreeinclude": "\ufeff# Local\r\n.env \r\ncerts/\r\nloose\r\n",
  };
  const prepare =
    "mkdir -p certs app node_modules/x; touch certs/a other loose node_modules/x/.env; echo A=1 > ../env; ln -s ../env .env; echo B=1 > app/.env";
  const { rig, a, landed } = await claimed({ ...checking("grep -qx A=1 .env"), files, prepare });
  expect(await a.sh("git ls-files --others")).toBe(".env\napp/.env\ncerts/a\n");
  await a.sh("echo A=2 > .env; git add -f .env certs; touch a");
  expect(await a.done()).toMatchObject({ state: "complete" });
  expect([await landed(), rig.read(".env")]).toEqual(["a", "A=1\n"]);
});

test("submodules are filled from the user's own, with no change of config, and follow a step that moves one", async () => {
  const prepare = `for r in inner lib; do git init -q ../$r; touch ../$r/$r; git -C ../$r add .; git -C ../$r commit -qm $r; done
    allow="-c protocol.file.allow=always"; git -C ../lib $allow submodule -q add ../inner; git -C ../lib commit -qm inner
    git $allow submodule -q add ../lib; git $allow submodule -q update --init --recursive; git commit -qm lib; cp .git/config ../config
    git -C ../lib commit -q --allow-empty -m newer; git -C lib fetch -q`;
  const { rig, a, enter, git, mol } = await claimed({
    steps: [{ id: "a" }, { id: "b" }],
    prepare,
    settings: { setup: "touch lib/inner/built" },
  });
  const b = await enter("b");
  await b.sh("test -f lib/inner/inner; touch b");
  await a.sh("git -C lib checkout -q origin/main");
  await a.done();
  expect(await b.done()).toMatchObject({ state: "complete" });
  expect(await git(`rev-parse convoy/${mol}:lib`)).toBe(await git("-C ../lib rev-parse HEAD"));
  expect(rig.read(".git/config")).toBe(rig.read("../config"));
});

test.skipIf(missing.includes("git-crypt"))(
  "an encrypted file is plain in the worktree, and lands encrypted, also if it is a .env",
  async () => {
    const prepare =
      "git-crypt init; echo '*.env filter=git-crypt' > .gitattributes; echo one > a.env; git add .; git commit -qm crypt";
    const { a, git, mol } = await claimed({ prepare });
    expect(await a.sh("cp a.env b.env; cat b.env")).toBe("one\n");
    expect(await a.done()).toMatchObject({ state: "complete" });
    expect(await git(`cat-file blob convoy/${mol}:b.env`)).toContain("GITCRYPT");
  },
);

test.skipIf(missing.includes("git-lfs"))(
  "LFS files are whole in the worktree, may be large, and reach the remote",
  async () => {
    const prepare = `git lfs install; git lfs track '*.bin'; echo old > old.bin; git add .; git commit -qm lfs
    git init -q --bare ../remote; git remote add origin "file://$(cd ../remote; pwd)"; git push -q origin main`;
    const { rig, a, mol, landed } = await claimed({ prepare, settings: { remote: "origin" } });
    expect(await a.sh("cat old.bin; truncate -s 51M new.bin")).toBe("old\n");
    await a.done();
    expect(await landed()).toBe("new.bin");
    expect(
      (await rig.sh(`git clone -qb convoy/${mol} "$(git remote get-url origin)" ../clone; wc -c < ../clone/new.bin`))
        .stdout,
    ).toContain(`${51 * 2 ** 20}`);
  },
);

test("each has ten ports of its own, from setup to teardown, and a teardown that fails keeps it for clean", async () => {
  const { settings } = checking("echo check $CONVOY_PORT >> ~/log");
  const scripts = {
    setup: "echo setup $CONVOY_PORT >> ~/log",
    teardown: "test -f ~/up; test -f a; echo teardown $CONVOY_PORT >> ~/log",
  };
  const { rig, a, enter } = await claimed({
    steps: [{ id: "a", convoy: { checks: ["*"] } }, { id: "b" }],
    settings: { ...settings, ...scripts },
  });
  const b = await enter("b");
  expect(Math.abs(a.port - b.port)).toBeGreaterThanOrEqual(10);
  await a.sh("touch a");
  expect((await a.done()).warnings).toEqual([expect.stringContaining("teardown exited with 1")]);
  rig.write("../home/up", "");
  await rig.ok("clean");
  expect(rig.read("../home/log")).toBe(`setup ${a.port}\nsetup ${b.port}\ncheck ${a.port}\nteardown ${a.port}\n`);
  expect(existsSync(a.worktree)).toBe(false);
});

describe("what the caller inherited", () => {
  test("leads into the worktree, and not the user's checkout", async () => {
    const { rig } = await repositoryRig({ "bin/keep": "" });
    const run =
      'test "$TOOLS" = "$PWD/bin:/usr"; grep -F $PWD/bin <<< $PATH; test "$(git rev-parse --show-toplevel)" = "$PWD"';
    await rig.pour([{ id: "a", convoy: { run } }], isolated());
    const { dir } = rig;
    Object.assign(rig.env, {
      TOOLS: `${dir}/bin:/usr`,
      PATH: `${dir}/bin:${rig.env.PATH}`,
      GIT_DIR: `${dir}/.git`,
      GIT_WORK_TREE: dir,
    });
    expect((await runToEnd(rig)).verdict).toBe("complete");
  });

  test.skipIf(missing.includes("python3")).each([
    [
      "a virtualenv outside it",
      "python3 -m venv --without-pip ../venv; . ../venv/bin/activate",
      "site.getsitepackages()[0]",
    ],
    ["the user's own packages", "true", "site.getusersitepackages()"],
  ])("has no editable install of the checkout in %s", async (_name, activate, site) => {
    const { rig } = await repositoryRig({
      "pyproject.toml": "",
      "src/shop.py": "total = 3",
      ".gitignore": "__pycache__",
    });
    const { settings } = checking("python3 -c 'import shop; assert shop.total == 3'");
    await rig.pour([{ id: "a", convoy: { run: "echo total = 99 > src/shop.py", checks: ["*"] } }], isolated(settings));
    const install = `${activate}; site=$(python3 -c 'import site; print(${site})'); mkdir -p $site; echo $PWD/src > $site/shop.pth`;
    const { json } = await rig.sh(`${install}; convoy check >&2; convoy exec a --json`);
    expect(json.error.code).toBe("check_failed");
  });
});

describe("the base", () => {
  test.each([
    ["branch", "true", "git commit -q --allow-empty -m later; git switch -qc other", "later"],
    ["commit, if it was detached", "git switch -q --detach", "git switch -qc other", "first"],
    ["commit, if that branch is gone", "git switch -qc short", "git switch -q main; git branch -D short", "first"],
  ])("is the pour's %s", async (_name, before, after, subject) => {
    const { rig, git } = await repositoryRig();
    await rig.sh(before);
    const mol = await rig.pour([{ id: "a", convoy: { run: "touch a" } }], isolated());
    succeeded(await rig.sh(`${after}; git commit -q --allow-empty -m private`));
    await rig.ok("exec", "a");
    expect(await git(`log -1 --format=%s convoy/${mol}^`)).toBe(subject);
  });

  test("is said to be behind its upstream", async () => {
    const { rig } = await repositoryRig();
    await rig.sh(
      "git clone -q . ../up; git -C ../up commit -q --allow-empty -m new; git remote add origin ../up; git fetch -q; git branch -u origin/main",
    );
    expect((await rig.ok("pour", "tour", "--isolation", "worktree")).warnings).toEqual([
      expect.stringContaining("main, is 1 commit behind origin/main"),
    ]);
  });
});

test("a branch that git would refuse or misread is refused at the pour", async () => {
  const { rig } = await repositoryRig();
  await rig.sh("git branch convoy; git branch team/x; git tag v1; git update-ref refs/remotes/origin/main HEAD");
  const pour = (name: string) => rig.pour(chain("a"), { vars: { name }, ...isolated({ branch: "{{name}}" }) });
  for (const name of [
    "-f",
    "HEAD",
    "@",
    "a..b",
    "a b",
    "x.lock",
    "main/x/y",
    "team",
    "v1",
    "origin/main",
    "refs/heads/x",
    "convoy-work/x",
    "x".repeat(300),
  ])
    await expect(pour(name), name).rejects.toThrow("git_failed");
  await expect(rig.pour(chain("a"), isolated())).rejects.toThrow("beside your branch convoy");
  await pour("team/ü");
});

test("check --init lists the .env files that a worker may have", async () => {
  const { rig } = await repositoryRig({ ".gitignore": ".env*", "go.mod": "", "app/main.go": "" });
  for (const path of [".env", "app/.env.local", ".env.production"]) rig.write(path, "");
  await rig.ok("check", "--init");
  expect(rig.read(".worktreeinclude")).toBe("/.env\n/app/.env.local\n");
});
