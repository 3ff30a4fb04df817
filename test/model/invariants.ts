const isClosed = (step) => step?.state === "done" || step?.state === "skipped";

/**
 * What one move broke, judged from the steps of `status` before and after it. The reference has no say here, so a
 * mistake that it shares with convoy still shows. `historyOf` gives the results in a step's history.
 */
export async function brokenInvariants(before, move, after, historyOf) {
  const broken = [];
  const now = (key) => after.find((step) => step.key === key);
  for (const old of before) {
    const { key, kind, state, holder, result, needs = [] } = now(old.key) ?? {};
    const report = (invariant) => broken.push(`${invariant}: ${old.key}`);

    const mayEndClaim = move.as === old.holder || move.force || move.verb === "cancel";
    const claimChanged = old.holder ? holder !== old.holder && (holder || !mayEndClaim) : holder && holder !== move.as;
    if (claimChanged) report("one holder per step");

    const hasClosed = isClosed({ state }) && !isClosed(old);
    const hasStarted = hasClosed || (holder && !old.holder);
    // A step that was begun under an approval may end while that gate is asked again.
    const isMet = (need) =>
      isClosed(now(need)) ||
      (now(need).kind === "human" && (old.holder || isClosed(before.find((step) => step.key === need))));
    if (hasStarted && !needs.every(isMet)) report("nothing starts before its needs close");

    const isYes = move.step === key && (move.verb === "approve" || (move.verb === "done" && move.text === "approved"));
    if (kind === "human" && hasClosed && !(isYes && old.state === "ready" && result === move.text)) {
      report("nothing passes an unanswered or rejected gate");
    }

    if (isClosed(old) && result !== old.result) {
      const isRework = (kind === "human" || ["reopen", "reject"].includes(move.verb)) && result === undefined;
      if (!isRework || !(await historyOf(key)).includes(old.result)) report("an acknowledged result stays");
    }
  }
  return broken;
}
