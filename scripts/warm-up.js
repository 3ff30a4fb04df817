// V8 keeps the bytecode only of what has run. So the build runs the loop once, in a scratch folder.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";

const STEPS = [
  { id: "a", title: "A" },
  { id: "b", title: "B", needs: ["a"] },
  { id: "c", title: "C", type: "human", needs: ["b"] },
];

export function warmUp() {
  const scratch = mkdtempSync(join(tmpdir(), "convoy-build-"));
  const write = (path, text) => {
    mkdirSync(dirname(join(scratch, path)), { recursive: true });
    writeFileSync(join(scratch, path), text, { mode: 0o755 });
  };
  const convoy = (line, { bundle = "convoy", isKept = true } = {}) => {
    const code = `const { convoy, saveBytecode } = require(${JSON.stringify(resolve("bin/load.js"))})("${bundle}");
      if (${isKept}) process.on("exit", saveBytecode);
      convoy.main(${JSON.stringify(line.split(" "))});`;
    const env = { HOME: scratch, PATH: `${scratch}:/usr/bin:/bin` };
    return execFileSync(process.execPath, ["-e", code], { cwd: scratch, env, stdio: "pipe", encoding: "utf8" });
  };

  write(".convoy/config.toml", 'jobs = 2\n[[checks]]\nname = "a"\nrun = "b"\n');
  write("warm.json", JSON.stringify({ formula: "warm", steps: STEPS }));
  const mol = convoy("pour warm.json", { isKept: false }).trim();
  const rows = readFileSync(join(scratch, `.convoy/state/open/${mol}.jsonl`), "utf8")
    .trim()
    .split("\n");
  for (const line of ["claim a", "done a --result a", "status"]) convoy(line);
  convoy("next", { bundle: "next" });
  for (const line of ["next --claim", "done b --result b --claim"]) convoy(line);

  // And a read of beads that its cache answers. A script that lists those rows fills the cache.
  rmSync(join(scratch, ".convoy/state"), { recursive: true });
  write("rows.json", `[${rows.join()}]`);
  write("bd", "#!/bin/sh\ncat rows.json");
  write(".beads/metadata.json", JSON.stringify({ dolt_mode: "embedded", dolt_database: "warm" }));
  write(".beads/embeddeddolt/warm/.dolt/noms/manifest", "5:format:lock:root:collection");
  write(`.beads/embeddeddolt/warm/.dolt/noms/${"v".repeat(32)}`, "");
  try {
    convoy("next", { isKept: false });
    convoy("next", { bundle: "next" });
  } catch {
    console.warn(`Nothing can be run from ${scratch}, so next will start a little more slowly on beads.`);
  }
  rmSync(scratch, { recursive: true });
}
