// Builds after `npm ci`, before `npm pack`, and when convoy is installed from a git URL.
import { execFileSync } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

// In a global install from git, npm passes --global on to the install that should bring the build tools.
// They never arrive, and its temporary clone is linked where the package belongs. Both are put right here.
const clone = realpathSync(".");
if (!existsSync("node_modules/esbuild")) {
  const local = ["--global=false", "--location=project", "--prefix", clone];
  execFileSync("npm", ["ci", ...local, "--include=dev", "--ignore-scripts"], { stdio: "inherit" });
}

const installed = join(process.env.npm_config_global_prefix ?? "", "lib", "node_modules", "convoy");
const isBeingPacked = /[/\\]git-clone[^/\\]*$/.test(clone) && !process.env._PACOTE_NO_PREPARE_;
if (
  isBeingPacked &&
  existsSync(installed) &&
  lstatSync(installed).isSymbolicLink() &&
  realpathSync(installed) === clone
) {
  unlinkSync(installed);
  mkdirSync(installed);
}

await import("./build.js");
