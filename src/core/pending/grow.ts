import { copiesOf } from "../growth/copies.ts";
import { itemsIn } from "../growth/list.ts";
import { isClosed } from "../model/bead.ts";
import type { WorkspaceFacts } from "../model/caller.ts";
import { reachable } from "../model/graph.ts";
import { type Molecule, perGraph, stepsNamed, withTheirQuestions } from "../model/molecule.ts";
import { folded } from "../model/plan.ts";
import { growthIsLeftAt } from "../model/readiness.ts";
import type { Pattern } from "../model/records.ts";
import { isConvoysOwn, isFinished, isReplaced, isWork, type Step } from "../model/step.ts";
import { ownSettings } from "../model/step-settings.ts";
import { update, type Write, withMarks } from "../model/write.ts";
import { withOpenPoints } from "../policy/handoffs.ts";
import { digest } from "../text/digest.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { count, excerpt } from "../text/wording.ts";
import { addOwnStep } from "../transitions/add.ts";
import { close, markFailed, ownSignature } from "../transitions/finish.ts";

// A step with `for_each` grows by one write, its `grown` mark, which holds the items until every copy is stored.
// Copies are never deleted. Those of an earlier list are skipped, and the new ones take the next numbers.

const MOST_ITEMS = 100;

const growingSteps = perGraph(({ steps }) => steps.flatMap(({ id, bead }) => (bead.frozen.pattern ? id : [])));

/** The next writes of each growth. Call it until there are none. */
export function grow(molecule: Molecule, facts: WorkspaceFacts): Write[] {
  if (molecule.root.marks.cancelled || molecule.missing.length > 0) return [];
  for (const group of stepsNamed(molecule, growingSteps(molecule))) {
    const { pattern } = group.bead.frozen;
    const list = pattern && molecule.index.get(pattern.list);
    if (!pattern || !list || !isFinished(list) || isReplaced(group)) continue;
    const writes = nextWrites({ molecule, facts, group, pattern, list });
    if (writes.length > 0) return writes;
  }
  return [];
}

interface Case {
  molecule: Molecule;
  facts: WorkspaceFacts;
  group: Step;
  pattern: Pattern;
  list: Step;
}

const skipped = (molecule: Molecule, { bead }: Step, why: string): Write =>
  close(bead, `Skipped: ${why}`, { how: "skipped", ...ownSignature(molecule) });

function nextWrites(given: Case): Write[] {
  const { molecule, group, list } = given;
  const { grown } = group.bead.marks;
  const listed = digest(list.bead.closeReason);
  if (grown?.list !== undefined && grown.list !== listed && !isClosed(group.bead))
    return [update(group.bead, { marks: { grown: { first: grown.first + grown.count, count: 0, size: grown.size } } })];

  const asking = stepsNamed(molecule, group.blockers).filter(({ bead }) => bead.frozen.counts === group.id);
  const stale = asking.filter(({ id }) => id !== `${molecule.id}.${gateSuffix(given)}`);
  if (stale.length > 0) return stale.map((gate) => skipped(molecule, gate, "it asked about an earlier list."));

  const replaced = [...reachable(group.children.filter(isReplaced), ({ children }) => children)];
  const leftOver = withTheirQuestions(molecule, replaced).filter((step) => !isFinished(step));
  // A copy that someone still holds is skipped once it is given back, and no new one starts beside it.
  if (leftOver.length > 0)
    return leftOver.flatMap((step) => (step.claim ? [] : skipped(molecule, step, "its list was replaced.")));
  if (group.state !== "blocked" || group.blockers.length > 0) return [];
  try {
    return grown?.list === undefined ? begin(given, listed) : makeCopies(given);
  } catch (error) {
    if (!(error instanceof ConvoyError)) throw error;
    const reason = `The result of ${list.key} is no list. ${error.message} Reopen ${list.key}.`;
    return markFailed(molecule, group, reason, ownSignature(molecule));
  }
}

function begin(given: Case, listed: string): Write[] {
  const { molecule, facts, group, pattern, list } = given;
  if (list.state === "skipped") return [skipped(molecule, group, `${list.key} was skipped.`)];
  const items = itemsIn(list.bead.closeReason, list.kind, pattern.path);
  const [first, at] = [group.bead.marks.grown?.first ?? 1, isoTime(molecule.now)];
  // An item that cannot be made into a copy is found before anything is stored.
  copiesOf(molecule, { group, pattern, items, first, at });
  const most = group.bead.frozen.settings?.max_items ?? MOST_ITEMS;
  const gate = molecule.index.get(`${molecule.id}.${gateSuffix(given)}`);
  if (items.length > most && gate?.state !== "done")
    return [
      gate ? update(gate.bead, { status: "open", marks: { ended: undefined } }) : countGate(given, items.length, most),
    ];
  const making = { result: list.bead.closeReason, host: facts.host ?? "", at };
  const grown = { list: listed, first, count: items.length, size: folded(pattern.steps).length, making };
  return [update(group.bead, { marks: { grown } })];
}

/** bd's import overwrites an issue that is there, so only one host at a time may make the copies. */
function makeCopies({ molecule, facts: { host = "" }, group, pattern, list }: Case): Write[] {
  const { grown } = group.bead.marks;
  if (!grown?.making) return [];
  const { making, first } = grown;
  const at = isoTime(molecule.now);
  if (making.host !== host) {
    const takenOver = { ...grown, making: { ...making, host, at } };
    return molecule.now < growthIsLeftAt(making) ? [] : [update(group.bead, { marks: { grown: takenOver } })];
  }
  const copies = copiesOf(molecule, {
    group,
    pattern,
    items: itemsIn(making.result, list.kind, pattern.path),
    first,
    at,
  });
  return [
    ...copies.flatMap((bead): Write[] => (molecule.index.has(bead.id) ? [] : [{ op: "create", bead, blocks: [] }])),
    update(group.bead, { marks: { grown: { ...grown, making: undefined } } }),
  ];
}

/** Each list has a gate of its own, so that no answer counts for another. */
const gateSuffix = ({ group, list: { bead } }: Case): string =>
  `n${digest([group.id, bead.closeReason, bead.marks.reopened?.id])}`;

function countGate(given: Case, items: number, most: number): Write {
  const { molecule, group, pattern, list } = given;
  const steps = count(items * pattern.steps.filter(({ type }) => type !== "epic").length, "step");
  const gate = {
    key: `${group.key} count`,
    title: `Do ${excerpt(group.key, 200)} for ${count(items, "item")}?`,
    description: `${list.key} has listed ${items}, and max_items is ${most}. A yes adds ${steps}. A no sends the list back, with your reason.`,
    ...{ human: true, needs: [list.id], settings: { rework: list.key } },
  };
  return addOwnStep(molecule, gateSuffix(given), gate, { counts: group.id }, [group.id]);
}

/** A step with `may_fail` holds nothing back once it has failed. */
export function passOverFailures(molecule: Molecule): Write[] {
  return molecule.index.all("failed").flatMap((step) => {
    const { frozen, marks } = step.bead;
    const mayFail =
      isWork(step) && !frozen.judge && !isConvoysOwn(step) && ownSettings(step).may_fail && step.blockers.length === 0;
    if (!mayFail || !marks.failure) return [];
    const { reason } = marks.failure;
    const point = withOpenPoints(step.bead, [`It failed, and was skipped without its work: ${excerpt(reason, 200)}`]);
    return withMarks([skipped(molecule, step, `it failed, as it may. ${reason}`)], step.bead, point);
  });
}
