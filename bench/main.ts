// Prints the table of docs/performance.md. Arguments pick some of its parts.

import { availableParallelism, cpus } from "node:os";
import { draining, following, picking } from "./backlog.ts";
import { calls, sizes } from "./calls.ts";
import { convoys, history, joining, memory, refusing } from "./growth.ts";
import { hosts } from "./hosts.ts";
import { agents, loop, step } from "./loop.ts";
import { page } from "./page.ts";
import { make, run } from "./run.ts";
import { wait } from "./wait.ts";
import { worktrees } from "./worktrees.ts";

const PARTS = {
  calls,
  step,
  loop,
  agents,
  wait,
  make,
  sizes,
  run,
  worktrees,
  picking,
  draining,
  following,
  joining,
  history,
  convoys,
  memory,
  refusing,
  hosts,
  page,
};
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = names.find((name) => !Object.hasOwn(PARTS, name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". They are ${Object.keys(PARTS).join(", ")}.`);
  process.exit(1);
}
process.on("SIGINT", () => process.exit(130));

console.log(`Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0]?.model}\n`);
console.log("| work | convoy | compared with | ratio | goal |\n|---|---|---|---|---|");
for (const name of names) await PARTS[name]();
