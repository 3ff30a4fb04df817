import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const PROJECT = fileURLToPath(new URL("../..", import.meta.url));
export const BIN = join(PROJECT, "bin", "convoy.js");
/** Public formulas by other people. They are not part of this repository. */
export const WILD = process.env.CONVOY_TEST_FORMULAS || join(PROJECT, "..", "shared", "wild-formulas");

/** A home with one git user, and a Dolt that reports to nobody. */
export function makeHome(home: string) {
  const user = { "user.name": "tester", "user.email": "tester@example.com" };
  mkdirSync(join(home, ".dolt"), { recursive: true });
  writeFileSync(
    join(home, ".gitconfig"),
    "[user]\nname = tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n",
  );
  const dolt = { ...user, "metrics.disabled": "true", "versioncheck.disabled": "true" };
  writeFileSync(join(home, ".dolt", "config_global.json"), JSON.stringify(dolt));
  return home;
}
