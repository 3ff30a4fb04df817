import { EventEmitter, once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { AGENT_SETUPS } from "./agent-setups.ts";
import { NO_WAY_OUT, wrapperFor } from "./guard.ts";
import { startModel } from "./model-server.ts";
import { PROJECT } from "./places.ts";
import { agents, type Rig, rigOn, scratch } from "./rig.ts";

/** One start of the steered agent. */
async function invocationOn(socket) {
  const lines = createInterface({ input: socket.on("error", () => {}) })
    .on("error", () => {})
    [Symbol.asyncIterator]();
  const gone = new Promise((resolve) => socket.once("close", resolve));
  // An agent that is killed may reset the connection.
  const hear = async () => JSON.parse((await lines.next().catch(() => undefined))?.value ?? "{}");
  const hello = await hear();
  const tell = (order) => {
    socket.write(`${JSON.stringify(order)}\n`);
    return hear();
  };
  const exit = async (code = 0, output = {}) => {
    await tell({ exit: code, ...output });
    await gone;
  };
  const sh = (script: string, input?: string) => tell({ sh: script, input });
  const done = async (result = `${hello.env.CONVOY_STEP_KEY} result`) => {
    const { code, stdout } = await sh('convoy done "$CONVOY_STEP" --result-file -', result);
    if (code !== 0) throw new Error(`The report was refused: ${stdout}`);
    await exit();
  };
  const print = (...events) => tell({ stdout: events.map((event) => `${JSON.stringify(event)}\n`).join("") });
  return { ...hello, key: hello.env?.CONVOY_STEP_KEY, at: Date.now(), tell, hear, sh, print, exit, done, gone };
}

/** Configures an agent whose every start the test awaits and steers. `more` is TOML for its entry. */
export async function steered(rig: Rig, name = "fake", more = 'enforces = ["readonly", "deny"]') {
  const path = join(rig.top, `${name}.sock`);
  const starts = [];
  const arrivals = new EventEmitter();
  const sockets = [];
  const server = createServer(async (socket) => {
    sockets.push(socket);
    starts.push(await invocationOn(socket));
    arrivals.emit("start");
  });
  await once(server.listen(path), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  const command = [process.execPath, join(PROJECT, "test/support/steered-agent.js"), path];
  rig.configure(`agents.${name} = { command = ${JSON.stringify(command)}${more && `, ${more}`} }`);

  const taken = new Set();
  /** The next start that has not been asked for, of that step if one is named. */
  const next = async (key?: string) => {
    for (;;) {
      const start = starts.find((each) => !taken.has(each) && (key === undefined || each.key === key));
      if (start) return taken.add(start) && start;
      await once(arrivals, "start");
    }
  };
  return { starts, next };
}

/** A rig with the steered agent as its only one. */
export async function steeredRig(store: "local" | "beads" = "local") {
  const rig = await rigOn(store);
  return { rig, fake: await steered(rig) };
}

export function startRun(rig: Rig, ...args: string[]) {
  const run = rig.start(["run", "--json", ...(args.includes("--retry-delay") ? [] : ["--retry-delay", "0"]), ...args]);
  const result = async () => {
    const { code, json, stderr } = await run.ended;
    return { code, stderr, ...json, ...json.molecules?.[0], verdicts: json.molecules?.map(({ verdict }) => verdict) };
  };
  return { ...run, result };
}

export const startLanding = (rig: Rig, ...args: string[]) => rig.start(["land", "--json", "--every", "0.2", ...args]);

export const runToEnd = (rig: Rig, ...args: string[]) => startRun(rig, ...args).result();

/** Puts pinned, real CLIs on the rig's PATH, aimed at a scripted model on loopback. */
export async function realAgents(rig: Rig, names: string[], script) {
  const model = await startModel(script);
  onTestFinished(model.close);
  for (const name of names) {
    // opencode 2 is installed under the name of opencode 1.
    const program = name.replace(/2$/, "");
    const { env, files } = AGENT_SETUPS[program](model.url);
    Object.assign(rig.env, NO_WAY_OUT, env);
    for (const [file, content] of Object.entries<string>(files)) {
      mkdirSync(dirname(join(rig.env.HOME, file)), { recursive: true });
      writeFileSync(join(rig.env.HOME, file), content);
    }
    writeFileSync(join(rig.bin, program), wrapperFor(join(agents, name), scratch), { mode: 0o755 });
  }
  return model;
}

/** The key of the step that a prompt is for. */
export const keyIn = (prompt: string) => /^# Your step, (.+?): /m.exec(prompt)?.[1];

/** A model that runs a step's commands one to a turn, and then says that it has finished. A resumed session starts over. */
export function playing(plays) {
  const resumedAt = new Map();
  return (turn) => {
    const prompts = turn.prompt.split(/^(?=You are doing one step)/m).filter(keyIn);
    const latest = prompts.length > 1 ? prompts.at(-1) : turn.prompt;
    const session = `${keyIn(latest)} ${prompts.length}`;
    if (prompts.length > 1 && !resumedAt.has(session)) resumedAt.set(session, turn.turn);
    const moves = typeof plays === "function" ? plays({ ...turn, prompt: latest }) : plays[keyIn(latest)];
    const move = moves[turn.turn - (resumedAt.get(session) ?? 0)] ?? { text: "Finished." };
    return typeof move === "string" ? { shell: move } : move;
  };
}
