import { basename } from "node:path";
import { unescape as decoded } from "node:querystring";
import { stripVTControlCharacters } from "node:util";
import * as z from "zod/mini";
import { type CurrentMolecule, prerequisites, requireStep } from "../core/model/molecule.ts";
import type { Usage } from "../core/model/records.ts";
import type { Step, StepKind, StepState } from "../core/model/step.ts";
import { usageOf } from "../core/policy/usage.ts";
import { ConvoyError, usageError } from "../core/text/errors.ts";
import type { Hint } from "../core/text/hint.ts";
import { detailOf, type StepDetail } from "../operations/convoys/inspect.ts";
import { planResumption } from "../operations/runs/resume.ts";
import { act, actionSchema } from "../present/board/actions.ts";
import { Attempts } from "../present/board/attempts.ts";
import { type Diff, diffOf } from "../present/board/diff.ts";
import type { Feed } from "../present/board/feed.ts";
import { overviewOf } from "../present/board/overview.ts";
import { timelineOf } from "../present/board/timeline.ts";
import { type ConvoyView, convoyView, limitsAmong, type UsageLimit, verbatimAmong } from "../present/board/views.ts";
import { renderStepLog, type StepLog } from "../present/step-log.ts";
import { parseJson } from "../system/files.ts";
import type { Context } from "../transactions/context.ts";

export interface Board {
  project: string;
  store: string;
  convoys: ConvoyView[];
  /** How many finished convoys are not in `convoys`. */
  older: number;
  unreadable: { mol: string; message: string; hint: Hint }[];
  limits: UsageLimit[];
  trouble?: string;
}

export interface GraphStep {
  id: string;
  key: string;
  title: string;
  kind: StepKind;
  state: StepState;
  holder?: string;
  parent?: string;
  item?: string;
  forEach?: string;
  /** The list indexes of the steps that this one waits for. */
  after: number[];
}

export interface StepPage extends Omit<StepDetail, "token"> {
  verbatim: string[];
  /** Usage comes from the store, so it includes what other hosts spent. */
  usage: Usage[];
  attempts: { attempt: number; by: string; at: string; outcome?: string; detail?: string; usage?: Usage }[];
}

type Handler = (names: string[], body: string) => Promise<object> | object;

/** git is asked for one step's diff no more often than this, however many tabs show it. */
const DIFF_MS = 2000;

export const ROUTES = [
  "GET api/board",
  "GET api/overview",
  "GET api/convoys/:mol",
  "GET api/convoys/:mol/diff",
  "GET api/convoys/:mol/diff/:version",
  "GET api/convoys/:mol/resume",
  "GET api/convoys/:mol/steps",
  "GET api/convoys/:mol/timeline",
  "GET api/convoys/:mol/steps/:step",
  "GET api/convoys/:mol/steps/:step/log",
  "GET api/convoys/:mol/steps/:step/log/all",
  "GET api/convoys/:mol/steps/:step/diff",
  "GET api/convoys/:mol/steps/:step/diff/:version",
  "POST api/older",
  "POST api/actions",
] as const;

export class Routes {
  readonly #attempts: Attempts;
  readonly #diffs = new Map<string, Promise<Diff>>();
  /** Cached views of finished convoys, which no longer change. */
  readonly #views = new WeakMap<CurrentMolecule, ConvoyView>();

  constructor(
    private readonly feed: Feed,
    /** Reads the config anew, as a command would. */
    private readonly openContext: () => Promise<Context>,
  ) {
    this.#attempts = new Attempts(feed.context.workspace);
  }

