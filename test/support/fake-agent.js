// Stands in for an agent CLI under that CLI's name. It runs each command that it reads, and has no model.
import { spawnSync } from "node:child_process";
import { createInterface } from "node:readline";

for await (const line of createInterface({ input: process.stdin })) {
  const { number, argv } = JSON.parse(line);
  // Through a shell, as agents run their tools.
  const { status, stdout } = spawnSync("/bin/sh", ["-c", '"$@"; exit', "sh", ...argv], { encoding: "utf8" });
  console.log(JSON.stringify({ number, code: status, stdout }));
}
