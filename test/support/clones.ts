import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { Rig } from "./rig.ts";

/** Another workspace on the same Dolt server, with a HOME, a lock and pins of its own. */
export function cloneOf(rig: Rig) {
  const clone = new Rig();
  clone.installBd();
  const own = [join(rig.dir, ".beads", "convoy"), join(rig.dir, ".convoy", "state")];
  cpSync(rig.dir, clone.dir, { recursive: true, filter: (path) => !own.includes(path) });
  return clone;
}

/** Starts a command, and holds it between its decision and its first write. Calling what is returned lets it go on. */
export async function decidedBy(rig: Rig, ...args: string[]) {
  rig.injectFault(
    `[ -n "$WRITES" ] && rm "$RIG/bd-fault" && touch "$RIG/deciding" && until rm "$RIG/go" 2>/dev/null; do sleep 0.02; done`,
  );
  const command = rig.start([...args, "--json"]);
  await expect.poll(() => rig.has("../deciding")).toBe(true);
  await rig.sh("rm ../deciding");
  return () => {
    rig.write("../go", "");
    return command.ended;
  };
}
