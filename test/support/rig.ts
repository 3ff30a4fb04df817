import { randomBytes } from "node:crypto";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { describe, inject, onTestFinished, test } from "vitest";
import { canRun, type NeedsNewerBd } from "./bd-versions.ts";
import { startChild } from "./child.ts";
import { fileServerPort } from "./file-server.ts";
import { systemBin } from "./guard.ts";
import { AROUND_A_TEST, NEED_A_PROCESS, runInProcess } from "./in-process.ts";
import { BIN, makeHome, PROJECT } from "./places.ts";

export const { scratch, beads, agents, gh, hasHosts, missing } = inject("setup" as never) as {
  scratch: string;
  beads?;
  agents?: string;
  hasHosts: boolean;
  /** Programs that some tests need, and this machine lacks. */
  gh: string;
  missing: string[];
};

/** `npm run test:long` has the largest convoys on beads, and starts a process for every command. */
export const long = Boolean(process.env.CONVOY_TEST_LONG);

/** `npm test` leaves out what has this tag, and `npm run test:slow` runs it. */
export const SLOW = { tags: ["slow"] };
const suiteIf = (canRun: unknown) => (name: string, tests: () => void) => describe.skipIf(!canRun)(name, SLOW, tests);

export const onBeads = suiteIf(beads);
export const onServer = suiteIf(beads?.mode === "server");
export const onHosts = suiteIf(hasHosts);
export const withAgents = suiteIf(agents);

export const testOnNewerBd = (title: NeedsNewerBd, run: () => Promise<void>) =>
  test.skipIf(!canRun(title, beads))(title, run);

type StoreTests = (store: "local" | "beads") => void;

/** For what every store must keep to. These run on beads in `npm test` too. */
export function onEveryStore(name: string, tests: StoreTests) {
  describe(`${name}, on the local store`, () => tests("local"));
  describe.skipIf(!beads)(`${name}, on beads`, () => tests("beads"));
}

export function onBothStores(name: string, tests: StoreTests) {
  describe(`${name}, on the local store`, () => tests("local"));
  onBeads(`${name}, on beads`, () => tests("beads"));
}

/** For behaviour that no store has a part in. It is repeated on beads only in the long run, or to try another bd. */
export function onAnyStore(name: string, tests: StoreTests) {
  if (long || process.env.CONVOY_TEST_BD) onBothStores(name, tests);
  else describe(name, () => tests("local"));
}

/** Steps with titles made up from their ids. */
export function formulaOf(steps, more = {}) {
  const titled = (step) => ({
    title: `Do ${step.id}`,
    ...step,
    ...(step.children && { children: step.children.map(titled) }),
  });
  return { formula: "test", steps: steps.map(titled), ...more };
}

export const chain = (...ids: string[]) =>
  ids.map((id, index) => ({ id, needs: ids.slice(Math.max(0, index - 1), index) }));
export const independent = (length: number) => Array.from({ length }, (_, index) => ({ id: `s${index + 1}` }));

let emptyEmbedded: string | undefined;

/** A workspace of its own, with a new HOME and nothing from the environment that the tests run in. */
export class Rig {
  readonly top = mkdtempSync(join(scratch, "rig-"));
  readonly dir = join(this.top, "project");
  readonly bin = join(this.top, "bin");
  readonly env: Record<string, string> = {
    HOME: makeHome(join(this.top, "home")),
    PATH: `${this.bin}:${systemBin(scratch)}`,
    TMPDIR: this.top,
    BD_DISABLE_METRICS: "1",
  };
  /** Set by `rulesOn`. */
  testsRules = false;
  #children = [];
  #files = 0;
  #database: string | undefined;

