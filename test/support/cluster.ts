import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { HUB_ADDRESS, startNetwork } from "./network.ts";
import { BIN, makeHome } from "./places.ts";

const PORT = "3306";

/** Hosts that share a real Dolt server and a git remote, and no file. `path` has the system's programs. */
export async function startCluster(top: string, names: string[], { bd, dolt, version }, path: string, tuning = {}) {
  const network = await startNetwork();
  const bin = join(top, "cluster-bin");
  mkdirSync(bin);
  for (const [name, target] of Object.entries({ bd, node: process.execPath, convoy: BIN }))
    symlinkSync(target, join(bin, name));

  const placeOn = (machine, name: string) => {
    const dir = join(top, name, "project");
    mkdirSync(dir, { recursive: true });
    const home = makeHome(join(top, name, "home"));
    const env = {
      ...tuning,
      HOME: home,
      PATH: `${bin}:${path}:/usr/sbin`,
      TMPDIR: join(top, name),
      BD_DISABLE_METRICS: "1",
    };
    const start = (command: string[], more = {}) => machine.start(command, { cwd: dir, env: { ...env, ...more } });
    const sh = async (script: string) => {
      const result = await start(["sh", "-ec", script]).ended;
      if (result.code !== 0) throw new Error(`${name}: ${script}\nExit ${result.code}: ${result.text}`);
      return result;
    };
    const json = async (line: string) => (await sh(`convoy ${line} --json`)).json;
    return { ...machine, name, dir, home, start, sh, json, ledger: () => ledgerIn(dir) };
  };

  const hub = placeOn(network.hub, "hub");
  let server: ReturnType<typeof hub.start>;
  const startServer = async () => {
    const command = `echo $$ > ../server.pid; exec ${JSON.stringify(dolt)} sql-server -H ${HUB_ADDRESS} -P ${PORT}`;
    server = hub.start(["sh", "-c", command], { DOLT_ROOT_HOST: "%" });
    await server.prints(/Server ready/);
  };
  const killServer = async () => {
    await hub.sh('kill -9 "$(cat ../server.pid)"');
    await server.ended;
  };
  await startServer();
  await hub.sh("git init --quiet --bare ../origin.git");
  const daemon = [
    "git",
    "daemon",
    "--verbose",
    "--export-all",
    "--enable=receive-pack",
    `--listen=${HUB_ADDRESS}`,
    `--base-path=${top}/hub`,
  ];
  await hub.start(daemon).prints(/Ready to rumble/);

  const hosts = [];
  for (const name of names) {
    const host = placeOn(await network.addHost(name), name);
    await host.sh(`git clone --quiet git://${HUB_ADDRESS}/origin.git .`);
    if (hosts.length === 0) {
      await host.sh("git commit --quiet --allow-empty -m first && git push --quiet origin main");
      const mode = version.startsWith("0.62") ? "" : "--server";
      await host.sh(
        `bd init --stealth --quiet --prefix app ${mode} --server-host ${HUB_ADDRESS} --server-port ${PORT}`,
      );
    } else {
      // A second bd init would give the database a new identity, and lock the first host out.
      for (const file of ["metadata.json", "config.yaml"])
        cpSync(join(hosts[0].dir, ".beads", file), join(host.dir, ".beads", file));
    }
    hosts.push(host);
  }

  /** On the first host, and trusted on the others. */
  const pour = async (formula: object, times = 1, trustedOn = hosts.slice(1)) => {
    writeFileSync(join(top, "formula.json"), JSON.stringify(formula));
    const mols = [];
    while (mols.length < times)
      mols.push((await hosts[0].json(`pour ${JSON.stringify(join(top, "formula.json"))}`)).mol);
    await Promise.all(trustedOn.map((host) => host.json("trust --open --yes")));
    return mols;
  };
  return { hub, hosts, pour, startServer, killServer, close: network.close };
}

/** Every whole line of every run's ledger. */
function ledgerIn(dir: string) {
  const runs = join(dir, ".convoy", "state", "runs");
  return (existsSync(runs) ? readdirSync(runs) : [])
    .map((run) => join(runs, run, "ledger.jsonl"))
    .filter(existsSync)
    .flatMap((file) => readFileSync(file, "utf8").split("\n").slice(0, -1))
    .map((line) => JSON.parse(line));
}
