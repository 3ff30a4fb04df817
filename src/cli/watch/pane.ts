import type { Comment } from "../../core/model/bead.ts";
import { detailOf } from "../../operations/convoys/inspect.ts";
import type { Attempts } from "../../present/board/attempts.ts";
import type { Feed } from "../../present/board/feed.ts";
import { printableCopy } from "../../present/output.ts";
import { renderStepLog } from "../../present/step-log.ts";
import { lines, nextLine, style } from "../../present/style.ts";
import { renderUnmerged, statusLine } from "../render/convoys.ts";
import { renderGate } from "../render/gates.ts";
import { renderStep } from "../render/step.ts";
import type { Frame } from "./frame.ts";
import { plain, type Row } from "./rows.ts";

export type Pane = Pick<Frame, "paneTitle" | "pane" | "fromEnd"> & { hasLog?: boolean };

/** A gate's question, a step's log where it has one, and otherwise what `show` prints. */
export async function paneFor(feed: Feed, attempts: Attempts, row: Row, wantsDetails: boolean): Promise<Pane> {
  const { molecule, convoy, step } = row;
  if (!step) {
    const shown = printableCopy(convoy);
    const { run, branch, halt, hint } = { ...shown, ...shown.halt };
    const pane = lines(
      statusLine(shown),
      halt && halt.detail !== shown.detail && `${halt.title}: ${halt.detail}`,
      branch && `on the branch ${branch}`,
      shown.unmerged && renderUnmerged(shown.unmerged),
      run && `held by ${run.id} on ${run.host}`,
      !["status", "wait", "gates"].includes(hint.verb ?? "") && nextLine(hint),
    );
    return { paneTitle: style.bold(convoy.mol), pane, fromEnd: false };
  }
  const titled = (what: string): string => `${style.bold(plain(step.key))} ${what}`;
  const question = convoy.questions.find(({ id }) => id === step.id);
  if (question) {
    const pane = renderGate(printableCopy(question), { commands: false });
    return { paneTitle: titled("question"), pane, fromEnd: false };
  }
  const made = step.kind === "agent" || step.kind === "command" ? attempts.atStep(molecule.id, step.id) : [];
  const hasLog = made.length > 0;
  if (hasLog && !wantsDetails) {
    return { paneTitle: titled("log"), pane: renderStepLog(feed.context.workspace, made).log, fromEnd: true, hasLog };
  }
  // While the store fails, the rest is still worth showing.
  const comments = feed.trouble ? [] : await feed.comments(molecule.id, step.id).catch((): Comment[] => []);
  const pane = renderStep(printableCopy(detailOf(feed.context, molecule, step, comments)));
  return { paneTitle: titled("details"), pane, fromEnd: false, hasLog };
}
