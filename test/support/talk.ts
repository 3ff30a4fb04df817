import { expect } from "vitest";
import { repositoryRig } from "./repository.ts";
import type { Rig } from "./rig.ts";
import { realAgents } from "./steering.ts";

/** Every way of talking to an agent. `acp` is Copilot as an agent that convoy does not know. */
export const TALKERS = ["claude", "codex", "opencode", "opencode2", "gemini", "copilot", "acp"];
export const REPORT = `convoy done "$CONVOY_STEP" --result 'Did it'`;

/** A script's answer is a command, or any reply of the model server. `said` is the whole request, as text. */
export async function talkingTo(name: string, script, store: "local" | "beads" = "local") {
  const repository = await repositoryRig({}, store);
  const { rig } = repository;
  const model = await realAgents(rig, [name === "acp" ? "copilot" : name], async (turn) => {
    const move = (await script({ ...turn, said: JSON.stringify(turn.body), rig })) ?? { text: "Finished." };
    return typeof move === "string" ? { shell: move } : move;
  });
  if (name === "acp")
    rig.configure(
      'agent = "other"\nagents.other = { kind = "acp", command = ["copilot", "--acp", "--no-auto-update"] }',
    );
  // A busy machine may take over a minute to start a judge.
  rig.env.CONVOY_JUDGE_TIMEOUT = "20m";
  // Codex's sandbox lets it write only to its own folder and to TMPDIR, which is the rig's top.
  rig.write("../bin/bump", `#!/bin/sh\necho "$@" >> "${rig.top}/bumps"\n`, 0o755);
  return { ...repository, model };
}

/** How often the command `bump` has run. */
export const bumps = (rig: Rig) => (rig.has("../bumps") ? rig.read("../bumps").split("\n").length - 1 : 0);

/** Reports, unless the model's last command was that report. */
export const reporting = ({ outputs }) => (outputs.at(-1)?.includes("submitted") ? undefined : REPORT);

/** The first gate to wait, other than those seen. It fails if the run ends first. */
export async function nextGate(rig: Rig, run, ...seen) {
  let gate = null;
  const find = async () => {
    gate = (await rig.ok("gates")).gates.find(({ id }) => !seen.some((each) => each.id === id));
    return gate ?? run.child.exitCode;
  };
  await expect.poll(find, { interval: 250 }).not.toBeNull();
  if (!gate) throw new Error(`No gate came: ${(await run.ended).text}\n${(await rig.run("logs")).stdout}`);
  return gate;
}
