import { useEffect, useState } from "preact/hooks";

const POLL_MS = 500;

export class Refusal extends Error {
  constructor(
    message: string,
    readonly hint?: string,
    /** True if the server is gone, or was restarted with a new token. */
    readonly isOffline = false,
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
  const { error } = (await response.json()) as { error: { message: string; hint: string } };
  throw new Refusal(error.message, error.hint);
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

export const convoyPath = (mol: string): string => `convoys/${encodeURIComponent(mol)}`;
export const stepPath = (mol: string, step: string): string => `${convoyPath(mol)}/steps/${encodeURIComponent(step)}`;
