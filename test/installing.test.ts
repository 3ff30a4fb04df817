import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { PROJECT } from "./support/places.ts";
import { rigOn, scratch, succeeded } from "./support/rig.ts";

describe("from a fresh clone", () => {
  const top = mkdtempSync(join(scratch, "install-"));
  const [origin, clone] = [join(top, "origin"), join(top, "clone")];
  // npm needs the user's registry settings, but not those that `npm test` passes down.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^npm_(?:lifecycle|package|config_(?:local_prefix|prefix))|^NODE_ENV$/.test(name),
    ),
  );
  const sh = (script: string, cwd: string) =>
    execFileSync("sh", ["-ec", script], { cwd, env, encoding: "utf8", stdio: "pipe" });
  let tour: string;

  beforeAll(() => {
    const files = sh("git ls-files -z --cached --others --exclude-standard", PROJECT).split("\0").filter(Boolean);
    for (const file of files) cpSync(join(PROJECT, file), join(origin, file));
    sh(
      "git init -q; git add -A; git -c user.name=t -c user.email=t@example.com -c commit.gpgsign=false commit -qm x; git clone -q . ../clone",
      origin,
    );
    tour = sh("npm ci && npm run tour 2>&1", clone);
  });

  test("the README's command installs, builds and takes the tour, and leaves the clone clean", () => {
    expect(tour).toMatch(
      /\$ convoy run tour.*\(exit 3\).*\$ convoy next --claim.*To Ada: Hello, Ada!.*complete: 5 steps done/s,
    );
    expect(sh("git status --porcelain", clone)).toBe("");
  });

  test.each([
    ["npm pack", () => `${join(top, sh(`npm pack --silent --pack-destination ${top}`, clone).trim())}`],
    ["a git URL", () => `git+file://${origin}`],
  ])("installed from %s, the tour and init work", async (_name, source) => {
    const rig = await rigOn();
    const prefix = join(rig.top, "installed here");
    sh(`npm install --global --prefix '${prefix}' '${source()}'`, rig.top);
    rmSync(join(rig.bin, "convoy"));
    symlinkSync(join(prefix, "bin", "convoy"), join(rig.bin, "convoy"));
    const loop =
      "convoy pour tour; convoy exec count; convoy exec date --claim; convoy exec greet; convoy approve review; convoy run --detach";
    expect(succeeded(await rig.sh(`${loop}; convoy init --agent claude; convoy wait`)).stdout).toContain(
      "complete: 5 steps done",
    );
    expect((await rig.sh("readlink -f ../bin/convoy")).stdout).toContain(prefix);
    expect(rig.has(".claude/skills/convoy/SKILL.md")).toBe(true);
  });
});
