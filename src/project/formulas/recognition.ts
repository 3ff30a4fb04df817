import type { Snapshot } from "../../core/model/bead.ts";
import type { Recognition } from "../../core/pending/pending-writes.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { compile } from "../../formula/compile.ts";
import { recognize } from "../../formula/link/recognize.ts";
import { FormulaFiles, type Where } from "./formula-files.ts";

/** bd titles a root after its formula, unless a variable does, so that name is tried first and then every other. */
export function findRecognition(where: Where, snapshot: Snapshot): Recognition | undefined {
  const files = new FormulaFiles(where);
  const matchesTitle = ({ name }: { name: string }): number => Number(name === snapshot.root.title);
  const candidates = files.all().filter(({ origin }) => origin !== "built-in");
  for (const file of candidates.sort((a, b) => matchesTitle(b) - matchesTitle(a))) {
    try {
      const { plan, variables } = compile(files.read(file), files, { purpose: "recognize" });
      const couldBe = plan?.formula === snapshot.root.title || variables.some(({ name }) => name === "title");
      const recognition = plan && couldBe ? recognize(snapshot, plan) : undefined;
      if (recognition) return recognition;
    } catch (error) {
      if (!(error instanceof ConvoyError)) throw error;
    }
  }
  return undefined;
}
