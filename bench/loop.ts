import { rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { atMost, faster, NEEDS_EMBEDDED, NEEDS_TOOLS, notMeasured, row, sideBySide, time, timed } from "./measure.ts";
import { chainOf, embedded, everyEmbedded, everyServer, onServer, stepsOf, Workspace } from "./workspace.ts";

const ROUNDS = 3;
const GOALS = { 10: { bro: 4, bare: 1 }, 100: { bro: 12, bare: 4 } };

/** The 23 calls of bro's next, claim and done: a probe of four before each verb, and a read of each input. */
function broCalls(mol: string, step: string, before: string) {
  const probe = [["--version"], ["list", "--json"], ["ready", "--json"], ["info", "--json"]];
  const [read, show] = [["mol", "show", mol, "--json"], (id: string) => ["show", id, "--json"]];
  return [
    ...[...probe, read, show(before)],
    ...[...probe, read, ["update", step, "--claim"], read, show(before)],
    ...[...probe, read, show(step), ["close", step, "--reason", "Done."], read, show(step)],
  ];
}

const bareCalls = (mol: string, step: string, before: string) => [
  ["ready", "--mol", mol, "--json"],
  ["show", before, "--json"],
  ["update", step, "--claim"],
  ["close", step, "--reason", "Done."],
];

async function oneStep(beads, length: number) {
  const workspace = await Workspace.onBeads(beads);
  const { convoy } = workspace;
  const [ours, chained, bro, bare] = Array.from({ length: 4 }, () => workspace.pour(chainOf(length)));
  for (const mol of [ours, bro, bare]) convoy("done", `${mol}.1`, "--result", "Done.");
  convoy("done", `${chained}.1`, "--result", "Done.", "--claim");
  const replay = (mol: string, callsOf) => (round: number) => {
    for (const args of callsOf(mol, `${mol}.${round + 2}`, `${mol}.${round + 1}`)) workspace.run("bd", ...args);
  };
  const ms = await sideBySide(ROUNDS, {
    ours: () => {
      const { id } = JSON.parse(convoy("next", ours)).step;
      convoy("claim", id);
      convoy("done", id, "--result", "Done.");
    },
    bro: replay(bro, broCalls),
    chained: (round) => convoy("done", `${chained}.${round + 2}`, "--result", "Done.", "--claim"),
    bare: replay(bare, bareCalls),
  });
  await workspace.close();
  const goals = beads === embedded ? GOALS[length] : {};
  faster(goals.bro, `\`next\`, \`claim\`, \`done\`, ${length} steps, ${beads.name}`, ms.ours, "bro's calls", ms.bro);
  faster(goals.bare, `\`done --claim\`, ${length} steps, ${beads.name}`, ms.chained, "bare bd", ms.bare);
}

export async function loop() {
  for (const [beads, need] of [
    [embedded, NEEDS_EMBEDDED],
    [onServer, NEEDS_TOOLS],
  ] as const) {
    if (!beads) notMeasured("one step of the loop", need);
    else for (const length of [10, 100]) await oneStep(beads, length);
  }
}

async function poured(beads, length: number) {
  const workspace = await Workspace.onBeads(beads);
  const file = join(workspace.top, "chain.json");
  writeFileSync(file, JSON.stringify({ formula: "bench", steps: chainOf(length) }));
  const { code, stdout, text } = await workspace.start("pour", file).ended;
  if (code !== 0) throw new Error(`${beads.name}: ${text}`);
  return { workspace, mol: stdout.trim(), length };
}

/** Each `done --claim` follows another, so none finds a read in the cache. */
async function inRunningLoop({ workspace, mol, length }) {
  workspace.convoy("done", `${mol}.1`, "--result", "Done.", "--claim");
  const ms = await sideBySide(7, {
    ours: (round) => workspace.convoy("done", `${mol}.${round + 2}`, "--result", "Done.\nSee the notes.", "--claim"),
    update: (round) => workspace.run("bd", "update", `${mol}.${length}`, "--priority", String(round % 2)),
  });
  await workspace.close();
  return ms;
}

export async function step() {
  if (!embedded) notMeasured("`done --claim`, embedded", NEEDS_EMBEDDED);
  const everyBd = [...everyEmbedded, ...everyServer];
  // These pours take minutes, so they are made together, before anything is timed.
  const largest = await Promise.all(everyBd.map((beads) => poured(beads, 1000)));
  for (const [index, beads] of everyBd.entries()) {
    const work = (length: string) => `\`done --claim\`, ${length} steps, ${beads.name}`;
    let ms: { ours: number; update: number };
    for (const length of [10, 100]) {
      ms = await inRunningLoop(await poured(beads, length));
      atMost(beads.mode === "embedded" ? 4 : 6, work(String(length)), ms.ours, "one `bd update`", ms.update);
    }
    atMost(4, work("1,000"), (await inRunningLoop(largest[index])).ours, "at 100", ms.ours);
  }
}

/** Agents that take no time to think. Returns how many steps each did. */
async function finish40(beads, agents: number) {
  const workspace = await Workspace.onBeads(beads);
  const mol = workspace.pour(stepsOf(40));
  const [bd, log] = ["bd", "bd-calls"].map((name) => join(workspace.top, name));
  rmSync(bd);
  writeFileSync(bd, `#!/bin/sh\nprintf . >> '${log}'\nexec '${beads.bd}' "$@"\n`, { mode: 0o755 });
  const counts = Array(agents).fill(0);
  const work = async (_: number, agent: number) => {
    const ask = async (...args: string[]) => (await workspace.start(...args, "--as", `agent-${agent}`).ended).json;
    for (let answer = await ask("next", mol, "--claim"); answer.claimed; counts[agent]++) {
      answer = await ask("done", answer.step.id, "--result", "Done.", "--claim");
    }
  };
  const ms = await timed(() => Promise.all(counts.map(work)));
  const calls = statSync(log).size;
  if (JSON.parse(workspace.convoy("next", mol)).state !== "complete") throw new Error(`${mol} was left unfinished`);
  return { ms, counts, calls };
}

export async function agents() {
  if (!embedded) notMeasured("8 agents, 40 steps", NEEDS_EMBEDDED);
  for (const beads of everyEmbedded) await eightBesideOne(beads);
}

async function eightBesideOne(beads) {
  const [one, eight] = [await finish40(beads, 1), await finish40(beads, 8)];
  const [fewest, most] = [Math.min(...eight.counts), Math.max(...eight.counts)];
  row(
    `8 agents, 40 steps, ${beads.name}`,
    `${time(eight.ms)} and ${eight.calls} calls of bd, with ${fewest === most ? most : `${fewest} to ${most}`} steps each`,
    `${time(one.ms)} and ${one.calls} calls, 1 agent`,
    `${(eight.ms / one.ms).toFixed(2)} times`,
    "no slower, none starved",
    eight.ms <= one.ms && fewest > 0,
  );
}
