import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { PROJECT } from "../support/places.ts";
import { Rig, succeeded } from "../support/rig.ts";

const COPIED = ["bin", "src", "scripts", "formulas", "skills", "package.json", "tsconfig.json"];
const PATCHES = [
  [/await lock\.#waitForTurn\(.*\);/, ""],
  [/assertHeld\(\): void \{/, "$& return;"],
] as const;

/** Builds a copy of convoy whose lock admits everyone. Returns a function that puts it on a rig's PATH. */
export async function buildWithoutLock() {
  const builder = new Rig();
  for (const name of COPIED) cpSync(join(PROJECT, name), join(builder.dir, name), { recursive: true });
  symlinkSync(join(PROJECT, "node_modules"), join(builder.dir, "node_modules"));
  const lock = join(builder.dir, "src/system/lock/lock.ts");
  for (const [pattern, replacement] of PATCHES) {
    const source = readFileSync(lock, "utf8");
    expect(source).toMatch(pattern);
    writeFileSync(lock, source.replace(pattern, replacement));
  }
  succeeded(await builder.sh("node scripts/build.js"));

  return (rig: Rig) => {
    rmSync(join(rig.bin, "convoy"));
    symlinkSync(join(builder.dir, "bin/convoy.js"), join(rig.bin, "convoy"));
  };
}
