const LONGEST_LINE = 2_000_000;

/** Hands on whole lines, many at a time, so that no secret and no event is cut in two. */
export function inLines(take: (lines: string) => void): [add: (chunk: string) => void, flush: () => void] {
  let pending = "";
  const emit = (text: string): void => {
    const lines = pending + text;
    pending = "";
    if (lines !== "") take(lines);
  };
  const add = (chunk: string): void => {
    const end = chunk.lastIndexOf("\n") + 1;
    if (end > 0) emit(chunk.slice(0, end));
    pending += chunk.slice(end);
    if (pending.length > LONGEST_LINE) emit("");
  };
  return [add, () => emit("")];
}
