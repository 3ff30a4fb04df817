import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { startChild } from "../test/support/child.ts";
import { startDolt } from "../test/support/dolt.ts";
import { BIN, makeHome } from "../test/support/places.ts";

const { CONVOY_TEST_BD = "", CONVOY_TEST_TOOLS, XDG_CACHE_HOME } = process.env;
const tools = join(CONVOY_TEST_TOOLS || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "convoy-test-tools"), "bin");

export const scratch = realpathSync(mkdtempSync(join(tmpdir(), "convoy-bench-")));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));
export const SYSTEM_PATH = "/usr/bin:/bin";

function toolsWith(bd: string | undefined, mode: string) {
  if (!bd || !existsSync(bd)) return undefined;
  const env = { HOME: scratch, BD_DISABLE_METRICS: "1" };
  const [version] = /\d+\.\d+\.\d+/.exec(execFileSync(bd, ["--version"], { env, encoding: "utf8" }));
  return { bd, dolt: join(tools, "dolt"), version, mode, name: `bd ${version}, ${mode}` };
}
/** Several can be named, apart by colons as in PATH. The last is measured on a server too. */
const atHand = CONVOY_TEST_BD.split(":");
export const everyEmbedded = atHand.flatMap((bd) => toolsWith(bd, "embedded") ?? []);
export const everyServer = [join(tools, "bd"), ...atHand.slice(-1)].flatMap((bd) => toolsWith(bd, "on a server") ?? []);
export const embedded = everyEmbedded.at(-1);
export const onServer = toolsWith(join(tools, "bd"), "on a server");

export const stepsOf = (length: number, more = (_index: number) => ({})) =>
  Array.from({ length }, (_, index) => ({
    id: `s${index}`,
    title: `Step ${index}`,
    description: `Do the work of step ${index}, and say where it is.`,
    ...more(index),
  }));
export const chainOf = (length: number) => stepsOf(length, (index) => ({ needs: index > 0 ? [`s${index - 1}`] : [] }));

/** With a new HOME and an empty environment, which leaves out NODE_EXTRA_CA_CERTS for both sides. */
export class Workspace {
  readonly top = mkdtempSync(join(scratch, "workspace-"));
  readonly dir = join(this.top, "project");
  readonly env = {
    HOME: makeHome(join(this.top, "home")),
    PATH: `${this.top}:${SYSTEM_PATH}`,
    BD_DISABLE_METRICS: "1",
    BD_EXPORT_AUTO: "false",
  };
  close = async () => {};

  constructor() {
    mkdirSync(this.dir);
    symlinkSync(process.execPath, join(this.top, "node"));
    this.run("git", "init", "--quiet");
  }

  /** `ownServer`: bd starts the server in `.beads`, where it has a fingerprint. */
  static async onBeads(beads, { ownServer = false } = {}) {
    const workspace = new Workspace();
    for (const name of ["bd", "dolt"]) symlinkSync(beads[name], join(workspace.top, name));
    const hasServer = beads.mode !== "embedded";
    const address = hasServer && !beads.version.startsWith("0.62") ? ["--server"] : [];
    if (hasServer && ownServer) workspace.close = async () => void workspace.run("bd", "dolt", "stop");
    else if (hasServer) {
      const { port, stop } = await startDolt(beads.dolt, join(workspace.top, "server"), workspace.env);
      address.push("--server-host", "127.0.0.1", "--server-port", String(port));
      workspace.close = stop;
    }
    workspace.run("bd", "init", "--stealth", "--quiet", "--prefix", "app", ...address);
    return workspace;
  }

  run(program: string, ...args: string[]) {
    const options = { cwd: this.dir, env: this.env, encoding: "utf8", maxBuffer: 2 ** 28 } as const;
    const { status, stdout, stderr } = spawnSync(program, args, options);
    if (status !== 0) throw new Error(`${program} ${args.join(" ")} exited with ${status}: ${stdout}${stderr}`);
    return stdout;
  }

  convoy = (...args: string[]) => this.run("node", BIN, ...args);
  start = (...args: string[]) => startChild("node", [BIN, ...args], { cwd: this.dir, env: this.env });

  /** The most memory that a command takes, in MB. */
  peakOf(...args: string[]) {
    const file = join(this.top, "peak.cjs");
    writeFileSync(file, 'process.on("exit", () => require("fs").writeSync(1, " " + process.resourceUsage().maxRSS));');
    return (
      (Number(
        this.run("node", "--require", file, BIN, ...args)
          .split(" ")
          .at(-1),
      ) *
        1024) /
      1e6
    );
  }

  pour(steps: object[]) {
    writeFileSync(join(this.top, "bench.json"), JSON.stringify({ formula: "bench", steps }));
    return this.convoy("pour", join(this.top, "bench.json")).trim();
  }
}
