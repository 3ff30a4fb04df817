import type { AgentEvent } from "../agents/port/adapter.ts";
import { ADAPTERS } from "../agents/registry.ts";
import type { Activity } from "../agents/session/session.ts";
import { eventsIn } from "../agents/transcript.ts";
import type { Usage } from "../core/model/records.ts";
import { costOf, formatUsd, isFree, totalOf } from "../core/policy/usage.ts";
import { gistOfRequest, SHELL } from "../core/talk/requests.ts";
import { formatDuration } from "../core/text/duration.ts";
import { count, excerpt } from "../core/text/wording.ts";
import type { AttemptEntry, LedgerEntry } from "../run/records/ledger.ts";
import { printableCopy, printableOutput } from "./output.ts";
import { glyph, oneLine, renderCheck, style } from "./style.ts";

type Source = Pick<AttemptEntry, "folder" | "mol" | "step" | "kind">;

const TOOL_OUTPUT_LINES = 5;
const clock = (time: string): string => new Date(time).toLocaleTimeString("sv-SE");

export function labelOf({ mol, step }: Pick<Source, "mol" | "step">, withMol: boolean): string {
  return oneLine(step ? `${withMol ? `${mol} ` : ""}${step.key}` : mol);
}

export function renderSpending({ ms, costUsd, estimated, agent }: Usage): string {
  const time = formatDuration(ms < 1000 ? Math.max(100, Math.round(ms / 100) * 100) : ms);
  return costUsd === undefined || isFree(agent) ? time : `${time}, ${estimated ? "~" : ""}${formatUsd(costUsd)}`;
}

export function renderWho(entry: Pick<AttemptEntry, "agent" | "model" | "attempt" | "mostAttempts">): string {
  const { agent, model, attempt, mostAttempts } = entry;
  return oneLine(
    [agent, model].filter(Boolean).join(" ") + (attempt > 1 ? `, attempt ${attempt} of ${mostAttempts}` : ""),
  );
}

function renderEnd(entry: AttemptEntry<"attempt_ended">, label: string): string {
  const { outcome, detail, notBefore, usage, reviews = [], attempt, mostAttempts, at } = entry;
  const total = totalOf([usage, ...reviews]);
  const spent = style.dim(
    `(${renderSpending({ ...usage, ...reviews[0], ...total, costUsd: costOf(total) ?? undefined })})`,
  );
  const again =
    notBefore && Date.parse(notBefore) > Date.parse(at)
      ? ` Again at ${new Date(notBefore).toLocaleString("sv-SE").replace(`${new Date(at).toLocaleDateString("sv-SE")} `, "")}, in ${formatDuration(Date.parse(notBefore) - Date.parse(at))}.`
      : "";
  const why = excerpt(oneLine(detail), 400).replace(/[^.?!…]$/, (last) => (again ? `${last}.` : last));
  if (outcome === "done") return `${glyph("done")} ${label} ${spent}  ${excerpt(detail, 100)}`;
  if (outcome === "asked") return `${style.magenta("?")} ${label} asks ${spent}  ${why}`;
  if (outcome === "failed")
    return `${glyph("failed")} ${label} failed${mostAttempts > 1 ? `, attempt ${attempt} of ${mostAttempts}` : ""} ${spent}  ${why}${again}`;
  return `${style.yellow("‖")} ${label} ${outcome === "limited" ? "paused" : outcome} ${spent}  ${why}${again}`;
}

