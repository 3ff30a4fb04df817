import { isClosed } from "./bead.ts";
import { type Molecule, messagesFor, requestsOf, roundAt, stepsInRole } from "./molecule.ts";
import { beadIn } from "./readiness.ts";
import { isAllowed, isAside, isFinished, isReplaced, requestOn, type Step } from "./step.ts";
import { lineageOf, ownSettings } from "./step-settings.ts";

export interface Input {
  id: string;
  key: string;
  title: string;
  result: string;
  /** Absent from the plain result of a step. */
  source?: "gate" | "external" | "skipped" | "rework" | "failure" | "item" | "files" | "request" | "message";
}

/** A step's inputs: the results of its needs, the reason that it is being done again, and what people have said to it. */
export function inputsOf(molecule: Molecule, step: Step): Input[] {
  const wanted = ownSettings(step).inputs;
  const items = itemsOf(molecule, step);
  const inputs = handoffs(molecule, step, wanted === "all")
    .filter(({ id, source }) => (wanted !== "none" || source === "gate") && !items.some((item) => item.id === id))
    .concat(items);
  const { reopened, failure } = step.bead.marks;
  const { text } = roundAt(molecule, step) ?? {};
  if (text) inputs.push(input(stepsInRole(molecule, "pull-request")[0] ?? step, text, "rework"));
  else if (reopened) {
    const origin = molecule.index.get(reopened.gate ?? reopened.from) ?? step;
    inputs.push(input(origin, reopened.reason, "rework"));
  }
  if (failure) inputs.push(input(step, failure.reason, "failure"));
  const messages = messagesFor(molecule, step).map((message) => input(message, message.bead.closeReason, "message"));
  return inputs.concat(requestsOf(molecule, step).flatMap(answerTo), messages);
}

/** An answer is an input for as long as it can matter: a no, or a yes that has yet to be used. */
function answerTo(gate: Step): Input[] {
  const request = requestOn(gate);
  if (!request || !isFinished(gate) || gate.bead.marks.allowed === "used") return [];
  const answer = isAllowed(gate)
    ? "Allowed. If it has not been done yet, ask for it again, exactly so."
    : whyNotAllowed(gate);
  return [input(gate, `${answer}\n${request.tool}: ${request.text}`, "request")];
}

/** What an agent is told of a request that a person did not allow. */
export const whyNotAllowed = ({ bead }: Step): string =>
  `A person did not allow this, so it was not done. Do not look for a way round. ${bead.closeReason}`;

/** A copy gets its own item, in place of the whole list. */
function itemsOf({ index }: Molecule, step: Step): Input[] {
  return (step.parent ? lineageOf(step) : []).flatMap(({ bead, parent }) => {
    const [item, list] = [bead.frozen.copy?.item, index.get(parent?.bead.frozen.pattern?.list ?? "")];
    return item !== undefined && list ? input(list, item, "item") : [];
  });
}

function input(
  { id, key, title }: Pick<Step, "id" | "key" | "title">,
  result: string,
  source?: Input["source"],
): Input {
  return source ? { id, key, title, result, source } : { id, key, title, result };
}

function handoffs(molecule: Molecule, step: Step, ofAllBefore: boolean): Input[] {
  const inputs: Input[] = [];
  const seen = new Set([step.id]);
  // The stack holds ids still to visit, and inputs to emit once the inputs that they pass on are listed.
  const stack: (string | Input)[] = inFormulaOrder(molecule, step.needs).reverse();
  for (let item = stack.pop(); item !== undefined; item = stack.pop()) {
    if (typeof item !== "string") {
      inputs.push(item);
      continue;
    }
    const bead = beadIn(molecule, item);
    if (seen.has(item) || !bead || !isClosed(bead)) continue;
    seen.add(item);
    const need = molecule.index.get(item);
    if (need && isAside(need)) continue;
    if (need && (need.state === "cancelled" || isReplaced(need) || (bead.frozen.counts && need.state === "skipped")))
      continue;
    const source = need && sourceOf(need);
    const isEmpty = bead.frozen.pattern && !bead.marks.grown?.count;
    if (need?.kind !== "group" || isEmpty)
      stack.push(input(need ?? { ...bead, key: bead.id }, bead.closeReason, source));
    const passedOn =
      need?.kind === "group" ? need.children.map(({ id }) => id) : need && (source || ofAllBefore) ? need.needs : [];
    for (const id of inFormulaOrder(molecule, passedOn).reverse()) stack.push(id);
  }
  return inputs;
}

function sourceOf(need: Step): Input["source"] {
  if (need.state === "skipped") return "skipped";
  if (need.kind === "human") return "gate";
  return need.kind === "external" ? "external" : undefined;
}

/** bd returns edges in no fixed order. */
function inFormulaOrder(molecule: Molecule, ids: readonly string[]): string[] {
  const position = (id: string): number => molecule.index.get(id)?.position ?? -1;
  return ids.toSorted((a, b) => position(a) - position(b) || (a < b ? -1 : 1));
}
