import { GROUPS } from "./verbs.ts";

const USES = `convoy schedules coding agents and people over a graph of steps.
  convoy                                where things stand, and what to do
  convoy check --init                   once: find the tests that must pass
From a request to a merged change:
  convoy plan "Export as CSV" --land    plan, ask you once, work, merge
Your beads backlog:
  convoy run ISSUE --land               work one issue, and merge it
  convoy run --ready --detach           overnight: all that bd ready offers
  convoy report --since 12h             in the morning: what needs you
  convoy land --all                     merge what passes your checks
The loop, in your own agent's session:
  convoy pour feature --var request=…   make a convoy from a formula
  convoy next --claim                   take a step
  convoy done STEP --result "…"         hand it on`;

const WIDTH = 79;

/** What `convoy --help` prints. It fits a small terminal, and `convoy help` has a line for every verb. */
export function shortHelp(): string {
  const margin = Math.max(...Object.keys(GROUPS).map((heading) => heading.length)) + 1;
  const groups = Object.entries(GROUPS).flatMap(([heading, verbs]) => {
    const names = verbs.map(({ usage }) => usage.split(" ", 1)[0]).join(" ");
    const rows = names.match(new RegExp(`\\S.{0,${WIDTH - margin - 1}}(?= |$)`, "g")) ?? [];
    return rows.map((row, at) => (at === 0 ? heading : "").padEnd(margin) + row);
  });
  return [USES, "", ...groups, "convoy help says what each does, and convoy help VERB gives its flags."].join("\n");
}
