import type { Compilation } from "../read/compilation.ts";
import { type Document, documentOf, isTable, parseDocument, type Table } from "../syntax/document.ts";
import type { SourceFile } from "../syntax/loader.ts";
import { GiveUp, type Place, within } from "../syntax/problems.ts";
import { SyntaxFault } from "../syntax/syntax-fault.ts";
import type { Path } from "../syntax/toml-offsets.ts";
import { asYaml } from "../syntax/yaml.ts";
import { keptAsText } from "../values/variables.ts";
import { splitFrontMatter } from "./front-matter.ts";
import { fromMarkdown } from "./markdown.ts";
import { fromOpenCastle } from "./opencastle.ts";
import { fromPipeline } from "./pipeline.ts";
import { fromSeries } from "./series.ts";
import { Sourced, Translation, type Translator } from "./translation.ts";

const FORMATS =
  "Write a formula in TOML or JSON. Of other tools' files, convoy reads series, tasks, pipelines and Markdown convoys.";
const FORMAT_KEY = /^[ \t[{]*["']?(?:series|prs|tasks|pipelines)["']?[ \t]*[\].=:]|"(?:series|prs|tasks|pipelines)"/im;

/** Translates another tool's file, or returns undefined for a formula. The format is detected from the content. */
export function translate({ file, text, part }: SourceFile, compilation: Compilation): Document | undefined {
  const { report } = compilation;
  const plain = documentOf(file, text);
  const { document, translator } = recognized(plain, compilation) ?? {};
  if (part !== undefined && translator !== fromPipeline)
    report.giveUp({ document: plain, path: [] }, `":${part}" names a pipeline, and this file has none.`);
  if (!document || !translator) return undefined;
  const top = { document, path: [] };
  const origins = new Map<string, Place>();
  const made = translator(report.parse(document) ?? giveUp(), top, new Translation(compilation, part));
  const formula = unwrapped(made, [], origins) as Table;
  const vars = { ...keptAsText(JSON.stringify([formula.description, formula.steps])), ...(formula.vars as Table) };
  const origin = (path: Path): Place => {
    const known = path.findLastIndex((_, index) => origins.has(path.slice(0, index + 1).join("\0"))) + 1;
    const place = origins.get(path.slice(0, known).join("\0"));
    return place ? within(place, ...path.slice(known)) : top;
  };
  const translated = { formula: Object.keys(vars).length > 0 ? { ...formula, vars } : formula, origin };
  return { ...document, syntax: "json", translated };
}

/** The names of a file's pipelines, limited to 100 because each is compiled separately. */
export function pipelinesIn({ file, text }: SourceFile): string[] {
  const { pipelines } = /^pipelines:/m.test(text) ? parsedOrEmpty(asYaml(documentOf(file, text))) : ({} as Table);
  return isTable(pipelines) ? Object.keys(pipelines).slice(0, 100) : [];
}

function giveUp(): never {
  throw new GiveUp();
}

function recognized(
  plain: Document,
  { report }: Compilation,
): { document: Document; translator: Translator } | undefined {
  const { file, text } = plain;
  const { front, body } = splitFrontMatter(text);
  if (front && !/^(?:tasks|pipelines|steps):/m.test(front))
    return { document: asYaml({ file, text: front }), translator: fromMarkdown(body) };

  const firstLine = /^[ \t]*[^\s#].*/m.exec(text)?.[0] ?? "";
  const isTomlOrJson = /^\s*(?:[[{/]|[\w."'-]+\s*=)/.test(firstLine);
  if (!isTomlOrJson && /\.(?:md|markdown)$/i.test(file)) {
    const message = "This Markdown file has no front matter, so it is no convoy.";
    report.giveUp({ document: plain, path: [] }, message, "To have it planned: convoy plan --file FILE");
  }
  const isNamedYaml = /\.ya?ml$/i.test(file);
  const isYaml =
    !isTomlOrJson && (isNamedYaml || (/^(?:---|%YAML|\s*[\w"'-]+ *:)/.test(firstLine) && FORMAT_KEY.test(text)));
  if (!isYaml && !FORMAT_KEY.test(text)) return undefined;

  const document = isYaml ? asYaml(plain) : plain;
  const raw = isYaml ? (report.parse(document) ?? giveUp()) : parsedOrEmpty(document);
  const translator = translatorFor(raw, isYaml);
  if (!translator && isYaml)
    report.giveUp({ document, path: [] }, "This YAML has neither tasks nor pipelines.", FORMATS);
  return translator && { document, translator };
}

/** A syntax error is ignored here, because it is reported when the file is read as a formula. */
function parsedOrEmpty(document: Document): Table {
  try {
    return parseDocument(document);
  } catch (error) {
    if (error instanceof SyntaxFault) return {};
    throw error;
  }
}

function translatorFor(raw: Table, isYaml: boolean): Translator | undefined {
  const keys = Object.keys(raw).map((key) => key.trim().toLowerCase());
  const has = (...some: string[]): boolean => some.some((key) => keys.includes(key));
  if (has("formula", "extends", "template", "legs", "advice")) return undefined;
  // A pipeline can have a file of its own. Its steps name agents, where a formula's have ids.
  if (has("steps"))
    return isYaml && Array.isArray(raw.steps) && !raw.steps.some((step) => isTable(step) && "id" in step)
      ? fromPipeline
      : undefined;
  if (has("series", "prs")) return fromSeries;
  if (has("tasks")) return fromOpenCastle;
  return has("pipelines") ? fromPipeline : undefined;
}

/** Unwraps `Sourced` values, noting their places, and drops empty ones. An empty `tools` is a limit, so it stays. */
function unwrapped(made: unknown, path: Path, origins: Map<string, Place>): unknown {
  if (made instanceof Sourced) {
    origins.set(path.join("\0"), made.place);
    return unwrapped(made.value, path, origins);
  }
  if (Array.isArray(made))
    return made.filter((item) => item !== undefined).map((item, index) => unwrapped(item, [...path, index], origins));
  if (!isTable(made)) return made;
  const entries = Object.entries(made).map(([key, value]) => [key, unwrapped(value, [...path, key], origins)] as const);
  const isEmpty = (value: unknown): boolean =>
    value === undefined ||
    value === "" ||
    ((isTable(value) || Array.isArray(value)) && Object.keys(value).length === 0);
  return Object.fromEntries(entries.filter(([key, value]) => !isEmpty(value) || (key === "tools" && value)));
}
