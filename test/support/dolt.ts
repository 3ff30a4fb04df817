import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { connect, createServer } from "node:net";
import { setTimeout } from "node:timers/promises";

/** Dolt spends much of its time collecting garbage. The tests can spare the memory, and the benchmarks leave it as it is. */
export const LAZY_GO = { GOGC: "600" };

/** A Dolt server on loopback. Given the folder and `port` of one that was stopped, it takes that one's place. */
export async function startDolt(dolt: string, folder: string, env, { port = 0 } = {}) {
  port ||= await freePort();
  mkdirSync(folder, { recursive: true });
  const child = spawn(dolt, ["sql-server", "-H", "127.0.0.1", "-P", String(port)], {
    cwd: folder,
    env,
    stdio: "ignore",
  });
  await once(child, "spawn");
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  child.on("exit", () => process.off("exit", kill));
  for (;;) {
    if (child.exitCode !== null) throw new Error(`dolt sql-server exited with ${child.exitCode}`);
    const socket = connect(port, "127.0.0.1");
    const greeted = await once(socket, "data").then(Boolean, () => false);
    socket.destroy();
    if (greeted) break;
    await setTimeout(50);
  }
  const stop = async () => {
    kill();
    await exited;
  };
  return { port, stop };
}

/** Below the ports that the system hands out, one of which a connection could take before Dolt listens on it. */
async function freePort() {
  for (;;) {
    const port = randomInt(10_000, 32_000);
    const probe = createServer().listen(port, "127.0.0.1");
    if (!(await once(probe, "listening").then(Boolean, () => false))) continue;
    await once(probe.close(), "close");
    return port;
  }
}
