import type { GateView } from "../../core/answers/views.ts";
import { age, indent, lines, oneLine, style } from "../../present/style.ts";
import { renderInputs } from "./step.ts";
import { renderEvidence } from "./work.ts";

export function gateHeading({ title, id, since }: GateView): string {
  return `${style.bold(oneLine(title))}  ${style.dim(`${id}, waiting for ${age(since)}`)}`;
}

export function renderGate(gate: GateView, { commands } = { commands: true }): string {
  const { approve, always, reject } = gate.commands;
  const sendsBack = gate.rework ? style.dim(`  (sends the work back to ${oneLine(gate.rework)})`) : "";
  return lines(
    `${style.magenta("◆")} ${gateHeading(gate)}`,
    gate.description.trim() !== "" && indent(gate.description),
    gate.inputs.length > 0 && `\n${renderInputs(gate.inputs)}`,
    gate.work && `\n${renderEvidence(gate.work)}`,
    commands && `\n  ${[approve, always, reject].filter(Boolean).join("\n  ")}${sendsBack}`,
  );
}

export function renderGates({ gates }: { gates: GateView[] }): string {
  return gates.map((gate) => renderGate(gate)).join("\n\n") || "No gate is waiting.";
}
