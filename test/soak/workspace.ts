import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { startDolt } from "../support/dolt.ts";
import { repositoryRig } from "../support/repository.ts";
import { beads, Rig } from "../support/rig.ts";

/** A rig and its lock. On a Dolt server, that server is its own, so that a restart harms no other test. */
export async function workspaceOn(store: "local" | "beads") {
  if (store === "local") {
    const { rig } = await repositoryRig();
    return { rig, lockFolder: join(rig.dir, ".convoy/state/lock") };
  }
  const rig = new Rig();
  const lockFolder = join(rig.dir, ".beads/convoy/lock");
  // Not the rig's wrapper, whose log of calls would be the first to meet a limit on file size.
  symlinkSync(beads.bd, join(rig.bin, "bd"));
  if (existsSync(beads.dolt)) symlinkSync(beads.dolt, join(rig.bin, "dolt"));
  if (beads.mode !== "server") {
    await rig.initBeads();
    await rig.initGit();
    return { rig, lockFolder };
  }

  const start = (port?: number) => startDolt(beads.dolt, join(rig.top, "dolt"), rig.env, { port });
  let server = await start();
  onTestFinished(() => server.stop());
  await rig.initGit();
  const address = ["--server-host", "127.0.0.1", "--server-port", String(server.port)];
  const mode = beads.version.startsWith("0.62") ? [] : ["--server"];
  await rig.bd("init", "--stealth", "--quiet", "--prefix", "soak", ...mode, ...address);
  const restartServer = async () => {
    await server.stop();
    server = await start(server.port);
  };
  return { rig, lockFolder, restartServer };
}
