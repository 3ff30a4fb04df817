import type { WaitResult } from "../../operations/convoys/wait.ts";
import { lines, nextLine, oneLine, style } from "../../present/style.ts";
import { renderUnmerged, statusLine } from "./convoys.ts";
import { renderGate } from "./gates.ts";

export function renderWaitResult({ verdict, molecules, again }: WaitResult & { again?: string }): string {
  const one = (molecule: WaitResult["molecules"][number]): string =>
    lines(
      `${style.bold(molecule.mol)}  ${statusLine(molecule)}`,
      molecule.unmerged && renderUnmerged(molecule.unmerged),
      ...(molecule.verdict === "gated" ? molecule.gates.map((gate) => `\n${renderGate(gate)}\n`) : []),
      (molecule.verdict === "stuck" || molecule.verdict === "ready") && nextLine(molecule.hint),
    );
  return lines(verdict, ...molecules.map(one), again && `${style.dim("to go on waiting:")} ${again}`);
}

export function renderSleep(molecules: WaitResult["molecules"]): string {
  const unsettled = molecules.filter(({ verdict }) => verdict === "unsettled");
  return lines(...unsettled.map(({ mol, detail }) => `Waiting on ${mol} (${oneLine(detail)})`));
}
