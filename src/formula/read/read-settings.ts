import { parseSettings } from "../../core/settings/parse-settings.ts";
import type { SettingScope, Settings } from "../../core/settings/settings.ts";
import { isTable } from "../syntax/document.ts";
import { type Place, type ProblemReport, within } from "../syntax/problems.ts";

/** A formula's or a step's `convoy` table, or a whole config file. */
export function readSettings(raw: unknown, place: Place, scope: SettingScope, report: ProblemReport): Settings {
  if (raw === undefined) return {};
  if (!isTable(raw)) {
    report.error(place, '"convoy" must be a table of settings.', 'Write, for example, convoy.timeout = "10m".');
    return {};
  }
  const { settings, problems } = parseSettings(raw, scope);
  for (const { path, message } of problems) report.error(within(place, ...path), message);
  return settings;
}
