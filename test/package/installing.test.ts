import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { connect } from "../support/mcp.ts";
import { PROJECT } from "../support/places.ts";
import { rigOn, SLOW, scratch, succeeded } from "../support/rig.ts";

describe("from a fresh clone", SLOW, () => {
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
  ])("installed from %s, the tour, init, the page, MCP, hooks, completion and watch work", async (_name, source) => {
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
    expect((await rig.sh(`'${prefix}/bin/cvy' config set jobs 2 && convoy config get jobs`)).stdout).toMatch(/^2$/m);
    expect(rig.has(".claude/skills/convoy/SKILL.md")).toBe(true);
    expect(existsSync(join(prefix, "lib/node_modules/convoy/.claude-plugin/plugin.json"))).toBe(true);

    const { call } = await connect(rig);
    await call("pour", { formula: "tour" });
    expect((await call("exec", { step: "count", claim: true })).step.key).toBe("date");
    const { token } = await call("show", { step: "date" });
    const event = { hook_event_name: "Stop", transcript_path: rig.write("../transcript", { token }) };
    expect((await rig.sh("convoy hook", { input: JSON.stringify(event) })).json.decision).toBe("block");
    expect((await rig.sh("convoy completion fish")).stdout).toContain("complete -c convoy");
    await rig.onTerminal("watch").answer(/Look up the date/, "q");
    const ui = rig.spawn("convoy", ["ui"]);
    await ui.prints(/^http.*\n/);
    for (const file of ["", "app.js", "layout.js", "app.css", "icon.svg", "api/board"])
      expect((await fetch(ui.output.stdout.trim() + file)).status, file).toBe(200);
  });
});
