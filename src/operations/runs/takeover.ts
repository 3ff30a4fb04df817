import type { Molecule } from "../../core/model/molecule.ts";
import { isFinished, isWork } from "../../core/model/step.ts";
import { remoteOf } from "../../core/policy/checks.ts";
import { runOn } from "../../core/policy/supervision.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command, type Hint } from "../../core/text/hint.ts";
import { count, didYouMean, someOf } from "../../core/text/wording.ts";
import { claimsFrom, homeOf, hostsOf, takeOver } from "../../core/transitions/takeover.ts";
import { recoverByForce } from "../../run/workers/recovery.ts";
import { currentFacts } from "../../system/processes/liveness.ts";
import type { Context } from "../../transactions/context.ts";
import { survey } from "../../transactions/look.ts";
import { change } from "../../transactions/transaction.ts";

export interface TakenOver {
  host: string;
  /** `steps` are the keys of those that were given back. */
  molecules: { mol: string; title: string; steps: string[] }[];
  hint: Hint;
}

/** Puts all that a host holds back in the queue. A live host notices at its next read, and can store nothing. */
export async function takeover(context: Context, host: string): Promise<TakenOver> {
  const { caller, warn } = context;
  requireNotWorker(caller, "take over a host's convoys");
  const { molecules: open, unreadable } = await survey(context, "unfinished");
  for (const { error } of unreadable) warn(error.message);
  const held = open.filter((molecule) => hostsOf(molecule).includes(host));
  if (held.length === 0) {
    const hosts = [...new Set(open.flatMap(hostsOf))];
    const others = hosts.length > 0 ? ` Those that do are ${someOf(hosts, 10)}.` : "";
    throw new ConvoyError(
      "not_found",
      `No host "${host}" holds a convoy or a step.${didYouMean(host, hosts) || others}`,
      command("list"),
    );
  }
  for (const molecule of held) requireNotAlive(molecule, host);

  const molecules: TakenOver["molecules"] = [];
  for (const molecule of held) {
    const { id: mol, root } = molecule;
    const isHome = homeOf(molecule) === host;
    if (isHome && root.marks.run) await recoverByForce(context, root.marks.run.id, mol);
    const steps = new Set<string>();
    await change(context, { mol }, (current) => {
      for (const { key } of claimsFrom(current, host)) steps.add(key);
      return { writes: takeOver(current, host, caller) };
    });
    molecules.push({ mol, title: root.title, steps: [...steps] });
    const done = molecule.steps.filter((step) => isWork(step) && isFinished(step)).length;
    if (isHome && done > 0 && !remoteOf(molecule)) {
      warn(
        `${mol} has no remote, so any files from its ${count(done, "finished step")} are on ${host} alone. convoy reopen does a step again.`,
      );
    }
  }
  return { host, molecules, hint: command("run", "--open") };
}

function requireNotAlive(molecule: Molecule, host: string): void {
  const { isAlive } = currentFacts();
  const run = runOn(molecule.root);
  if (run?.process.host === host && isAlive(run.process, run.at)) {
    throw new ConvoyError("held", `${host} is this host, and ${run.id} is alive on it.`, command("stop", run.id));
  }
  for (const { id, key, claim } of claimsFrom(molecule, host)) {
    const { process, exec, at = "" } = claim?.record ?? {};
    if (![process, exec].some((each) => each && isAlive(each, at))) continue;
    throw new ConvoyError(
      "held",
      `${host} is this host, and the holder of ${key} is alive on it.`,
      command("show", id),
    );
  }
}
