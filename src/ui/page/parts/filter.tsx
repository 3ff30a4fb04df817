import type { JSX } from "preact";
import { useKept } from "./kept.ts";

export interface Filter {
  words: string;
  /** A key of the choices, or "" for all. */
  state: string;
}

const NO_FILTER: Filter = { words: "", state: "" };
export const filterName = (list: string): string => `filter ${list}`;
export const useFilter = (list: string): [Filter, (filter: Filter) => void] => useKept(filterName(list), NO_FILTER);
export const isFiltering = ({ words, state }: Filter): boolean => words.trim() !== "" || state !== "";

/** Whether an item is in one of these states, and has each of the words in one of these texts. */
export function passes({ words, state }: Filter, states: string[], texts: (string | undefined)[]): boolean {
  const text = texts.join("\n").toLowerCase();
  return (
    (state === "" || states.includes(state)) &&
    words
      .toLowerCase()
      .split(/\s+/)
      .every((word) => text.includes(word))
  );
}

export function FilterBar(props: {
  list: string;
  what: string;
  choices: Record<string, string>;
  found: string;
}): JSX.Element {
  const [filter, setFilter] = useFilter(props.list);
  return (
    <search class="filter">
      <input
        type="search"
        data-key="/"
        aria-label={`Search ${props.what}`}
        placeholder={`Search ${props.what}`}
        value={filter.words}
        onInput={({ currentTarget }) => setFilter({ ...filter, words: currentTarget.value })}
      />
      <select
        aria-label={`Filter ${props.what}`}
        value={filter.state}
        onChange={({ currentTarget }) => setFilter({ ...filter, state: currentTarget.value })}
      >
        {Object.entries({ "": "All", ...props.choices }).map(([state, word]) => (
          <option key={state} value={state}>
            {word}
          </option>
        ))}
      </select>
      {isFiltering(filter) && (
        <span class="muted" role="status">
          {props.found}{" "}
          <button type="button" class="plain" onClick={() => setFilter(NO_FILTER)}>
            Show all
          </button>
        </span>
      )}
    </search>
  );
}
