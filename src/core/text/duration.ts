const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const NUMBER = String.raw`(?:\d+(?:\.\d+)?|\.\d+)`;
const SECONDS = new RegExp(`^${NUMBER}$`);
const PART = new RegExp(`(${NUMBER}) ?(ms|s|m|h|d) ?`, "gy");
// bd stores nanoseconds in 64 bits, which end a little short of 300 years.
const LONGEST_MS = 100 * 365 * 86_400_000;

/** Longer delays overflow Node's timers, which then fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const DURATION_HELP = "seconds (0.5) or a number with units (90s, 5m, 1h30m, 2d)";

/** Milliseconds, or undefined if the text is no duration. */
export function parseDuration(written: string | number): number | undefined {
  const text = String(written).trim().toLowerCase();
  const parts = [...(SECONDS.test(text) ? `${text}s` : text).matchAll(PART)];
  if (parts.length === 0 || parts.map(([part]) => part).join("").length < text.length) return undefined;
  const ms = parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
  return ms <= LONGEST_MS ? Math.round(ms) : undefined;
}

/** The two largest units, as in `1h30m`. */
export function formatDuration(ms: number): string {
  if (ms > 0 && ms < 1000) return `${Math.round(ms) / 1000}s`;
  const seconds = Math.max(0, Math.round(ms / 1000));
  const parts = [
    [Math.floor(seconds / 86_400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "m"],
    [seconds % 60, "s"],
  ] as const;
  const first = parts.findIndex(([amount]) => amount > 0);
  if (first < 0) return "0s";
  return parts
    .slice(first, first + 2)
    .filter(([amount]) => amount > 0)
    .map(([amount, unit]) => `${amount}${unit}`)
    .join("");
}

export function isoTime(ms: number): string {
  return new Date(ms).toISOString();
}

/** bd keeps whole seconds. Using the end of the second keeps timers from ending early, and events in order. */
export function latestMeaning(time: string): number {
  return Date.parse(time) + (time.includes(".") ? 0 : 999);
}

/** A timeout setting in milliseconds, where 0 means none. */
export const timeoutMsOf = (setting: string | number): number => parseDuration(setting) || Number.POSITIVE_INFINITY;
