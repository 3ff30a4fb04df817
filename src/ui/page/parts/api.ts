import { createContext } from "preact";
import { useEffect, useState } from "preact/hooks";

const POLL_MS = 500;
/** A server that is suspended neither answers nor refuses. */
const SILENCE_MS = 3000;

export class Refusal extends Error {
  constructor(
    message: string,
    readonly hint?: string,
    /** True if the server is gone, or was restarted with a new token. */
    readonly isOffline = false,
    readonly code?: string,
  ) {
    super(message);
  }
}

async function ask(path: string, init: RequestInit): Promise<Response> {
  const response = await fetch(`api/${path}`, init).catch(() => undefined);
  if (!response || response.status === 403) {
    throw new Refusal("convoy ui has ended, so this page is out of date.", "convoy ui", true);
  }
  if (response.ok || response.status === 304) return response;
  const { error } = (await response.json()) as { error: { message: string; hint: string; code: string } };
  throw new Refusal(error.message, error.hint, false, error.code);
}

const asRefusal = (error: unknown): Refusal => (error instanceof Refusal ? error : new Refusal(String(error)));
const changes = new EventTarget();

export async function post<T>(path: string, body: object = {}): Promise<T> {
  try {
    return (await (await ask(path, { method: "POST", body: JSON.stringify(body) })).json()) as T;
  } finally {
    changes.dispatchEvent(new Event("change"));
  }
}

export interface Live<T> {
  data?: T;
  refusal?: Refusal;
}

/** Asks once, for what does not change or is wanted as it is now. */
export function useOnce<T>(path: string): Live<T> {
  const [live, setLive] = useState<Live<T> & { path?: string }>({});
  useEffect(() => {
    ask(path, {})
      .then(async (response) => setLive({ path, data: (await response.json()) as T }))
      .catch((error: unknown) => setLive({ path, refusal: asRefusal(error) }));
  }, [path]);
  return live.path === path ? live : {};
}

/** Polls the server. A browser keeps only six connections to one server, and a stream in each tab would use them up. */
export function useLive<T>(path: string): Live<T> {
  const [live, setLive] = useState<Live<T> & { path?: string }>({});
  useEffect(() => {
    const ended = new AbortController();
    let wake = (): void => {};
    changes.addEventListener("change", () => wake(), { signal: ended.signal });
    const follow = async (): Promise<void> => {
      let [etag, data] = ["", undefined as T | undefined];
      while (!ended.signal.aborted) {
        let next: Live<T> | undefined;
        let isLate = false;
        const watchdog = setTimeout(() => {
          isLate = true;
          const refusal = new Refusal("convoy ui does not answer, so this page may be out of date.", undefined, true);
          if (!ended.signal.aborted) setLive({ data, refusal, path });
        }, SILENCE_MS);
        try {
          const response = await ask(path, { headers: { "if-none-match": etag } });
          if (response.ok) {
            [etag, data] = [response.headers.get("etag") ?? "", (await response.json()) as T];
            next = { data };
          }
        } catch (error) {
          etag = "";
          next = { data, refusal: asRefusal(error) };
        }
        clearTimeout(watchdog);
        if (isLate) next ??= { data };
        if (next && !ended.signal.aborted) setLive({ ...next, path });
        await new Promise<void>((resolve) => {
          wake = resolve;
          setTimeout(resolve, POLL_MS);
        });
      }
    };
    void follow();
    return () => ended.abort();
  }, [path]);
  return live.path === path ? live : {};
}

/** When the page stopped being live. Until it is again, its clocks stand at that time. */
export const FrozenAt = createContext<number | undefined>(undefined);

export const convoyPath = (mol: string): string => `convoys/${encodeURIComponent(mol)}`;
export const stepPath = (mol: string, step: string): string => `${convoyPath(mol)}/steps/${encodeURIComponent(step)}`;
