import type { Settings } from "../../core/settings/settings.ts";
import { LIMITS } from "../../core/text/limits.ts";
import { readSettings } from "../../formula/read/read-settings.ts";
import { documentOf } from "../../formula/syntax/document.ts";
import { GiveUp, ProblemReport, ProblemsError } from "../../formula/syntax/problems.ts";
import { readTextFile } from "../../system/text-file.ts";

export const readConfigText = (path: string): string =>
  readTextFile(path, { label: path, limitBytes: LIMITS.formulaBytes, tooLargeHint: "Is it the right file?" });

export const readConfigFile = (path: string): Settings => parseConfig(path, readConfigText(path));

export function parseConfig(path: string, text: string): Settings {
  const document = documentOf(path, text);
  const report = new ProblemReport();
  try {
    const settings = readSettings(report.parse(document), { document, path: [] }, "config", report);
    if (!report.hasErrors) return settings;
  } catch (error) {
    if (!(error instanceof GiveUp)) throw error;
  }
  throw new ProblemsError("bad_config", report.problems(), "Mend that line, then repeat the command.");
}
