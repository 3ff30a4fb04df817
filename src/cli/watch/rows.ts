import type { CurrentMolecule } from "../../core/model/molecule.ts";
import type { Step } from "../../core/model/step.ts";
import { formatUsd } from "../../core/policy/usage.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { excerpt } from "../../core/text/wording.ts";
import { foldCopies } from "../../present/board/folding.ts";
import { convoyName } from "../../present/board/names.ts";
import type { ConvoyView } from "../../present/board/views.ts";
import { printable } from "../../present/output.ts";
import { age, glyph, oneLine, spaced, style } from "../../present/style.ts";
import { TONES } from "../render/convoys.ts";

/** A line of the list: a convoy, or with `step` one of its steps. */
export interface Row {
  id: string;
  molecule: CurrentMolecule;
  convoy: ConvoyView;
  step?: Step;
  /** How the step's copies stand, where they are folded into its row. */
  copies?: string;
}

export function stepRows(molecule: CurrentMolecule, convoy: ConvoyView): Row[] {
  const { hidden, summaries } = foldCopies(
    molecule.steps.map(({ key, kind, state, parent, bead }) => ({
      key,
      kind,
      state,
      parent: parent?.key,
      item: bead.frozen.copy?.item,
    })),
  );
  return molecule.steps.flatMap((step) =>
    hidden.has(step.key) ? [] : { id: step.id, molecule, convoy, step, copies: summaries.get(step.key) },
  );
}

export const plain = (text: string): string => oneLine(printable(text));

export function needsPerson({ convoy, step }: Row): boolean {
  return step ? [...convoy.questions, ...convoy.failures].some(({ id }) => id === step.id) : convoy.isHalted;
}

const ROW_TONES = { ...TONES, unsettled: style.yellow };

export function renderRow({ convoy, step, copies }: Row, keyWidth: number): string {
  if (!step) {
    const { halt, progress, reason, verdict, createdAt, closedAt, costUsd, isCostPartial } = convoy;
    const time = formatDuration(Math.max(1000, (closedAt ? Date.parse(closedAt) : Date.now()) - Date.parse(createdAt)));
    const cost = costUsd ? `, ${isCostPartial ? "~" : ""}${formatUsd(costUsd)}` : "";
    return [
      style.bold(excerpt(plain(convoyName(convoy)), 28)),
      `${progress.done}/${progress.total}`,
      ROW_TONES[verdict](reason === "gate" ? "needs you" : reason),
      ...(halt && (reason === "gate" || halt.title === "Run died") ? [style.red(halt.title.toLowerCase())] : []),
      ...(convoy.unmerged ? [style.yellow("to land")] : []),
      style.dim(`${time}${cost}  ${convoy.mol}`),
    ].join("  ");
  }
  const { key, title, kind, state, claim, waitingFor } = step;
  const isAsking = kind === "human" && state === "ready";
  const remark = isAsking
    ? style.magenta("needs you")
    : claim
      ? style.yellow(`${plain(claim.holder.split("@", 1)[0] ?? "")} ${age(claim.since)}`)
      : (copies ?? waitingFor) && style.dim(copies ?? `waits for ${plain(waitingFor ?? "")}`);
  return spaced(`${isAsking ? style.magenta("◆") : glyph(state)} ${plain(key).padEnd(keyWidth)}`, remark, plain(title));
}
