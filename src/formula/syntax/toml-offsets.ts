export type Path = readonly (string | number)[];

/** Calls back with where each table, key and array item begins. The text must be valid TOML. */
export function scanToml(text: string, found: (path: Path, offset: number) => void): void {
  // The parser keeps no positions, and one that does needs many times a large file's size in memory.
  let at = 0;
  const take = (pattern: RegExp): string => {
    pattern.lastIndex = at;
    const [match = ""] = pattern.exec(text) ?? [];
    at += match.length;
    return match;
  };
  const skipBlank = (): void => {
    while (take(/\s+|#[^\n]*/y));
  };

  const string = (): string => {
    const quote = take(/"""|'''|["']/y);
    const start = at;
    while (at < text.length && !text.startsWith(quote, at)) at += quote[0] === '"' && text[at] === "\\" ? 2 : 1;
    const content = text.slice(start, at);
    // A long string may end in up to two quotes of its own.
    take(quote.length === 1 ? /./y : quote[0] === '"' ? /"{3,5}/y : /'{3,5}/y);
    return content;
  };
  const key = (): string[] => {
    const parts: string[] = [];
    do {
      take(/[ \t]*/y);
      parts.push(text[at] === '"' || text[at] === "'" ? string() : take(/[^\s.=\]]+/y));
    } while (take(/[ \t]*\./y));
    return parts;
  };
  const pair = (table: Path): void => {
    const start = at;
    const path = [...table];
    for (const part of key()) {
      path.push(part);
      found(path, start);
    }
    take(/\s*=\s*/y);
    value(path);
  };
  const value = (path: Path): void => {
    const opener = text[at];
    if (opener === '"' || opener === "'") string();
    else if (opener !== "[" && opener !== "{") take(/[^,\]}#\n]+|[\s\S]/y);
    else {
      at++;
      for (let index = 0; at < text.length; index++) {
        skipBlank();
        if (take(/[\]}]/y)) return;
        if (opener === "{") pair(path);
        else {
          found([...path, index], at);
          value([...path, index]);
        }
        skipBlank();
        take(/,/y);
      }
    }
  };

  const lastIndexes = new Map<string, number>();
  const header = (isArray: boolean, start: number): Path => {
    const parts = key();
    const path: (string | number)[] = [];
    for (const [position, part] of parts.entries()) {
      path.push(part);
      found(path, start);
      const name = path.join("\0");
      if (isArray && position === parts.length - 1) lastIndexes.set(name, (lastIndexes.get(name) ?? -1) + 1);
      const index = lastIndexes.get(name);
      if (index === undefined) continue;
      path.push(index);
      found(path, start);
    }
    take(/\s*\]+/y);
    return path;
  };

  let table: Path = [];
  for (skipBlank(); at < text.length; skipBlank()) {
    const start = at;
    const brackets = take(/\[{1,2}/y);
    if (brackets) table = header(brackets.length === 2, start);
    else pair(table);
  }
}
