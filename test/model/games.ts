import fc from "fast-check";
import { MAX_REWORK, Reference, YES } from "./reference.ts";

const HOLDERS = ["ann", "bob", "cy"];
const MOVES_AFTER_THE_END = 2;
const RARE = "beside a gate";
const MOST_MISSES = 1000;
const PROGRESS = /^(?:(?:next|claim|done|approve|retry): accepted|done: and claim|done: outdated|retry: a gate)$/;

const graph = fc
  .array(
    fc.record({
      isGate: fc.nat(2).map((n) => n === 0),
      needs: fc.array(fc.nat(), { maxLength: 2 }),
      ownRework: fc.boolean(),
    }),
    { minLength: 4, maxLength: 6 },
  )
  .map((drawn) =>
    drawn.map(({ isGate, needs: picks, ownRework }, index) => {
      const needs = index === 0 ? [] : [...new Set(picks.map((pick) => `s${pick % index}`))];
      const convoy = { max_rework: MAX_REWORK, rework: ownRework ? needs[0] : undefined };
      return { id: `s${index}`, needs, ...(isGate && { type: "human", convoy }) };
    }),
  )
  .filter((steps) => steps.some(({ type, needs }) => type && needs.length > 0));

const turn = fc.record({
  aim: fc.oneof(
    { weight: 8, arbitrary: fc.constant("wanted") },
    { weight: 2, arbitrary: fc.constant("progress") },
    { weight: 2, arbitrary: fc.constant("accepted") },
    { weight: 2, arbitrary: fc.constant("any") },
  ),
  whichCase: fc.nat(),
  whichMove: fc.nat(),
});

/**
 * Games of a few convoys, each a random graph with its moves. A move costs a process, so a game is planned on the
 * reference alone, and only one that comes to every `wanted` case is played.
 */
export function games({ convoys, turns, wanted }) {
  const exactly = (arbitrary, length) => fc.array(arbitrary, { minLength: length, maxLength: length });
  const convoy = fc.record({ graph, turns: exactly(turn, turns), lastTurns: exactly(turn, MOVES_AFTER_THE_END) });
  let misses = 0;
  const isWorthPlaying = ({ missing }) => {
    misses = missing.size === 0 ? 0 : misses + 1;
    if (misses > MOST_MISSES)
      throw new Error(`No game comes to every case. The last lacked ${[...missing].join("; ")}`);
    return misses === 0;
  };
  return fc
    .noBias(exactly(convoy, convoys))
    .map((drawn) => {
      const missing = new Set(wanted);
      return { missing, game: drawn.map((each, index) => plan(each, index % 2 ? "complete" : "cancel", missing)) };
    })
    .filter(isWorthPlaying)
    .map(({ game }) => game);
}

function plan({ graph, turns, lastTurns }, ending, missing) {
  const reference = new Reference(graph);
  const moves = [];
  const make = (move) => {
    const { name, effect } = reference.judge(move);
    effect?.();
    missing.delete(name);
    moves.push(move);
  };
  const take = (each) => make(choose(reference, each, missing, moves.length));

  turns.forEach(take);
  if (ending === "cancel") make({ verb: "cancel", as: HOLDERS[0], text: "enough" });
  else while (!reference.isComplete()) take({ ...turns[moves.length % turns.length], aim: "progress" });
  lastTurns.forEach(take);
  return { graph, moves };
}

/** First a case and then a move of it, or the many ways to be refused would crowd out all else. */
function choose(reference, { aim, whichCase, whichMove }, missing, number) {
  const options = possibleMoves(reference, number).map((move) => ({ move, ...reference.judge(move) }));
  const hasRareCase = options.some(({ name }) => name.endsWith(RARE) && missing.has(name));
  const aims = {
    // The chance to finish a step beside an approved gate is soon over, and seldom comes again.
    wanted: ({ name }) => missing.has(name) && (name.endsWith(RARE) || !hasRareCase),
    progress: ({ name }) => PROGRESS.test(name),
    accepted: ({ accepted }) => accepted,
    any: () => true,
  };
  const fitting = [aims[hasRareCase ? "wanted" : aim], aims.progress, aims.any]
    .map((fits) => options.filter(fits))
    .find(({ length }) => length);
  const pick = (list, die) => list[die % list.length];
  const chosen = pick([...new Set(fitting.map(({ name }) => name))], whichCase);
  return pick(
    fitting.filter(({ name }) => name === chosen),
    whichMove,
  ).move;
}

function possibleMoves({ steps }, number) {
  const text = `text ${number}`;
  const keys = steps.map(({ key }) => key);
  const onStep = ({ key, isGate, holder, result, status, undone }) => {
    const tokens = isGate ? [undefined] : [undefined, "wrong", ...(holder ? ["right"] : [])];
    const texts = [
      text,
      ...(isGate ? [YES, `${YES}, but ${text}`] : []),
      ...undone.slice(-1),
      ...(status === "done" ? [result] : []),
    ];
    return [
      ...["claim", "skip", "retry", "reopen", "approve"].map((verb) => ({ verb })),
      ...tokens.flatMap((token) => [
        { verb: "fail", token },
        { verb: "unclaim", token },
        ...texts.flatMap((text) => [false, true].map((claim) => ({ verb: "done", token, text, claim }))),
      ]),
      { verb: "unclaim", force: true },
      ...[undefined, false, ...(isGate ? keys : [])].map((rework) => ({ verb: "reject", rework })),
    ].map((move) => ({ step: key, ...move }));
  };
  const noneOrOne = [[], ...keys.map((key) => [key])];
  const additions = noneOrOne.flatMap((needs) =>
    noneOrOne.flatMap((blocks) =>
      [false, true].map((human) => ({ verb: "add", key: `added${number}`, needs, blocks, human })),
    ),
  );
  return [{ verb: "next" }, { verb: "retry" }, ...steps.flatMap(onStep), ...additions].flatMap((move) =>
    HOLDERS.map((as) => ({ as, text, ...move })),
  );
}
