import { SETTINGS } from "../../core/settings/settings.ts";
import { freeName } from "../../core/text/wording.ts";
import type { Compilation } from "../read/compilation.ts";
import { blankDraft, type Draft, isHuman } from "../read/draft.ts";
import { within } from "../syntax/problems.ts";
import type { Variables } from "../values/variables.ts";

/** Turns a step with `fan_out` into a read-only group with a child per choice. With no choice it stays one step. */
export function fannedOut(draft: Draft, variables: Variables, { report, budget }: Compilation): Draft {
  const { fan_out: written, ...settings } = draft.settings;
  if (!written || draft.members) return draft;
  const place = within(draft.place, "convoy", "fan_out");
  if (draft.children.length > 0 || isHuman(draft) || settings.run !== undefined || settings.readonly === false) {
    const advice = "Only a read-only agent step, with no children, can fan out.";
    report.error(place, `"${draft.id}" cannot have fan_out.`, advice);
    return { ...draft, settings };
  }

  // One variable can hold several choices.
  const choices = written
    .flatMap((text) => variables.fillIfKnown(text, place)?.split(",") ?? [])
    .flatMap((choice) => choice.trim() || []);
  const [problem] = SETTINGS.fan_out().safeParse(choices).error?.issues ?? [];
  if (problem) report.error(place, `"fan_out" must be ${problem.message}.`);
  const whole = { ...draft, settings: { ...settings, readonly: true } };
  if (problem || choices.length === 0) return whole;

  budget.spend("drafts", choices.length, place);
  const taken = new Set<string>();
  const children = choices.map((choice) => {
    const { description, notes, priority } = draft;
    const title = `${draft.title} (${choice})`;
    return blankDraft(freeName(choice, taken), draft.place, {
      ...{ title, description, notes, priority, isCopy: true },
      settings: { fan_out: [choice], model: settings.model },
    });
  });
  return { ...whole, description: "", notes: "", children };
}