  constructor() {
    mkdirSync(this.dir);
    mkdirSync(this.bin);
    symlinkSync(process.execPath, join(this.bin, "node"));
    symlinkSync(BIN, join(this.bin, "convoy"));
    onTestFinished(async () => {
      for (const child of this.#children) child.kill();
      if (this.#database) await this.spawn(beads.bd, ["sql", `DROP DATABASE ${this.#database}`]).ended;
    });
  }

  spawn(program: string, args: string[], options = {} as Record<string, unknown>) {
    const child = startChild(program, args, {
      cwd: this.dir,
      ...options,
      env: { ...this.env, ...(options.env as object) },
    });
    this.#children.push(child);
    return child;
  }

  start = (args: string[], options = {}) => this.spawn(process.execPath, [BIN, ...args], options);
  run = (...args: string[]) => this.start(args).ended;
  sh = (script: string, options = {}) => this.spawn("/bin/sh", ["-ec", script], options).ended;

  /** Runs a command under --json. */
  json(...args: string[]) {
    const isInProcess = this.testsRules ? !NEED_A_PROCESS.includes(args[0]) : AROUND_A_TEST.includes(args[0]);
    return isInProcess && !long ? runInProcess([...args, "--json"], this.dir, this.env) : this.run(...args, "--json");
  }

  /** The JSON of a command that must succeed. */
  async ok(...args: string[]) {
    return succeeded(await this.json(...args)).json;
  }

  /** The error of a command that must fail, with its exit code. */
  async refused(...args: string[]) {
    const { code, json, text } = await this.json(...args);
    if (code === 0) throw new Error(`convoy ${args.join(" ")} succeeded: ${text}`);
    return { exit: code, ...json.error };
  }

  write(path: string, content: string | Buffer | object, mode?: number) {
    const file = join(this.dir, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content), {
      mode,
    });
    return file;
  }

  /** Adds to the user's own config, which needs no trust. */
  configure(toml: string) {
    const file = join(this.env.HOME, ".config", "convoy", "config.toml");
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `${toml}\n${existsSync(file) ? readFileSync(file, "utf8") : ""}`);
  }

  /** Makes the workspace a real repository, with one commit. */
  async initGit() {
    succeeded(await this.sh("git init --quiet && git commit --quiet --allow-empty -m first"));
  }

  read = (path: string) => readFileSync(join(this.dir, path), "utf8");
  has = (path: string) => existsSync(join(this.dir, path));

  async pour(steps, more = {}, ...flags: string[]): Promise<string> {
    return (await this.ok("pour", this.write(`../formula-${++this.#files}.json`, formulaOf(steps, more)), ...flags))
      .mol;
  }

  async finish(...keys: string[]) {
    for (const key of keys) {
      const done = ["done", key, "--result", `${key} result`];
      const first = await this.json(...done);
      // After a rework, the same result counts only under a new claim.
      if (first.json.error?.code !== "outdated") succeeded(first);
      else for (const args of [["claim", key], done]) await this.ok(...args);
    }
  }

  async states(mol?: string) {
    const { steps } = await this.ok("status", ...(mol ? [mol] : []));
    return Object.fromEntries(steps.map(({ key, state }) => [key, state]));
  }

  /** A process that convoy takes for an agent, and that runs convoy when told to. */
  agent(name = "gemini", env = {}) {
    const path = join(this.top, "agents", name);
    mkdirSync(dirname(path), { recursive: true });
    if (!existsSync(path)) symlinkSync(join(PROJECT, "test/support/fake-agent.js"), path);
    const agent = this.spawn(process.execPath, [path], { env, keepStdin: true });
    let calls = 0;
    const run = async (...args: string[]) => {
      const number = ++calls;
      const reply = new RegExp(`^\\{"number":${number},.*\\}\n`, "m");
      agent.child.stdin.write(`${JSON.stringify({ number, argv: ["convoy", ...args] })}\n`);
      await agent.prints(reply);
      const { code, stdout } = JSON.parse(reply.exec(agent.output.stdout)[0]);
      return { code, json: JSON.parse(stdout) };
    };
    const die = async () => {
      agent.kill();
      await agent.ended;
    };
    return { run, die };
  }

  /** Puts the real bd on PATH, behind a script that logs each call and applies `injectFault`. */
  installBd() {
    const script = `#!/bin/sh
BD=${JSON.stringify(beads.bd)} RIG=${JSON.stringify(this.top)}
echo "$1" >> "$RIG/bd-calls"
case "$1 $2 $3" in
  "sql --json SELECT"* | "sql UPDATE issues SET updated_at = updated_at,"*) ;;
  update* | close* | todo* | sql* | import* | dep* | "comments add"*) WRITES=1 ;;
esac
[ -f "$RIG/bd-fault" ] && . "$RIG/bd-fault"
exec "$BD" "$@"
`;
    writeFileSync(join(this.bin, "bd"), script, { mode: 0o755 });
    if (existsSync(beads.dolt)) symlinkSync(beads.dolt, join(this.bin, "dolt"));
  }

