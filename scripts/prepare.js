// Builds after `npm ci`, before `npm pack`, and when convoy is installed from a git URL.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

// In a global install from git, npm passes --global on to the install of the build tools, which then never arrive.
if (!existsSync(new URL("../node_modules/esbuild", import.meta.url))) {
  const local = ["--global=false", "--location=project", "--prefix", process.cwd()];
  execFileSync("npm", ["ci", ...local, "--include=dev", "--ignore-scripts"], { stdio: "inherit" });
}
await import("./build.js");
