import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

// What a person has typed or set outlasts a closed dialog, another view and a reload. It stays in this tab.

const changes = new EventTarget();

export function recall<T>(name: string, otherwise: T): T {
  return JSON.parse(sessionStorage.getItem(name) ?? "null") ?? otherwise;
}

/** With no value, it is forgotten. */
export function keep(name: string, value?: unknown): void {
  if (value === undefined) sessionStorage.removeItem(name);
  else sessionStorage.setItem(name, JSON.stringify(value));
  changes.dispatchEvent(new Event(name));
}

export function useKept<T>(name: string, otherwise: T): [T, (value?: T) => void] {
  const [, redraw] = useState({});
  useLayoutEffect(() => {
    const update = (): void => redraw({});
    changes.addEventListener(name, update);
    return () => changes.removeEventListener(name, update);
  }, [name]);
  return [recall(name, otherwise), (value) => keep(name, value)];
}

/** For an element that scrolls: it comes back where it was left, with the focus on the item that had it. */
export function useKeptPlace<T extends HTMLElement>(name: string): RefObject<T | null> {
  const ref = useRef<T>(null);
  useLayoutEffect(() => {
    const box = ref.current;
    if (!box) return;
    const { left = 0, top = 0, item } = recall<{ left?: number; top?: number; item?: string }>(`place ${name}`, {});
    const focused = item && box.querySelector<HTMLElement>(`[data-item][data-id="${CSS.escape(item)}"]`);
    if (focused && document.activeElement === document.body) focused.focus({ preventScroll: true });
    box.scrollTo(left, top);
    const save = (): void => {
      const now =
        box.querySelector<HTMLElement>("[data-item]:focus")?.dataset.id ?? recall(`place ${name}`, { item }).item;
      keep(`place ${name}`, { left: box.scrollLeft, top: box.scrollTop, item: now });
    };
    const ended = new AbortController();
    for (const event of ["scroll", "focusin"]) box.addEventListener(event, save, { signal: ended.signal });
    return () => ended.abort();
  }, [name]);
  return ref;
}

export const hasKeptPlace = (name: string): boolean => sessionStorage.getItem(`place ${name}`) !== null;