  /** `ownServer` lets bd start a server in `.beads`, which unlike the shared one has a fingerprint. */
  async initBeads({ ownServer = false } = {}) {
    if (!existsSync(join(this.bin, "bd"))) this.installBd();
    // A newer bd takes seconds to make a database, and a copy of an empty one is as good.
    const isPlain = beads.mode === "embedded" && readdirSync(this.dir).length === 0;
    if (isPlain && emptyEmbedded) return cpSync(emptyEmbedded, this.dir, { recursive: true });
    const server = beads.mode !== "server" ? [] : beads.version.startsWith("0.62") ? [] : ["--server"];
    const address =
      beads.mode === "server" && !ownServer
        ? ["--server-host", "127.0.0.1", "--server-port", await fileServerPort(beads.dolt, scratch)]
        : [];
    if (ownServer && beads.mode === "server") onTestFinished(async () => void (await this.bd("dolt", "stop")));
    succeeded(await this.sh("git init --quiet"));
    const prefix = `t${randomBytes(3).toString("hex")}`;
    await this.bd("init", "--stealth", "--quiet", "--prefix", prefix, ...server, ...address);
    // Every database on a server slows every call of bd.
    if (address.length > 0) this.#database = prefix;
    if (!isPlain) return;
    emptyEmbedded = mkdtempSync(join(scratch, "beads-"));
    cpSync(this.dir, emptyEmbedded, { recursive: true });
  }

  /** The real bd, as a user would run it beside convoy. */
  async bd(...args: string[]) {
    const env = { BD_DISABLE_METRICS: "1", BD_EXPORT_AUTO: "false" };
    return succeeded(await this.spawn(beads.bd, args, { env }).ended);
  }

  bdJson = async (...args: string[]) => (await this.bd(...args, "--json")).json;

  /** Shell code that runs before each call of bd. It has $BD, $RIG, and $WRITES if the call writes more than a lease. */
  injectFault(script?: string) {
    if (script === undefined) rmSync(join(this.top, "bd-fault"), { force: true });
    else writeFileSync(join(this.top, "bd-fault"), script);
  }

  /** The bd processes that convoy has started since this was last asked. */
  bdCalls() {
    const log = join(this.top, "bd-calls");
    const calls = existsSync(log) ? readFileSync(log, "utf8").split("\n").filter(Boolean) : [];
    rmSync(log, { force: true });
    return calls;
  }

  /** Runs convoy with the workspace read-only. Root must first give up its right to ignore that. */
  async readOnly(...args: string[]) {
    await this.sh("chmod -R a-w .");
    const plain = [process.execPath, BIN, ...args];
    const [program, ...rest] = process.getuid() === 0 ? ["setpriv", "--bounding-set=-dac_override", ...plain] : plain;
    const result = await this.spawn(program, rest).ended;
    await this.sh("chmod -R u+w .");
    return result;
  }

  /** Runs convoy on a pseudo-terminal. */
  onTerminal(commandLine: string, env = {}) {
    const args =
      process.platform === "linux"
        ? ["-qec", `convoy ${commandLine}`, "/dev/null"]
        : ["-q", "/dev/null", "sh", "-c", `convoy ${commandLine}`];
    const session = this.spawn("script", args, { keepStdin: true, env: { TERM: "xterm", ...env } });
    const answer = async (prompt: RegExp, text: string) => {
      await session.prints(prompt);
      session.child.stdin.write(text);
    };
    return { ...session, answer };
  }
}

export async function rigOn(store: "local" | "beads" = "local", options = {}) {
  const rig = new Rig();
  if (store === "beads") await rig.initBeads(options);
  // The workspace ends here, whatever lies above the scratch folder.
  else rig.write(".git/HEAD", "ref: refs/heads/main\n");
  return rig;
}

/** A rig for pure rules, whose `ok`, `refused` and `json` run in-process. */
export const rulesOn = async (store: "local" | "beads" = "local") =>
  Object.assign(await rigOn(store), { testsRules: true });

export function succeeded<T extends { code: number; text: string }>(result: T): T {
  if (result.code !== 0) throw new Error(`Exit ${result.code}:\n${result.text}`);
  return result;
}

/** The loop that the skill describes, with a user who approves every gate. Returns the steps in the order done. */
export async function driveToEnd(rig: Rig, mol: string, onAnswer = async (_answer) => {}) {
  const handled = [];
  let answer = await rig.ok("next", mol, "--claim");
  while (answer.state === "step" || answer.state === "gate") {
    await onAnswer(answer);
    const { id, key, kind } = answer.step;
    handled.push({ key, kind });
    if (kind === "human") {
      await rig.ok("approve", id, "--note", `${key} approved`);
      answer = await rig.ok("next", mol, "--claim");
    } else if (kind === "command") answer = await rig.ok("exec", id, "--claim");
    else answer = await rig.ok("done", id, "--result", `${key} result`, "--claim");
  }
  return { handled, answer };
}
