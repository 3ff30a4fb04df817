import { parseDuration } from "../../core/text/duration.ts";

const MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ");
const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
const UNIT = "(?:ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)";

const STAMP = /\breset\w*(?:=| at )["']?(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)/gi;
const DELAY = new RegExp(
  `(?:again|retry|resets?)(?: will)? (?:in|after) ((?:\\d+(?:\\.\\d+)? ?${UNIT}(?![a-z]),? ?)+)`,
  "i",
);
const CLOCK =
  /(?:again at|resets?(?: at)?) (?:(?<month>[a-z]{3})[a-z]* (?<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?<year>\d{4}),? )?(?:at )?)?(?<hour>\d\d?)(?::(?<minute>\d\d))?\s?(?<half>am|pm)?(?: \(?(?<zone>UTC|[a-z]+(?:\/[\w+-]+)+)\)?)?/i;

/** Parses the time at which a rate limit ends from the CLI's message. */
export function resetTimeIn(text: string, now: number): number | undefined {
  const stamp = Date.parse([...text.matchAll(STAMP)].at(-1)?.[1] ?? "");
  if (!Number.isNaN(stamp)) return stamp;
  const delay = DELAY.exec(text)?.[1]?.replace(/ ?([a-z]+),?/gi, (_, unit: string) =>
    /^m(?:s|il)/i.test(unit) ? "ms" : unit.charAt(0),
  );
  const delayMs = delay === undefined ? undefined : parseDuration(delay);
  if (delayMs !== undefined) return now + delayMs;
  try {
    return clockTime(CLOCK.exec(text)?.groups ?? {}, now);
  } catch {
    // The message names a time zone that Node does not know.
    return undefined;
  }
}

function clockTime(
  { month, day, year, hour, minute, half, zone }: Record<string, string | undefined>,
  now: number,
): number | undefined {
  if (hour === undefined || (minute === undefined && half === undefined)) return undefined;
  const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === "pm" ? 12 : 0) : Number(hour);
  const today = new Date(now + offsetOf(zone, now));
  const at = (years: number, days: number): number => {
    const wall = Date.UTC(
      Number(year ?? today.getUTCFullYear() + years),
      month ? MONTHS.indexOf(month.toLowerCase()) : today.getUTCMonth(),
      Number(day ?? today.getUTCDate() + days),
      hours,
      Number(minute ?? 0),
    );
    // The message has no seconds, so the limit may last until the end of that minute.
    return wall - offsetOf(zone, wall - offsetOf(zone, wall)) + MINUTE_MS;
  };
  // A time within the past hour means that the reset is late, not that it is tomorrow.
  return at(0, 0) > now - DAY_MS / 24 ? at(0, 0) : at(month ? 1 : 0, 1);
}

function offsetOf(timeZone: string | undefined, at: number): number {
  const wall = new Date(at).toLocaleString("sv-SE", { timeZone });
  return Date.parse(`${wall.replace(" ", "T")}Z`) - Math.floor(at / 1000) * 1000;
}
