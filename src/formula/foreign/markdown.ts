import * as z from "zod/mini";
import { headWithin } from "../../core/text/limits.ts";
import { joinProse } from "../../core/text/markdown.ts";
import { closest } from "../../core/text/wording.ts";
import { type Place, suggestionFor, within } from "../syntax/problems.ts";
import { readBriefs } from "./markdown-briefs.ts";
import { BY_HAND, bare, ROLE_NAMES, ROLES, type Role, rolesIn } from "./markdown-roles.ts";
import { ANYTHING, at, headingOf, stemOf, TEXT, TEXTS, type Translation, type Translator } from "./translation.ts";

// .convoys/<slug>.md: roles that plan, a person's approval, the briefs in order, audits, and two more approvals.

const GATES = ["plan-approval", "pr-merge", "prod-promote"];
const FLAGS = [...ROLES.map(({ flag }) => flag), "test", ...Object.values(BY_HAND).flatMap(Object.keys)];
const MOST_QUOTED_BYTES = 24_000;

export const fromMarkdown =
  (body: string): Translator =>
  (raw, top, translation) => {
    const { values, placeOf, from } = translation.read(raw, top, {
      name: "a convoy's front matter",
      fields: { name: TEXT, classification: TEXT, success_metric: TEXT, skip: TEXTS, status: TEXT, created: ANYTHING },
      nested: ["model_policy"],
      cosmetic: ["name", "classification", "status", "created"],
    });
    const { report } = translation;
    const { success_metric: metric, status = "open", classification } = values;
    if ([metric, classification, values.skip, values.model_policy].every((each) => each === undefined)) {
      const message = "This front matter has no success_metric, classification or skip, so the file is no convoy.";
      report.giveUp(top, message, "To have it planned: convoy plan --file FILE");
    }
    if (!["open", "in-progress"].includes(status))
      translation.drop(placeOf("status"), "status", `It says "${status}", and every step is poured.`);
    else if (status !== "open")
      translation.drop(placeOf("status"), "status", "Leave out what is done already with --skip.");
    const skip = readSkips(values.skip ?? [], placeOf("skip"), translation);
    const policy = readPolicy(values.model_policy, placeOf("model_policy"), translation);
    const slug = stemOf(top);
    const briefs = readBriefs([slug, values.name ?? slug], top, translation);

    const success = metric && `It succeeds if: ${metric}`;
    const plan = headWithin(body, MOST_QUOTED_BYTES);
    if (plan !== body) report.warn(top, "The text is too long to store whole, so agents get its start and its path.");
    const whole = joinProse(
      "The convoy's own text:",
      plan,
      plan === body ? undefined : `All of it is in ${top.document.file}.`,
    );
    const steps: unknown[] = [];
    let needs: string[] = [];
    /** Adds steps that run side by side, after the steps added before them. */
    const add = (...stage: { id: string; place?: Place; [key: string]: unknown }[]): void => {
      steps.push(...stage.map(({ place = top, id, title, ...step }) => at(place, { id, title, needs, ...step })));
      if (stage.length > 0) needs = stage.map(({ id }) => id);
    };
    const roles = rolesIn(body, skip, (message) => report.warn(top, message));
    const stepsOf = (stage: Role["stage"], more?: string) =>
      roles
        .filter((role) => role.stage === stage)
        .map(({ id, title, tier, instructions }) => ({
          ...{ id, title },
          convoy: {
            model: policy.modelOf(id) ?? tier,
            inputs: "all",
            ...(stage === "release" ? { checks: ["*"] } : { readonly: true }),
          },
          description: joinProse(instructions, more, success, whole),
        }));
    const gate = (id: string, title: string, rework?: string, duties: Record<string, string> = {}) => {
      const due = Object.entries(duties).flatMap(([flag, duty]) => (skip.has(flag) ? [] : duty));
      const description = joinProse(success, due.length > 0 ? `First see to ${due.join(", ")}.` : undefined);
      return { id, title, type: "human", convoy: { rework }, description };
    };

    const briefsNote =
      briefs.length > 0 ? ` Its briefs are written, in ${briefs[0]?.folder}. Do not plan them anew.` : "";
    const planners = stepsOf(
      "plan",
      `Where the text below has your part already, check it against the code, and hand on only what is wrong or missing.${briefsNote}`,
    );
    for (const step of planners) add(step);
    add(gate("plan-approval", "Is this the right plan?", planners.at(-1)?.id));
    const tests = skip.has("test") ? undefined : "Write tests for what you build.";
    const convoy = { model: policy.modelOf("implementer") ?? "standard", checks: ["*"], inputs: "all" };
    for (const { id, title, place, text, model, files } of briefs)
      add({
        id,
        title,
        place,
        convoy: { ...convoy, ...(model && { model }), files },
        description: joinProse(text, "Do this brief and no other.", tests, success),
      });
    if (briefs.length === 0)
      add({
        id: "implementer",
        title: "Build it",
        convoy,
        description: joinProse("Build what the approved plan says.", tests, success, whole),
      });
    add(...stepsOf("audit", "The change is the commits at the top of `git log` that have a Convoy-Step line."));
    add(gate("pr-merge", "Is it fit to merge?", briefs[0]?.id ?? "implementer", BY_HAND["pr-merge"]));
    for (const step of stepsOf("release")) add(step);
    add(gate("prod-promote", "May it go to production?", undefined, BY_HAND["prod-promote"]));

    const description = joinProse(headingOf(body), classification && `Kind of work: ${classification}.`, success);
    return {
      formula: from("name") ?? slug,
      description,
      convoy: { isolation: "worktree", escalate_to: policy.escalateTo },
      steps,
    };
  };

function readSkips(written: string[], place: Place, { report }: Translation): Set<string> {
  const flags = written.map((flag) => flag.trim().toLowerCase());
  for (const [index, flag] of flags.entries()) {
    if (GATES.includes(flag)) report.warn(within(place, index), `"${flag}" is a gate, and is never skipped.`);
    else if (!FLAGS.includes(flag))
      report.warn(within(place, index), `"${flag}" names nothing that can be skipped.`, suggestionFor(flag, FLAGS));
  }
  return new Set(flags);
}

function readPolicy(raw: unknown, place: Place, translation: Translation) {
  const { values, placeOf, from } = translation.read(raw, place, {
    name: "the model_policy",
    fields: { roles: z.record(z.string(), TEXT, "a model for each role"), escalate_to: TEXT, never_premium: TEXTS },
    dropped: { default_session: "A role that is not named has its usual tier." },
  });
  const models = new Map(
    Object.entries(values.roles ?? {}).map(([role, model]) => [
      bare(role),
      at(within(placeOf("roles"), role), model === "auto" ? "default" : model),
    ]),
  );
  for (const role of Object.keys(values.roles ?? {})) {
    const meant = ROLE_NAMES.includes(bare(role)) ? undefined : closest(bare(role), ROLE_NAMES);
    if (meant)
      translation.report.error(
        within(placeOf("roles"), role),
        `There is no role "${role}".`,
        `Did you mean "role-${meant}"?`,
      );
  }
  const neverPremium = new Set(values.never_premium?.map(bare));
  if (neverPremium.size > 0 && values.escalate_to)
    translation.dropLimit(placeOf("never_premium"), "never_premium", "escalate_to here applies to every role");
  const mustDowngrade = (role: string): boolean =>
    neverPremium.has(role) && ROLES.some(({ id, tier }) => id === role && tier === "premium");
  return {
    escalateTo: from("escalate_to"),
    modelOf: (role: string) => models.get(role) ?? (mustDowngrade(role) ? "standard" : undefined),
  };
}
