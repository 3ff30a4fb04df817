import type { Session } from "../../agents/session/session.ts";
import { type Molecule, messagesFor, requireStep } from "../../core/model/molecule.ts";
import { update } from "../../core/model/write.ts";
import { paragraphs } from "../../core/text/markdown.ts";
import { hasReported } from "../../project/worker-files.ts";
import { change } from "../../transactions/transaction.ts";
import type { Attempt } from "../stages/attempt.ts";
import { input } from "../worker/prompt.ts";

/** Brings what people tell a step to its running agent, and stores how much of it the agent has read. */
export class Inbox {
  #sent: number;
  #storing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly attempt: Attempt,
    private readonly session: Session,
    private readonly folder: string,
  ) {
    this.#sent = messagesFor(attempt.molecule, attempt.step).length;
  }

  /** False if a message has come that cannot reach the agent within its turn. */
  deliver(molecule: Molecule): boolean {
    const all = messagesFor(molecule, this.attempt.step);
    if (all.length <= this.#sent || this.attempt.activity === "setup") return true;
    const texts = all
      .slice(this.#sent)
      .map(({ id, key, title, bead }) => input({ id, key, title, result: bead.closeReason, source: "message" }));
    this.#sent = all.length;
    return !hasReported(this.folder) && this.session.send(paragraphs(...texts), () => this.#noteRead(all.length));
  }

  /** Resolves once the store knows all that the agent has read. */
  async close(): Promise<void> {
    await this.#storing;
  }

  #noteRead(heard: number): void {
    // A report from before the message is no answer to it.
    if (hasReported(this.folder)) return;
    const { context, molecule, step, token } = this.attempt;
    const store = () =>
      change(context, { mol: molecule.id }, (current) => {
        const { claim, bead } = requireStep(current, step.id);
        return { writes: claim?.token === token ? [update(bead, { marks: { heard } })] : [] };
      });
    // If this is not stored, the agent is only given the message again.
    this.#storing = this.#storing.then(store).catch(() => {});
  }
}
