import * as z from "zod/mini";
import { dependencyOrder } from "../../core/model/graph.ts";
import { joinProse } from "../../core/text/markdown.ts";
import { excerpt, someOf } from "../../core/text/wording.ts";
import type { Place } from "../syntax/problems.ts";
import { asYaml } from "../syntax/yaml.ts";
import { splitFrontMatter } from "./front-matter.ts";
import { ANYTHING, at, headingOf, LINES, TEXT, type Translation } from "./translation.ts";

const BRIEF_FILE = /^brief[-_ ]?0*(\d+(?:\.\d+)?[a-z]?)(?![a-z\d]).*\.md$/i;
const BRIEF_NAME = /^(?:brief[-_ ]?)?0*(\d+(?:\.\d+)?[a-z]?)(?:-[a-z][\w.-]*)?$/i;
const RULES = {
  name: "a brief's front matter",
  fields: {
    ...{ convoy: TEXT, brief_number: ANYTHING, files: LINES, deletes: LINES, recommended_model: TEXT },
    depends_on: z.array(ANYTHING, "a list of the numbers of briefs"),
    cross_brief_commitments: ANYTHING,
  },
  cosmetic: ["convoy", "brief_number", "cross_brief_commitments"],
  dropped: { model_tier: "" },
};

const idIn = (text: string, pattern: RegExp): string | undefined =>
  pattern.test(text) ? text.replace(pattern, "brief-$1").toLowerCase() : undefined;

/** Reads the briefs in number order, each after its dependencies. `folders` are relative to the convoy's file. */
export function readBriefs(folders: string[], top: Place, translation: Translation) {
  const { loader, report } = translation.compilation;
  const inFolder = (folder: string): string[] =>
    loader.names(folder, top.document.file).filter((name) => /\.md$/i.test(name));
  const folder = folders.find((each) => inFolder(each).length > 0);
  if (folder === undefined) return [];
  const others = inFolder(folder).filter((name) => !BRIEF_FILE.test(name));
  if (others.length > 0)
    report.warn(top, `Only files named brief-N-TITLE.md are briefs, so these are not done: ${someOf(others)}.`);

  const briefs = inFolder(folder)
    .filter((name) => BRIEF_FILE.test(name))
    .map((name) => readBrief(folder, name, top, translation))
    .sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
  const byId = new Map(briefs.map((brief) => [brief.id, brief]));
  for (const brief of briefs) {
    const twin = byId.get(brief.id);
    if (twin !== brief)
      report.giveUp(brief.place, `${twin?.place.document.file} has the same number.`, "Give each brief its own.");
    for (const id of brief.after.filter((each) => !byId.has(each)))
      report.error(brief.afterPlace, `There is no ${id}.`);
  }
  const { order, cycles } = dependencyOrder(briefs, ({ after }) => after.flatMap((id) => byId.get(id) ?? []));
  for (const [first] of cycles)
    if (first) report.error(first.afterPlace, "This brief depends, through others, on itself.");
  return order;
}

function readBrief(folder: string, name: string, top: Place, translation: Translation) {
  const { report } = translation;
  const shown = top.document.file.replace(/[^/]*$/, () => folder);
  const { front = "", body } = splitFrontMatter(translation.text(`${folder}/${name}`, top) ?? "");
  const document = asYaml({ file: `${shown}/${name}`, text: front });
  const place = { document, path: [] };
  const { values, placeOf, from } = translation.read(report.parse(document), place, RULES);
  const { files, deletes = [], brief_number: number, depends_on, cross_brief_commitments: promises } = values;
  const id = idIn(name, BRIEF_FILE) ?? name;
  if (number !== undefined && idIn(String(number), BRIEF_NAME) !== id)
    report.warn(placeOf("brief_number"), `By its file's name this is ${id}, and that counts.`);
  if (
    (!depends_on && /^[ *#>-]{0,8}depends on\**:/im.test(body)) ||
    (!files && /^[ *#>-]{0,8}files\b[^\n]{0,60}(?::|\))/im.test(body))
  )
    report.warn(
      place,
      "Its text speaks of its files or of what it depends on. Only files and depends_on in its front matter are enforced.",
    );

  const after = (depends_on ?? []).map(String).flatMap((written) => {
    const other = idIn(written, BRIEF_NAME);
    if (!other && !/^none$/i.test(written))
      report.error(
        placeOf("depends_on"),
        `"${written}" is not the number of one brief.`,
        "Write a list, as in [2, 3].",
      );
    return other ?? [];
  });
  return {
    ...{ id, place, after, folder: shown, afterPlace: placeOf("depends_on"), model: from("recommended_model") },
    title: headingOf(body) ?? excerpt(name.replace(/\.md$/i, ""), 200),
    files: at(placeOf("files"), files?.length ? [...files, ...deletes] : undefined),
    text: joinProse(
      body,
      deletes.length > 0 ? `Delete ${deletes.join(", ")}.` : undefined,
      promises ? `Its commitments to other briefs: ${JSON.stringify(promises)}` : undefined,
    ),
  };
}
