import { execFile, execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, realpathSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { leftOut } from "./bd-versions.ts";
import { chromiumPath } from "./browser.ts";
import { buildGuard } from "./guard.ts";
import { canMakeHosts } from "./network.ts";
import { makeHome, WILD } from "./places.ts";

const { CI, CONVOY_TEST_BD, CONVOY_TEST_BD_MODE, CONVOY_TEST_QUICK, CONVOY_TEST_TOOLS, XDG_CACHE_HOME } = process.env;
const cache = CONVOY_TEST_TOOLS || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "convoy-test-tools");
const tools = join(cache, "bin");

/** Finds the real tools, and says what is skipped for want of them. */
export default async function setup({ provide }) {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "convoy-test-")));
  const env = { HOME: makeHome(join(scratch, "home")), PATH: process.env.PATH, BD_DISABLE_METRICS: "1" };
  const skipped = existsSync(WILD) ? [] : [`The tests of other people's formulas, since there is no ${WILD}.`];
  let beads: object | undefined;
  let hasServer = false;

  const bd = CONVOY_TEST_BD || join(tools, "bd");
  const dolt = join(tools, "dolt");
  if (CONVOY_TEST_QUICK)
    skipped.push("Every test on beads or a real agent CLI, and most files, since this is the quick subset.");
  else if (!CONVOY_TEST_BD && !existsSync(bd)) {
    if (CI === "true") throw new Error("CI may not skip the beads tests. Run scripts/install-test-tools.sh.");
    skipped.push("EVERY TEST ON BEADS, since bd is not installed. Run scripts/install-test-tools.sh.");
  } else {
    const [version] = /\d+\.\d+\.\d+/.exec(execFileSync(bd, ["--version"], { env, encoding: "utf8" }));
    const mode = CONVOY_TEST_BD_MODE || (version.startsWith("0.62") ? "server" : "embedded");
    hasServer = mode === "server";
    if (!hasServer)
      skipped.push("The tests that need a Dolt server. CONVOY_TEST_BD_MODE=server runs them with this bd.");
    beads = { bd, dolt, version, mode };
    skipped.push(...leftOut(beads));
    console.log(`Testing with bd ${version}, ${mode}.`);
  }

  const hasAgents = existsSync(join(cache, "agents", "installed"));
  if (!hasAgents && !CONVOY_TEST_QUICK) {
    if (CI === "true") throw new Error("CI may not skip the tests of agent CLIs. Run scripts/install-test-tools.sh.");
    skipped.push("EVERY TEST OF A REAL AGENT CLI, since they are not installed. Run scripts/install-test-tools.sh.");
  }
  const agents = hasAgents && !CONVOY_TEST_QUICK ? join(cache, "agents", "node_modules", ".bin") : undefined;
  const hasHosts = hasServer && canMakeHosts();
  if (hasServer && !hasHosts) {
    if (CI === "true")
      throw new Error("CI may not skip the tests of several hosts. They need ip, and the right to unshare.");
    skipped.push("The tests of several hosts, which need Linux, ip, and the right to unshare.");
  }
  const missing = ["tmux", "zsh", "fish", "git-lfs", "git-crypt", "ssh-keygen", "python3"].filter(
    (name) => !["/usr/bin", "/bin"].some((bin) => existsSync(join(bin, name))),
  );
  const gh = join(tools, "gh");
  if (!existsSync(gh)) missing.push("gh");
  if (!chromiumPath) missing.push("chromium");
  if (missing.length > 0 && CI === "true")
    throw new Error(`CI may not skip the tests that need ${missing.join(", ")}.`);
  if (missing.length > 0) skipped.push(`The tests that need ${missing.join(", ")}.`);
  buildGuard(scratch);
  provide("setup", { scratch, beads, agents, gh, hasHosts, missing });

  return async () => {
    // Blocking for this long would make vitest think that its last worker hangs.
    await promisify(execFile)("sh", ["-c", 'chmod -R u+w "$0"; rm -rf "$0"', scratch]);
    const rule = "!".repeat(100);
    if (skipped.length > 0) console.warn([rule, ...skipped.map((what) => `SKIPPED: ${what}`), rule].join("\n"));
  };
}
