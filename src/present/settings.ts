import { textOf } from "../core/text/values.ts";
import { isTable } from "../formula/syntax/document.ts";
import type { ConfigChange } from "../operations/setup/config-change.ts";
import type { ConfigListing, Setting } from "../operations/setup/config-list.ts";
import { lines, nextLine, oneLine, style, table } from "./style.ts";

export function valueText({ value, unset = "none", key }: Setting): string {
  if (value === null) return `(${unset})`;
  if (key === "checks" && Array.isArray(value)) return value.map(({ name, run }) => `${name}: ${run}`).join("; ");
  return isTable(value) && key === "agents" ? Object.keys(value).join(", ") : textOf(value);
}

export function renderConfig({ files, settings }: ConfigListing): string {
  const rows = settings.map((each) => [each.key, each.from.join(" + "), oneLine(valueText(each))]);
  const [head = "", ...body] = table([["KEY", "FROM", "VALUE"], ...rows]).split("\n");
  return lines(
    style.dim(head),
    ...body,
    "",
    style.dim(`project: ${oneLine(files.project)}`),
    style.dim(`user:    ${oneLine(files.user)}`),
  );
}

export function renderConfigChange({ file, changed, trusted, setIn }: ConfigChange): string {
  return lines(
    changed ? `Saved ${oneLine(file)}.` : `${oneLine(file)} is unchanged.`,
    setIn === "user" && "Your own config still sets it. Add --global to unset it there.",
    setIn === "project" && "This project's config still sets it. Leave out --global to unset it there.",
    !trusted && "It has commands or rights that have not been trusted here.",
    !trusted && nextLine("convoy trust"),
  );
}
