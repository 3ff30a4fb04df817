import { isClosed } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import type { Molecule } from "../model/molecule.ts";
import { hostOfClaim, type Step } from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { remoteOf } from "../policy/checks.ts";
import { runOn } from "../policy/supervision.ts";
import { command, type Hint } from "../text/hint.ts";
import { unclaim } from "./claim.ts";
import { leaveRoot } from "./supervise.ts";

/** The host whose run holds a convoy, or on which the last one left work that no remote has. */
export function homeOf(molecule: Molecule): string | undefined {
  const { root } = molecule;
  const { run } = root.marks;
  if (!run || isClosed(root)) return undefined;
  return runOn(root) || !(run.ended?.takenBy ?? remoteOf(molecule)) ? run.process.host : undefined;
}

export const claimsFrom = ({ index }: Molecule, host: string): Step[] =>
  index.all("held").filter(({ bead }) => hostOfClaim(bead) === host);

/** Every host that a convoy would wait for, were it to die. */
export function hostsOf(molecule: Molecule): string[] {
  const hosts = [homeOf(molecule), ...molecule.index.all("held").map(({ bead }) => hostOfClaim(bead))];
  return [...new Set(hosts)].filter((host) => host !== undefined);
}

export const takeoverCommand = (host: string): Hint => command("takeover", host);

/** Releases a host's hold on a convoy. The root is first, so that a run still alive there can claim nothing more. */
export function takeOver(molecule: Molecule, host: string, caller: Caller): Write[] {
  const claims = claimsFrom(molecule, host).flatMap((step) => unclaim(molecule, step, caller, { force: true }));
  const { id, root } = molecule;
  const { run } = root.marks;
  if (!run || homeOf(molecule) !== host) return claims;
  const ending = {
    verdict: "waiting",
    detail: `${caller.holder} took it over from ${host}`,
    hint: command("run", id),
    takenBy: caller.holder,
  } as const;
  const freed = runOn(root)
    ? leaveRoot(molecule, run.id, ending)
    : [update(root, { marks: { run: { ...run, ended: { ...ending, hint: String(ending.hint), steps: "" } } } })];
  return [...freed, ...claims];
}