/** Renders a ledger entry with its line end. An entry that is not shown gives "". */
export function renderEntry(raw: LedgerEntry, withMol: boolean): string {
  const entry = printableCopy(raw);
  const line = (text: string): string => `${style.dim(clock(entry.at))} ${text}\n`;
  switch (entry.event) {
    case "convoy_taken":
      return line(`${entry.run} took ${style.bold(entry.mol)}  ${oneLine(entry.title)}`);
    case "attempt_started":
      return line(`${glyph("in_progress")} ${labelOf(entry, withMol)} started ${style.dim(`(${renderWho(entry)})`)}`);
    case "attempt_ended":
      return [
        ...(entry.checks ?? []).map((check) => `  ${labelOf(entry, withMol)}: ${renderCheck(check)}`),
        renderEnd(entry, labelOf(entry, withMol)),
      ]
        .map(line)
        .join("");
    case "request": {
      const verdict = { allowed: "may", denied: "may not", referred: "needs a person to" }[entry.verdict];
      return line(
        `  ${labelOf(entry, withMol)} ${verdict} ${entry.tool === SHELL ? "run" : `use ${oneLine(entry.tool)}`}: ${gistOfRequest(entry, 160)}  ${style.dim(oneLine(entry.why))}`,
      );
    }
    case "gate_ready":
      return line(
        `${style.magenta("◆")} ${labelOf({ mol: entry.mol, step: entry }, withMol)} waits for a person  ${oneLine(entry.title)}`,
      );
    case "convoy_left":
      return line(`${entry.mol} is ${entry.verdict}  ${oneLine(entry.detail)}`);
    case "warning":
      return line(`warning: ${oneLine(entry.message)}`);
    case "run_ended":
      return entry.error ? line(style.red(`${entry.run} ended with an error: ${oneLine(entry.error)}`)) : "";
    case "run_started":
      return "";
  }
}

/** Makes workers' output readable. Every line is marked, so that none can pose as convoy's own. */
export class ActivityRenderer {
  #partial: { source: Source; text: string } | undefined;

  constructor(
    private readonly labelled: boolean,
    private readonly mask = (text: string): string => text,
  ) {}

  /** Renders raw text from a worker's log. */
  output(source: Source, text: string): string {
    const adapter = source.kind && ADAPTERS[source.kind];
    if (!adapter) return this.activity(source, text);
    return text
      .split("\n")
      .map((line) => (line === "" ? "" : this.activity(source, eventsIn(line, adapter) ?? line)))
      .join("");
  }

  activity(source: Source, activity: Activity): string {
    if (typeof activity === "string") return this.flush() + this.#lines(source, activity);
    return activity.map((event) => this.#event(source, event)).join("");
  }

  /** Renders the streamed text that was held back until another event came. */
  flush(): string {
    const partial = this.#partial;
    this.#partial = undefined;
    return partial ? this.#lines(partial.source, partial.text) : "";
  }

  #event(source: Source, event: AgentEvent): string {
    if (event.is === "text" && event.partial) {
      const before = this.#partial?.source.folder === source.folder ? "" : this.flush();
      this.#partial = { source, text: (this.#partial?.text ?? "") + event.text };
      return before;
    }
    const held = this.flush();
    if (event.is === "text") return held + this.#lines(source, event.text);
    if (event.is === "tool")
      return held + this.#lines(source, `▸ ${event.name}: ${event.input.slice(0, 2000)}`, style.cyan);
    if (event.is === "fault") return held + this.#lines(source, `! ${event.fault.text}`, style.yellow);
    if (event.is !== "toolEnd") return held;
    if (event.denied !== undefined) return held + this.#lines(source, `  denied ${event.denied}`, style.yellow);
    const lines = (event.output ?? "").trimEnd().split("\n");
    const more = lines.length > TOOL_OUTPUT_LINES ? [`… ${count(lines.length - TOOL_OUTPUT_LINES, "more line")}`] : [];
    const shown = [...lines.slice(0, TOOL_OUTPUT_LINES), ...more].map((line) => `  ${this.mask(line).slice(0, 200)}`);
    return held + this.#lines(source, shown.join("\n"), style.dim);
  }

  #lines(source: Source, text: string, paint = (line: string): string => line): string {
    if (text.trim() === "") return "";
    const bar = style.dim(`${" ".repeat(9)}${this.labelled ? `${printableOutput(labelOf(source, false))} ` : ""}│`);
    return printableOutput(this.mask(text))
      .replace(/\n$/, "")
      .split("\n")
      .map((line) => `${bar} ${paint(line)}\n`)
      .join("");
  }
}
