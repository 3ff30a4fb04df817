import * as operations from "../../operations/inspect.ts";
import { molOf, stepOf } from "../arguments.ts";
import { outcome } from "../outcome.ts";
import { renderList, renderOverview, renderStatus } from "../render/convoys.ts";
import { toDot, toMermaid } from "../render/diagrams.ts";
import { renderStep } from "../render/step.ts";
import type { Handler } from "../verb.ts";

export const overview: Handler = async (call) =>
  outcome(await operations.list(await call.context(), {}), renderOverview);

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
