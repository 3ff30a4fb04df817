import * as z from "zod/mini";
import { dependencyOrder } from "../../core/graph.ts";
import { excerpt } from "../../core/wording.ts";
import type { Document } from "../document.ts";
import type { Place } from "../problems.ts";
import { paragraphs } from "../read-step.ts";
import { splitFrontMatter } from "./front-matter.ts";
import { ANYTHING, at, headingOf, TEXT, TEXTS, type Translation } from "./translation.ts";

/** By their numbers, and each after those that it depends on. */
export function readBriefs(folders: string[], top: Place, translation: Translation) {
  const { loader, report } = translation.workshop;
  const inFolder = (folder: string) =>
    loader.names(folder, top.document.file).filter((name) => /^brief[-_ ]?\d.*\.md$/i.test(name));
  const folder = folders.find((each) => inFolder(each).length > 0) ?? "";
  const numberOf = (name: string): string => /\d+[a-z]?(?![a-z])|\d+/i.exec(name)?.[0].replace(/^0+(?=\d)/, "") ?? "";
  const names = folder
    ? inFolder(folder).sort((a, b) => numberOf(a).localeCompare(numberOf(b), "en", { numeric: true }))
    : [];
  const shown = top.document.file.replace(/[^/]*$/, () => folder);
  const briefs = names.map((name) => {
    const { front = "", body: text } = splitFrontMatter(translation.text(`${folder}/${name}`, top) ?? "");
    const document: Document = { file: `${shown}/${name}`, text: front, syntax: "yaml" };
    const place = { document, path: [] };
    const { values, placeOf, from } = translation.read(report.parse(document), place, {
      name: "a brief's front matter",
      fields: {
        convoy: TEXT,
        brief_number: ANYTHING,
        depends_on: z.array(ANYTHING, "a list of briefs"),
        files: TEXTS,
        deletes: TEXTS,
        recommended_model: TEXT,
        cross_brief_commitments: ANYTHING,
      },
      slight: ["convoy", "brief_number", "cross_brief_commitments"],
      dropped: { model_tier: "" },
    });
    const { files, deletes = [], cross_brief_commitments: promises } = values;
    return {
      ...{ place, folder: shown, id: `brief-${numberOf(name)}`, model: from("recommended_model") },
      after: (values.depends_on ?? []).map((each) => `brief-${numberOf(String(each))}`),
      afterPlace: placeOf("depends_on"),
      title: headingOf(text) ?? excerpt(name.replace(/\.md$/i, ""), 200),
      files: at(placeOf("files"), files?.length ? [...files, ...deletes] : undefined),
      text: paragraphs(
        text,
        deletes.length > 0 ? `Delete ${deletes.join(", ")}.` : undefined,
        promises ? `Its commitments to other briefs: ${JSON.stringify(promises)}` : undefined,
      ),
    };
  });
  const { order, cycles } = dependencyOrder(briefs, ({ after }) => briefs.filter(({ id }) => after.includes(id)));
  for (const [first] of cycles)
    if (first) report.error(first.afterPlace, "This brief depends, through others, on itself.");
  for (const { after, afterPlace } of briefs)
    for (const id of after.filter((each) => !briefs.some((brief) => brief.id === each)))
      report.error(afterPlace, `There is no ${id}.`);
  return order;
}
