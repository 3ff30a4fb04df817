export const ONE_HOLDER = "one holder per step";
export const ONE_WRITER = "no command or worker shares the checkout with another that writes";
export const NEEDS_FIRST = "nothing starts before its needs close";
export const GATES_HOLD = "nothing passes an unanswered or rejected gate";
export const RESULTS_STAY = "an acknowledged result never changes or vanishes";

/**
 * The violations in a history, each with its `invariant`, `step` and `detail`. A call takes effect at some time
 * between `began` and `ended`, and one whose `outcome` is `unknown` perhaps never, so only what no such order can
 * explain is reported.
 *
 * - `steps`: by id, its `mol`, `needs`, `isGate`, `rework` and `use` as poured, and its `result` and `history` as stored at the end.
 * - `holds`: times `from` and `until` which a `holder` certainly had a `step`.
 * - `starts`: claims, closes and workers' starts that were granted, with the `inputs` that they were given.
 * - `offers`: results and approvals. No two have the same `result`.
 * - `rejections`: each with a `reason` of its own, and `failsGate` if it was answered with no rework.
 * - `retries`: of rejected gates.
 */
export function violationsIn(history) {
  return Object.keys(history.steps).flatMap((step) =>
    [sharedHolds, sharedCheckout, earlyStarts, passedRejections, lostResults, strayResults].flatMap((check) =>
      check(history, step).map((violation) => ({ step, ...violation })),
    ),
  );
}

const on = (events, step) => events.filter((event) => event.step === step);
const mayHaveLanded = ({ outcome }) => outcome !== "refused";

/** Every result that the step has had, with the rejection that took it away, if one did. */
function closesOf({ steps, offers, rejections }, step) {
  const { result, history } = steps[step];
  const reworked = history.filter((entry) => entry.event === "reopened" && entry.result);
  return [...reworked, ...(result === undefined ? [] : [{ result }])].map(({ result, reason }) => ({
    result,
    offer: on(offers, step).find((offer) => offer.result === result && mayHaveLanded(offer)),
    isPresent: reason === undefined,
    isAskedAgain: steps[step].isGate && reason?.startsWith("The work has changed since it was approved"),
    undoneBy: rejections.find((each) => each.reason === reason && mayHaveLanded(each)),
  }));
}

function comesFrom(steps, step, first) {
  const found = new Set([step]);
  for (const each of found) for (const need of steps[each].needs) found.add(need);
  return found.has(first);
}

function sharedHolds({ holds }, step) {
  const inOrder = on(holds, step).sort((a, b) => a.from - b.from);
  return inOrder.flatMap((later, index) =>
    inOrder
      .slice(0, index)
      .filter((earlier) => later.from < earlier.until)
      .map((earlier) => ({ invariant: ONE_HOLDER, detail: `${earlier.holder} and ${later.holder} both held it` })),
  );
}

/** Only commands may overlap each other, and agents that the user started. */
function sharedCheckout({ holds, steps }, step) {
  const useOf = ({ step, byRun }) => (steps[step]?.use === "agent" && byRun ? "worker" : steps[step]?.use);
  const clashes = (one, other) =>
    useOf(one) && useOf(other) && (useOf(one) !== useOf(other) || useOf(one) === "worker");
  return on(holds, step).flatMap((later) =>
    holds
      .filter(
        (earlier) =>
          earlier.step !== step && earlier.from < later.from && later.from < earlier.until && clashes(earlier, later),
      )
      .map((earlier) => ({
        invariant: ONE_WRITER,
        detail: `${later.holder} began it while ${earlier.holder} had ${earlier.step}`,
      })),
  );
}

function earlyStarts(history, step) {
  const { steps, starts } = history;
  return steps[step].needs.flatMap((need) => {
    const closes = closesOf(history, need);
    const wasClosed = ({ began, ended, inputs }) =>
      closes.some(({ result, offer, undoneBy }) => {
        const wasGiven = !inputs || inputs.some((input) => input.id === need && input.result === result);
        return wasGiven && offer?.began < ended && !(undoneBy?.ended < began);
      });
    return on(starts, step)
      .filter((start) => !wasClosed(start))
      .map(({ ended }) => ({
        invariant: steps[need].isGate ? GATES_HOLD : NEEDS_FIRST,
        detail: `it had started by ${ended} without the result that ${need} then had`,
      }));
  });
}

/** Only a retry or a rework asks a rejected gate again. */
function passedRejections(history, gate) {
  const { rejections, retries } = history;
  const askings = [...on(retries, gate), ...rejections.filter(({ failsGate }) => !failsGate)].filter(mayHaveLanded);
  const approvals = closesOf(history, gate).flatMap(({ offer }) => offer ?? []);
  return on(rejections, gate)
    .filter(({ failsGate }) => failsGate)
    .flatMap((rejection) =>
      approvals
        .filter(({ began }) => rejection.ended < began)
        .filter(({ ended }) => !askings.some((asking) => rejection.began < asking.ended && asking.began < ended))
        .map(({ result }) => ({ invariant: GATES_HOLD, detail: `"${result}" passed it over "${rejection.reason}"` })),
    );
}

function lostResults(history, step) {
  const { steps, offers } = history;
  const isRework = (rejection) => rejection && comesFrom(steps, step, steps[rejection.step].rework);
  // An approval is taken back when work that any gate of its convoy sent back is done again, also its own.
  const hasRework = history.rejections.some(
    (each) => steps[each.step].mol === steps[step].mol && !each.failsGate && mayHaveLanded(each),
  );
  const closes = closesOf(history, step).filter(
    ({ isPresent, isAskedAgain, undoneBy }) => isPresent || isRework(undoneBy) || (isAskedAgain && hasRework),
  );
  const kept = closes.map(({ result }) => result);
  // A worker's report is only promised a place in the history, since the step may have moved on.
  const places = { acknowledged: kept, submitted: [...kept, ...steps[step].history.map(({ result }) => result)] };
  return on(offers, step)
    .filter(({ outcome, result }) => places[outcome]?.includes(result) === false)
    .map(({ outcome, result }) => ({ invariant: RESULTS_STAY, detail: `"${result}" was ${outcome}, and is gone` }));
}

function strayResults(history, step) {
  return closesOf(history, step)
    .filter(({ offer }) => !offer)
    .map(({ result }) => ({
      invariant: history.steps[step].isGate ? GATES_HOLD : RESULTS_STAY,
      detail: `it was closed with "${result}", which was refused or never offered`,
    }));
}
