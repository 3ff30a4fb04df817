import { useEffect, useState } from "preact/hooks";

/** What is on show. It is kept in the address, so that Back, a reload and a link all work. */
export interface Place {
  mol?: string;
  view?: string;
  step?: string;
  tab?: string;
}

export function linkTo(place: Place): string {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
}

const current = (): Place => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function usePlace(): Place {
  const [place, setPlace] = useState(current);
  useEffect(() => {
    const update = (): void => setPlace(current());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return place;
}
