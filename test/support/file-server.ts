import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { LAZY_GO, startDolt } from "./dolt.ts";
import { makeHome } from "./places.ts";

// Each test file has a Dolt server of its own, since every database on a server slows every call of bd.

let started: ReturnType<typeof startDolt> | undefined;

export async function fileServerPort(dolt: string, scratch: string) {
  if (!started) {
    const top = mkdtempSync(join(scratch, "dolt-"));
    started = startDolt(dolt, join(top, "data"), { HOME: makeHome(join(top, "home")), ...LAZY_GO });
  }
  return String((await started).port);
}

export const stopFileServer = async () => (await started)?.stop();
