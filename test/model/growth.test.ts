import fc from "fast-check";
import { expect, test } from "vitest";
import { long, rulesOn } from "../support/rig.ts";

const [MOST_ITEMS, ROUNDS] = [2, 2];
const LISTS = [[], ["a"], ["a", "b"], ["b", "c"], ["a", "b", "c"]];

/** What the docs say of a list, a copy for each item that is repeated until a review passes, and a last step. */
class Reference {
  list = undefined;
  /** Only those of the present list. */
  copies = [];
  made = 0;
  madeFor = undefined;
  isApproved = false;
  isOver = false;
  /** The one step that is claimed, and whether its inputs have been reopened. */
  held = undefined;

  constructor(readonly sequential: boolean) {}

  get isGrown() {
    return this.list !== undefined && this.madeFor === this.list;
  }

  get isAsking() {
    return this.list !== undefined && !this.isGrown && !this.held && this.list.length > MOST_ITEMS && !this.isApproved;
  }

  ready() {
    if (!this.list) return ["list"];
    if (!this.isGrown) return [];
    const open = this.copies.filter(({ at }) => at !== "passed");
    if (open.length === 0) return this.isOver ? [] : ["end"];
    const keys = open
      .slice(0, this.sequential ? 1 : undefined)
      .flatMap(({ key, at }) => (at === "failed" ? [] : `${key}.${at}`));
    return keys.filter((key) => key !== this.held?.key);
  }

  grow() {
    if (this.list && !this.isGrown) this.madeFor = undefined;
    if (!this.list || this.isGrown || this.held || this.isAsking) return;
    this.copies = this.list.map((item) => ({ key: `fix.${++this.made}`, item, at: "work", round: 1 }));
    this.madeFor = this.list;
  }

  copyOf = (step: string) => this.copies.find(({ key }) => step.startsWith(`${key}.`));

  reopenList() {
    Object.assign(this, { list: undefined, isApproved: false, isOver: false });
    if (this.held) this.held.isOutdated = true;
    for (const copy of this.copies)
      Object.assign(copy, { at: "work", round: ["passed", "failed"].includes(copy.at) ? 1 : copy.round });
  }

  /** Each move has its name, its command, and what it does here. */
  moves(text: string) {
    const done = (key, result) => ["done", key, "--result", result];
    const ofStep = (key) => {
      const copy = this.copyOf(key);
      if (key === "list")
        return LISTS.map((list) => [
          this.madeFor === list ? "the same list" : `a list of ${list.length}`,
          done(key, JSON.stringify(list)),
          () => Object.assign(this, { list }),
        ]);
      if (!copy) return [["the end", done(key, text), () => Object.assign(this, { isOver: true })]];
      if (copy.at === "work") {
        const hold = ["a claim", ["claim", key, "--as", "slow"], () => Object.assign(this, { held: { key } })];
        return [["work", done(key, text), () => Object.assign(copy, { at: "until" })], ...(this.held ? [] : [hold])];
      }
      const next = copy.round < ROUNDS ? { at: "work", round: copy.round + 1 } : { at: "failed" };
      return [
        ["a pass", done(key, `PASS: ${text}`), () => Object.assign(copy, { at: "passed" })],
        [`a block to ${next.at}`, done(key, `BLOCK: ${text}`), () => Object.assign(copy, next)],
      ];
    };
    const failed = this.isGrown ? this.copies.filter(({ at }) => at === "failed") : [];
    const { key, isOutdated } = this.held ?? {};
    const report = () => {
      if (!isOutdated) this.copyOf(key).at = "until";
      this.held = undefined;
    };
    return [
      ...this.ready().flatMap(ofStep),
      ...failed.map((copy) => [
        "a retry",
        ["retry", `${copy.key}.until`],
        () => Object.assign(copy, { at: "until", round: 1 }),
      ]),
      this.list && ["a rework", ["reopen", "list", "--reason", text], () => this.reopenList()],
      this.isAsking && ["a yes", ["approve", "GATE"], () => Object.assign(this, { isApproved: true })],
      this.isAsking && ["a no", ["reject", "GATE", "--reason", text], () => this.reopenList()],
      key && [isOutdated ? "a late report" : "a report", [...done(key, text), "--as", "slow"], report],
    ].filter(Boolean);
  }
}

test("random lists, reworks and verdicts give what the reference says", async () => {
  const reached = new Set();
  const game = async (sequential: boolean, dice: number[]) => {
    const rig = await rulesOn();
    const convoy = { for_each: "list", sequential, max_items: MOST_ITEMS, until: { review: true, max: ROUNDS } };
    const mol = await rig.pour([
      { id: "list" },
      { id: "fix", title: "{{item}}", convoy },
      { id: "end", needs: ["fix"] },
    ]);
    const reference = new Reference(sequential);
    const played = [];
    let gate = "";
    for (const [turn, die] of dice.entries()) {
      const all = reference.moves(`text ${turn}`);
      // Too many reworks would leave no game that gets far.
      const moves = all.filter(([name]) => name !== "a rework" || die % 3 === 0 || all.length === 1);
      const [name, args, effect] = moves[Math.floor(die / 3) % moves.length];
      played.push(args.join(" "));
      // A result that a rework took away counts again only under a new claim.
      if (args[0] === "done" && !args.includes("--as")) await rig.ok("claim", args[1], "--mol", mol);
      const { code } = await rig.json(...args.map((arg) => (arg === "GATE" ? gate : arg)), "--mol", mol);
      effect();
      reference.grow();
      reached.add(name);

      const answer = await rig.ok("next", mol);
      gate = answer.gates[0]?.id;
      const { state, ready, gates, step, inputs } = answer;
      expect(
        {
          isRefused: code !== 0,
          isOver: state === "complete",
          ready: ready.map(({ key }) => key),
          gates: gates.length,
        },
        played.join("\n"),
      ).toEqual({
        isRefused: name === "a late report" || name === "a block to failed",
        ...{ isOver: reference.isOver, ready: reference.ready(), gates: Number(reference.isAsking) },
      });
      const items = inputs.filter(
        ({ key, source }) => source === "item" || (!source && key.endsWith(".work") && step.key === "end"),
      );
      if (state === "step" && step.key !== "list")
        expect(items.map(({ title, result, source }) => (source ? result : title))).toEqual(
          step.key === "end" ? reference.list : [reference.copyOf(step.key).item],
        );
    }
  };
  const dice = fc.noBias(fc.array(fc.nat(), { minLength: 30, maxLength: 30 }));
  const seed = Number(process.env.CONVOY_TEST_SEED ?? 1);
  const numRuns = Number(process.env.CONVOY_TEST_RUNS ?? (long ? 60 : 12));
  await fc.assert(fc.asyncProperty(fc.boolean(), dice, game), { seed, numRuns, endOnFailure: true });
  expect([...reached]).toEqual(
    expect.arrayContaining([
      "the same list",
      "a late report",
      "a block to failed",
      "a retry",
      "a yes",
      "a no",
      "the end",
    ]),
  );
});
