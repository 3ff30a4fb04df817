import * as operations from "../../operations/convoys/inspect.ts";
import { molOf, stepOf } from "../input/arguments.ts";
import { mayOfferMenu } from "../input/prompt.ts";
import type { Handler } from "../input/verb.ts";
import { renderList, renderOverview, renderStatus } from "../render/convoys.ts";
import { toDot, toMermaid } from "../render/diagrams.ts";
import { outcome } from "../render/outcome.ts";
import { renderStep } from "../render/step.ts";

export const overview: Handler = async (call) => {
  const context = await call.context();
  const listing = await operations.overview(context);
  const followUp = async (): Promise<string[][]> =>
    (await import("../menus/launcher.ts")).launch(call, context, listing);
  return { ...outcome(listing, renderOverview), followUp: mayOfferMenu(call) ? followUp : undefined };
};

export const list: Handler = async (call) => {
  const { all } = call.flags;
  return outcome(await operations.list(await call.context(), { all }), (listing) => renderList(listing, all === true));
};

export const status: Handler = async (call) => {
  const render = { mermaid: toMermaid, dot: toDot, text: renderStatus }[call.flags.format ?? "text"];
  return outcome(await operations.status(await call.context(), molOf(call)), render);
};

export const show: Handler = async (call) =>
  outcome(await operations.show(await call.context(), stepOf(call)), renderStep);
