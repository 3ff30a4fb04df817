import { basename } from "node:path";
import type { Key } from "node:readline";
import type { CurrentMolecule } from "../../core/model/molecule.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { type Action, act } from "../../present/board/actions.ts";
import { Attempts } from "../../present/board/attempts.ts";
import type { Feed } from "../../present/board/feed.ts";
import { convoyView, limitsAmong } from "../../present/board/views.ts";
import { asConvoyError } from "../../present/failure.ts";
import { spaced, style, widthOf } from "../../present/style.ts";
import { Alarm } from "../../system/alarm.ts";
import type { Context } from "../../transactions/context.ts";
import { compose } from "./frame.ts";
import { type Pane, paneFor } from "./pane.ts";
import { type Prompt, promptsFor } from "./prompts.ts";
import { needsPerson, plain, type Row, renderRow, stepRows } from "./rows.ts";
import { scopeOf } from "./scope.ts";
import { Terminal } from "./terminal.ts";

const FRAME_MS = 250;
const NO_PANE: Pane = { paneTitle: "", pane: "", fromEnd: false };
const EMPTY: Pane = {
  ...NO_PANE,
  paneTitle: "No convoy yet",
  pane: "One appears here when it is poured. Try: convoy run tour --follow",
};

/** `convoy watch`: what is selected, and what each key does. */
export class Viewer {
  readonly #attempts: Attempts;
  readonly #alarm = new Alarm();
  readonly #terminal = new Terminal(
    (key, isPasted) => this.#onKey(key, isPasted),
    () => this.#draw(),
  );
  #rows: Row[] = [];
  #selected = 0;
  /** Until a key moves it, the selection follows the steps that need a person or are being worked on. */
  #follows = true;
  #pane: Pane & { id?: string } = NO_PANE;
  #wantsDetails = false;
  #scroll = 0;
  #prompt: Prompt | undefined;
  readonly #drafts = new Map<string | undefined, string>();
  #notice = "";
  /** The convoy that the notice is about. */
  #actedOn: string | undefined;
  #isOver = false;

  static async of(feed: Feed, name: string | undefined, openContext: () => Promise<Context>): Promise<Viewer> {
    return new Viewer(feed, await scopeOf(feed, name), openContext);
  }

  private constructor(
    private readonly feed: Feed,
    private readonly scope: () => Promise<CurrentMolecule[]>,
    private readonly openContext: () => Promise<Context>,
  ) {
    this.#attempts = new Attempts(feed.context.workspace);
  }

  close(): void {
    this.#terminal.giveBack();
  }

  async run(): Promise<void> {
    while (!this.#isOver) {
      await this.feed.wanted();
      this.#list(await this.scope());
      const row = this.#rows[this.#selected];
      this.#draw();
      // While a question is being answered, its text stays as it was shown.
      if (!this.#prompt || this.#pane.id !== row?.id) {
        const pane = row ? await paneFor(this.feed, this.#attempts, row, this.#wantsDetails) : EMPTY;
        this.#pane = { ...pane, id: row?.id };
        this.#draw();
      }
      await this.#alarm.sleep(FRAME_MS);
    }
  }

  #list(molecules: CurrentMolecule[]): void {
    const id = this.#rows[this.#selected]?.id;
    this.#rows = molecules.flatMap((molecule) => {
      const convoy = {
        ...convoyView(molecule, this.feed.context.config, this.feed.runs),
        unmerged: this.feed.unmergedOf(molecule.id),
      };
      return [{ id: molecule.id, molecule, convoy }, ...stepRows(molecule, convoy)];
    });
    const isSame = (row: Row): boolean => row.id === id;
    const isBusy = ({ step }: Row): boolean => step?.claim !== undefined;
    const priorities = [
      (row: Row) => isSame(row) && needsPerson(row),
      ({ step }: Row) => step?.kind === "human" && step.state === "ready",
      needsPerson,
      (row: Row) => isSame(row) && isBusy(row),
      isBusy,
    ];
    const wanted = this.#follows && !this.#prompt ? [...priorities, isSame] : [isSame];
    this.#selected = wanted.map((is) => this.#rows.findIndex(is)).find((place) => place >= 0) ?? 0;
    if (this.#rows[this.#selected]?.id !== id) this.#scroll = 0;
  }

  #draw(): void {
    const [rows, prompt] = [this.#rows, this.#prompt];
    const row = rows[this.#selected];
    const stepKeys = rows.map(({ step }) => step?.key ?? "");
    const keyWidth = widthOf(stepKeys, 20);
    const needs = rows.filter(needsPerson).length;
    const trouble = this.feed.trouble ?? [...this.feed.unreadable.values()][0];
    const { lines, scroll } = compose(
      {
        ...(this.#pane.id === row?.id ? this.#pane : NO_PANE),
        heading: spaced(
          style.bold("convoy"),
          plain(basename(this.feed.context.workspace.root)),
          needs > 0 && style.magenta(`◆ ${needs} for you`),
          ...limitsAmong(rows.flatMap(({ convoy, step }) => (step ? [] : convoy))).map(({ agent, until }) =>
            style.yellow(
              `${plain(agent)} is at its limit for ${formatDuration(Math.max(1000, Date.parse(until) - Date.now()))}`,
            ),
          ),
          trouble && style.red(plain(trouble.message)),
        ),
        rows: rows.map((each) => () => renderRow(each, keyWidth)),
        selected: this.#selected,
        scroll: this.#scroll,
        notice: prompt ? `${style.bold(prompt.question)} ${plain(prompt.text)}█` : this.#noticeNow(),
        keys: this.#keys(row, needs)
          .map(([key, label]) => `${style.bold(key)} ${style.dim(label)}`)
          .join("  "),
      },
      this.#terminal.size,
    );
    if (this.#pane.id === row?.id) this.#scroll = scroll;
    this.#terminal.draw(lines);
  }

  /** What the notice says of going on is true only for as long as the convoy stands still. */
  #noticeNow(): string {
    const { halt, canResume } = this.#rows.find(({ id }) => id === this.#actedOn)?.convoy ?? {};
    if (!halt || this.#notice === "") return this.#notice;
    return `${this.#notice} Nothing is running. To go on: ${canResume ? `convoy resume ${this.#actedOn}` : halt.hint}`;
  }

  #keys(row: Row | undefined, needs: number): [key: string, label: string][] {
    if (this.#prompt)
      return this.#prompt.isYesOrNo
        ? [
            ["y", "yes"],
            ["n", "no"],
          ]
        : [
            ["Enter", "send"],
            ["Esc", "cancel"],
          ];
    const keys = [...(row ? promptsFor(row) : [])].map(([key, { label }]): [string, string] => [key, label]);
    if (this.#pane.hasLog) keys.push(["d", this.#wantsDetails ? "log" : "details"]);
    if (needs > Number(row && needsPerson(row))) keys.push(["Tab", "next for you"]);
    return [...keys, ["↑↓", "select"], ["q", "quit"]];
  }

  #onKey(key: Key, isPasted: boolean): void {
    if (key.ctrl && key.name === "c" && !this.#prompt) this.#isOver = true;
    else if (this.#prompt) this.#type(this.#prompt, key, isPasted);
    else if (!isPasted && !key.ctrl) this.#command(key.name ?? "");
    this.#draw();
    this.#alarm.ring();
  }

  #command(name: string): void {
    const row = this.#rows[this.#selected];
    const page = Math.ceil(this.#terminal.size.rows / 3) * (this.#pane.fromEnd ? -1 : 1);
    const later = this.#rows.findIndex((each, place) => place > this.#selected && needsPerson(each));
    const places = new Map([
      ...["up", "k"].map((each) => [each, Math.max(0, this.#selected - 1)] as const),
      ...["down", "j"].map((each) => [each, Math.min(this.#rows.length - 1, this.#selected + 1)] as const),
      ["home", 0],
      ["end", this.#rows.length - 1],
      ["tab", later < 0 ? this.#rows.findIndex(needsPerson) : later],
    ]);
    const place = places.get(name) ?? -1;
    this.#notice = "";
    if (place >= 0) [this.#selected, this.#follows, this.#scroll] = [place, false, 0];
    else if (name === "f") this.#follows = true;
    else if (name === "pagedown" || name === "space") this.#scroll += page;
    else if (name === "pageup") this.#scroll -= page;
    else if (name === "d") [this.#wantsDetails, this.#scroll] = [!this.#wantsDetails, 0];
    else if (name === "q") this.#isOver = true;
    else if (row) {
      const prompt = promptsFor(row).get(name)?.prompt;
      this.#prompt = prompt && { ...prompt, text: this.#drafts.get(prompt.draft) ?? "" };
    }
    this.#scroll = Math.max(0, this.#scroll);
  }

  #type(prompt: Prompt, { name, ctrl, sequence = "" }: Key, isPasted: boolean): void {
    const isEnter = name === "return" || name === "enter";
    if (prompt.isYesOrNo) {
      if (name === "y" && !isPasted) this.#answer(prompt);
      else this.#prompt = undefined;
    } else if (isEnter && isPasted) prompt.text += "\n";
    else if (isEnter) {
      if (prompt.text.trim() !== "" || !prompt.isRequired) this.#answer(prompt);
    } else if (name === "escape" || (ctrl && name === "c")) this.#prompt = undefined;
    else if (name === "backspace") prompt.text = [...prompt.text].slice(0, -1).join("");
    else if (ctrl && name === "u") prompt.text = "";
    else if (ctrl && name === "w") prompt.text = prompt.text.replace(/\S*\s*$/, "");
    else if (sequence === "\t" || !/\p{Cc}/u.test(sequence)) prompt.text += sequence;
    if (prompt.draft) this.#drafts.set(prompt.draft, prompt.text);
  }

  #answer(prompt: Prompt): void {
    const next = prompt.onAnswer(prompt.text);
    this.#prompt = "question" in next ? next : undefined;
    if ("action" in next) void this.#act(next, prompt);
  }

  async #act(action: Action, prompt: Prompt): Promise<void> {
    [this.#notice, this.#actedOn] = ["Working…", undefined];
    try {
      const { message } = await act(await this.openContext(), action);
      await this.feed.refresh();
      [this.#notice, this.#actedOn] = [plain(`${action.mol}: ${message}`), action.mol];
      this.#drafts.clear();
    } catch (thrown) {
      const { code, message } = asConvoyError(thrown);
      this.#notice = style.red(plain(message));
      // After a mistake such as a mistyped step, the prompt reopens with what was typed.
      if (["usage", "not_found", "too_large"].includes(code) && !prompt.isYesOrNo) {
        this.#prompt ??= { ...prompt, question: `${plain(message)} Try again:` };
      }
    }
    await this.feed.refresh();
    this.#alarm.ring();
  }
}
