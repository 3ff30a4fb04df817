import { repositoryRig } from "./repository.ts";
import { steered } from "./steering.ts";

/** A repository whose beads have issues of the user's. Its check is red while a file named `broken` exists. */
export async function backlogRig(files = {}) {
  const repository = await repositoryRig(files, "beads");
  const { rig } = repository;
  rig.configure('checks = [{ name = "test", run = "test ! -e broken" }]\nretry_delay = 0');
  const file = async (title: string, ...flags: string[]) =>
    (await rig.bd("create", title, "--silent", ...flags)).stdout.trim();
  const rows = async () =>
    Object.fromEntries((await rig.bdJson("list", "--all", "--limit", "0")).map((row) => [row.id, row]));
  /** What a person sees in bd: the status, then the assignee and labels if there are any. */
  const inBd = async (...ids: string[]) => {
    const all = await rows();
    return ids.map((id) => [all[id].status, all[id].assignee ?? [], all[id].labels ?? []].flat().join(" "));
  };
  /** An agent that is this script. $KEY is its step's key, and ~/order lists those. */
  const scripted = (script: string) => {
    const whole = `KEY=$CONVOY_STEP_KEY; cat > ~/prompt.$KEY; echo $KEY >> ~/order; ${script}; convoy done --result "Did $KEY"`;
    rig.configure(`agents.fake = { command = ${JSON.stringify(["/bin/sh", "-c", whole])} }`);
    return () => rig.read("../home/order").trim().split("\n");
  };
  return { ...repository, file, rows, inBd, scripted, steer: () => steered(rig, "fake", "") };
}

export const UNMERGED = "in_progress convoy:unmerged";