  readonly #handlers: Record<(typeof ROUTES)[number], Handler> = {
    "GET api/board": () => this.#board(),
    "GET api/overview": () => overviewOf(this.feed),
    "GET api/convoys/:mol/diff": async ([mol = ""]) => this.#diff(await this.feed.convoy(mol)),
    "GET api/convoys/:mol/diff/:version": async ([mol = "", version]) =>
      diffOf(this.feed.context, await this.feed.convoy(mol), undefined, version),
    "GET api/convoys/:mol/resume": async ([name]) => planResumption(await this.openContext(), { name }),
    "GET api/convoys/:mol": async ([mol = ""]) => this.#view(await this.feed.convoy(mol)),
    "GET api/convoys/:mol/steps": async ([mol = ""]) => ({ steps: graphOf(await this.feed.convoy(mol)) }),
    "GET api/convoys/:mol/timeline": async ([mol = ""]) =>
      timelineOf(await this.feed.convoy(mol), this.#attempts.inConvoy(mol)),
    "GET api/convoys/:mol/steps/:step": async (names) => this.#page(...(await this.#step(names))),
    "GET api/convoys/:mol/steps/:step/log": (names) => this.#log(names, "end"),
    "GET api/convoys/:mol/steps/:step/log/all": (names) => this.#log(names, "whole"),
    "GET api/convoys/:mol/steps/:step/diff": async (names) => this.#diff(...(await this.#step(names))),
    "GET api/convoys/:mol/steps/:step/diff/:version": async (names) =>
      diffOf(this.feed.context, ...(await this.#step(names)), names[2]),
    "POST api/older": async () => {
      await this.feed.readOlder();
      return this.#board();
    },
    "POST api/actions": async (_, body) => {
      const { data: action, error } = actionSchema.safeParse(parseJson(body, z.unknown()));
      if (!action) {
        const field = error?.issues[0]?.path[0];
        const why = field === undefined ? "" : ` Its "${String(field)}" is missing or wrong.`;
        throw usageError(`The request is not an action that convoy knows.${why}`, "Reload the page.");
      }
      return act(await this.openContext(), action).finally(() => this.feed.refresh());
    },
  };

  find(method: string, path: string): (body: string) => Promise<object> {
    for (const route of ROUTES) {
      const [, ...names] = new RegExp(`^${route.replace(/:\w+/g, "([^/]+)")}$`).exec(`${method} ${path}`) ?? [];
      if (route !== `${method} ${path}` && names.length === 0) continue;
      return async (body) => {
        await this.feed.wanted();
        return this.#handlers[route](
          names.map((name) => decoded(name)),
          body,
        );
      };
    }
    throw new ConvoyError("not_found", `There is no route ${method} /${path}.`, "Reload the page.");
  }

  #board(): Board {
    const { context, molecules, older, unreadable, trouble } = this.feed;
    const convoys = molecules.map((molecule) => this.#view(molecule));
    return {
      project: basename(context.workspace.root),
      store: context.store.name,
      convoys,
      limits: limitsAmong(convoys),
      older,
      unreadable: [...unreadable].map(([mol, { message, hint }]) => ({ mol, message, hint })),
      trouble: trouble?.message,
    };
  }

  #view(molecule: CurrentMolecule): ConvoyView {
    const view = this.#views.get(molecule) ?? convoyView(molecule, this.feed.context.config, this.feed.runs);
    if (view.closedAt) this.#views.set(molecule, view);
    return { ...view, unmerged: this.feed.unmergedOf(molecule.id) };
  }

  async #step([mol = "", name = ""]: string[]): Promise<[CurrentMolecule, Step]> {
    const molecule = await this.feed.convoy(mol);
    return [molecule, requireStep(molecule, name)];
  }

  async #page(molecule: CurrentMolecule, step: Step): Promise<StepPage> {
    const comments = await this.feed.comments(molecule.id, step.id);
    const { token: _, ...detail } = detailOf(this.feed.context, molecule, step, comments);
    const attempts = this.#attempts.atStep(molecule.id, step.id).filter(({ started }) => started.step);
    return {
      ...detail,
      verbatim: verbatimAmong(molecule, detail.inputs),
      usage: usageOf(step.bead),
      attempts: attempts.map(({ started: { attempt, agent, model, at }, ended }) => ({
        attempt,
        by: model ? `${agent} ${model}` : agent,
        at,
        outcome: ended?.outcome,
        detail: ended?.outcome === "done" ? undefined : ended?.detail,
        usage: ended?.usage,
      })),
    };
  }

  async #log(names: string[], wanted: "end" | "whole"): Promise<StepLog> {
    const [molecule, { id }] = await this.#step(names);
    const { log, isCut } = renderStepLog(this.feed.context.workspace, this.#attempts.atStep(molecule.id, id), wanted);
    return { log: stripVTControlCharacters(log), isCut };
  }

  /** A diff is never older than the gate's token beside it. */
  #diff(molecule: CurrentMolecule, step?: Step): Promise<Diff> {
    const key = [step?.id ?? molecule.id, molecule.tip, step?.state].join();
    const known = this.#diffs.get(key);
    if (known) return known;
    const diff = diffOf(this.feed.context, molecule, step).finally(() =>
      setTimeout(() => this.#diffs.delete(key), DIFF_MS),
    );
    this.#diffs.set(key, diff);
    return diff;
  }
}

function graphOf(molecule: CurrentMolecule): GraphStep[] {
  const places = new Map(molecule.steps.map(({ id }, place) => [id, place]));
  return molecule.steps.map((step) => {
    const { id, key, title, kind, state, claim } = step;
    // A group waits for its needs through its children.
    const before = kind === "group" && step.children.length > 0 ? step.children : prerequisites(molecule, step);
    const { copy, settings } = step.bead.frozen;
    const growth = { parent: step.parent?.key, item: copy?.item?.slice(0, 1), forEach: settings?.for_each };
    const after = [...new Set(before.flatMap((need) => places.get(need.id) ?? []))].sort((a, b) => a - b);
    return { id, key, title, kind, state, holder: claim?.holder, after, ...growth };
  });
}
