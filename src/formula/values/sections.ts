export const FALSE_WORDS = ["", "false", "0", "no", "off"];

const TAG = /\{\{\s*(?:(#if\s+|#unless\s+|#|\^|\/)([\p{L}_][\p{L}\p{M}\p{N}_-]{0,100})|else)\s*\}\}/gu;

interface Section {
  /** The name in the tag that ends it. */
  end: string;
  isShown: boolean;
  before: string;
}

/**
 * Keeps or drops each section of mustache or handlebars: `{{#v}}…{{/v}}`, `{{^v}}…{{/v}}` and `{{#if v}}…{{else}}…{{/if}}`.
 * A text that has one with no end, or one about no variable, is another program's template and stays as it is.
 */
export function withSections(text: string, isSet: (name: string) => boolean | undefined): string {
  if (!/\{\{\s*[#^]/.test(text)) return text;
  const open: Section[] = [];
  let [current, from] = ["", 0];
  for (const { 0: tag, 1: written, 2: name = "", index } of text.matchAll(TAG)) {
    const [mark, inner] = [written?.trim(), open.at(-1)];
    current += text.slice(from, index);
    from = index + tag.length;
    if (mark !== undefined && mark !== "/") {
      const value = isSet(name);
      if (value === undefined) return text;
      const isShown = value !== (mark === "^" || mark === "#unless");
      open.push({ end: mark.slice(1) || name, isShown, before: current });
      current = "";
      continue;
    }
    if (!inner || (mark === "/" && inner.end !== name)) return text;
    current = inner.before + (inner.isShown ? current : "");
    open.pop();
    if (mark === "/") continue;
    open.push({ end: inner.end, isShown: !inner.isShown, before: current });
    current = "";
  }
  return open.length > 0 ? text : current + text.slice(from);
}
