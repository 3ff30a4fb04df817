import { Lexer, type MarkedToken, type Token } from "marked";
import { type ComponentChildren, h, type JSX } from "preact";
import { useMemo } from "preact/hooks";

// Tokens become elements, and no text is ever parsed as HTML. What has no element here is shown as it was written,
// so nothing in a result can be hidden from the person who approves it.

function render(tokens: Token[] = []): ComponentChildren {
  return (tokens as MarkedToken[]).map((token) => {
    switch (token.type) {
      case "space":
        return null;
      case "paragraph":
        return h("p", null, render(token.tokens));
      case "heading":
        return h("p", { class: "heading" }, render(token.tokens));
      case "strong":
      case "em":
        // Underscores are kept as text, so that a name such as __init__.py is not shown as emphasis.
        return token.raw.startsWith("_") ? token.raw : h(token.type, null, render(token.tokens));
      case "del":
        return token.raw.startsWith("~~") ? h("del", null, render(token.tokens)) : token.raw;
      case "blockquote":
        return h(token.type, null, render(token.tokens));
      case "text":
        return token.tokens ? render(token.tokens) : token.raw;
      case "codespan":
        return h("code", null, token.text);
      case "code":
        return h("pre", null, /\s/.test(token.lang ?? "") ? token.raw : token.text);
      case "br":
      case "hr":
        return h(token.type, null);
      case "list": {
        const items = token.items.map((item) => h("li", null, render(item.tokens)));
        return token.ordered ? h("ol", { start: Number(token.start) }, items) : h("ul", null, items);
      }
      case "table": {
        // The parser drops the cells that a row has too many.
        const cellsIn = (line: string): number =>
          line
            .trim()
            .replace(/^\||\|$/g, "")
            .split(/(?<!\\)\|/).length;
        if (token.raw.split("\n").some((line) => cellsIn(line) > token.header.length)) return h("pre", null, token.raw);
        const row = (tag: "th" | "td", cells: typeof token.header) =>
          h("tr", null, ...cells.map((cell) => h(tag, null, render(cell.tokens))));
        const rows = token.rows.map((cells) => row("td", cells));
        return h("table", null, h("tbody", null, row("th", token.header), rows));
      }
      case "link": {
        if (!/^https?:\/\//i.test(token.href) || token.title) return token.raw;
        const link = h("a", { href: token.href, target: "_blank", rel: "noopener noreferrer" }, token.href);
        // The address is always shown, since a link's text could name another place than it leads to.
        return token.text === token.href ? link : [render(token.tokens), " (", link, ")"];
      }
      case "html":
      case "def":
        return h(token.type === "def" || token.block ? "p" : "span", { class: "raw" }, token.raw);
      default:
        return token.raw;
    }
  });
}

export function Text({ text, isVerbatim = false }: { text: string; isVerbatim?: boolean }): JSX.Element {
  const content = useMemo(() => {
    try {
      return isVerbatim ? undefined : render(Lexer.lex(text, { gfm: true, breaks: true }));
    } catch {
      // Markdown that is nested too deep to parse is shown as plain text.
      return undefined;
    }
  }, [text, isVerbatim]);
  return content ? <div class="text">{content}</div> : <pre>{text}</pre>;
}
