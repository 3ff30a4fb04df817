import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { startChild } from "./child.ts";

// Hosts on one machine, each with a network, a name and processes of its own. They meet at a bridge in a hub that has
// no way out. No namespace has a name, so nothing is left once the processes end.

export const HUB_ADDRESS = "10.77.0.1";
const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
const isRoot = process.getuid() === 0;
const NEW_USER = isRoot ? [] : ["--user", "--map-root-user"];
const SAME_USER = isRoot ? [] : ["--user", "--preserve-credentials"];
const NEW_HOST = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"];

export const canMakeHosts = () =>
  spawnSync("unshare", [...NEW_USER, ...NEW_HOST, "ip", "link", "add", "lan", "type", "bridge"], { env: { PATH } })
    .status === 0;

async function startMachine(launcher: string[], name: string) {
  // Its first process collects orphans, and ends with its input, so that it cannot outlive whoever made it.
  const script = `hostname ${name} && ip link set lo up && echo up && cat`;
  const [program, ...args] = [...launcher, ...NEW_HOST, "sh", "-c", script];
  const holder = startChild(program, args, { env: { PATH }, keepStdin: true });
  await holder.prints(/^up$/m);
  const pid = readFileSync(`/proc/${holder.pid}/task/${holder.pid}/children`, "utf8").trim();
  const enter = ["nsenter", "--target", pid, ...SAME_USER, "--net", "--uts", "--pid", "--mount"];
  const start = (command: string[], { cwd = "/", env = {}, ...options } = {}) =>
    startChild(enter[0], [...enter.slice(1), `--wd=${cwd}`, ...command], { ...options, env: { PATH, ...env } });
  /** As a power cut would: every process at once. */
  const kill = async () => {
    holder.kill();
    await holder.ended;
  };
  return { pid, start, kill };
}

async function must(child) {
  const { code, text } = await child.ended;
  if (code !== 0) throw new Error(`Exit ${code}: ${text}`);
}

export async function startNetwork() {
  const hub = await startMachine(["unshare", ...NEW_USER], "hub");
  const machines = [hub];
  // Outside the hub's own pids, since a link is moved by naming a process.
  const atHub = ["nsenter", "--target", hub.pid, ...SAME_USER, "--net"];
  const configure = (script: string) =>
    must(startChild(atHub[0], [...atHub.slice(1), "sh", "-ec", script], { env: { PATH } }));
  await configure(
    `ip link add lan type bridge; ip addr add ${HUB_ADDRESS}/24 dev lan; ip link set lan address 02:00:00:00:00:01 up`,
  );

  const addHost = async (name: string) => {
    const host = await startMachine([...atHub, "unshare"], name);
    const number = machines.push(host);
    const port = `port${number}`;
    await configure(`ip link add ${port} master lan up type veth peer name eth0 netns ${host.pid}`);
    await must(host.start(["sh", "-ec", `ip addr add 10.77.0.${number}/24 dev eth0; ip link set eth0 up`]));
    // A connection that is begun while it is cut off then fails in seconds, and not in minutes.
    await must(host.start(["sh", "-ec", "echo 1 > /proc/sys/net/ipv4/tcp_syn_retries"]));
    return {
      ...host,
      /** Its packets vanish, and nothing tells it so. */
      cutOff: () => configure(`ip link set ${port} nomaster`),
      letIn: () => configure(`ip link set ${port} master lan`),
    };
  };
  return { hub, addHost, close: () => Promise.all(machines.map(({ kill }) => kill())) };
}
