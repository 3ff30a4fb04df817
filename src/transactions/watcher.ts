import { isClosed } from "../core/model/bead.ts";
import type { CurrentMolecule } from "../core/model/molecule.ts";
import { githubSteps, pullRequestStep } from "../core/model/readiness.ts";
import type { Step } from "../core/model/step.ts";
import { holderIsDead, runIsDead } from "../core/pending/pending-writes.ts";
import { ConvoyError, isOfOneConvoy } from "../core/text/errors.ts";
import { Alarm } from "../system/alarm.ts";
import { awakeMs } from "../system/awake.ts";
import { currentFacts } from "../system/processes/liveness.ts";
import type { Context } from "./context.ts";
import type { Located } from "./locate.ts";
import { locateEach, look } from "./look.ts";
import type { PullRequests } from "./pull-requests.ts";

/** How often a waiting watcher checks the fingerprint, the clock and the holders. None of that starts a process. */
const CHECK_INTERVAL_MS = 500;
export const DEFAULT_POLL_MS = 5000;
const DEFAULT_GITHUB_POLL_MS = 30_000;
const RETRY_MS = 1000;
/** A store that has answered once is waited for much longer than one that never has. */
const PATIENCE_MS = { atFirst: 10_000, later: 600_000 };

/** Keeps some convoys in view, and reads the store only when they may have changed. */
export class Watcher {
  molecules: CurrentMolecule[] = [];
  /** The newest finished convoy, if that is watched because none was named or open. */
  fallback: CurrentMolecule | undefined;
  /** Why the last read failed, while the store is being waited for. */
  trouble: ConvoyError | undefined;
  readonly #alarm = new Alarm();
  #fingerprint: string | undefined;
  #hasAnswered = false;
  #nudged = false;
  #readAt = 0;
  #failingSince = 0;
  #githubAsked = new Map<string, number>();
  #pullRequests: PullRequests | undefined;
  #polledAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly context: Context,
    private readonly findIds: () => Promise<(string | undefined)[]>,
    private readonly everyMs: number | undefined,
    /** With this callback, one damaged or missing convoy does not end the watch on the others. */
    private readonly onUnreadable?: (mol: string, error: ConvoyError) => void,
    /** Whether pull requests may send work back, and be merged. */
    private readonly isFollowing = false,
    /** A convoy as the caller last had it. It is used again while the store has the very same. */
    private readonly lastSeen?: (mol: string) => CurrentMolecule | undefined,
  ) {}

  /** False if the store did not answer and is worth asking again. */
  async refresh(): Promise<boolean> {
    const { store } = this.context;
    try {
      this.#alarm.watch(store.watchedFolders());
      // The fingerprint is taken first, so that a write during the read causes another read.
      this.#fingerprint = store.fingerprint();
      const molecules: CurrentMolecule[] = [];
      const ids = await this.findIds();
      const located = await locateEach(
        this.context,
        ids.flatMap((mol) => mol ?? []),
      );
      for (const mol of ids) molecules.push(...(await this.#readUnlessUnreadable(mol, located.get(mol ?? ""))));
      this.molecules = await this.#withPullRequests(molecules);
      this.#hasAnswered = true;
      this.trouble = undefined;
      return true;
    } catch (error) {
      if (!(error instanceof ConvoyError) || error.code !== "store_unavailable") throw error;
      if (!this.trouble) {
        this.#failingSince = awakeMs();
        this.context.warn(`${error.message} Trying again.`);
      }
      this.trouble = error;
      if (awakeMs() - this.#failingSince > PATIENCE_MS[this.#hasAnswered ? "later" : "atFirst"]) {
        throw error;
      }
      return false;
    } finally {
      this.#readAt = performance.now();
    }
  }

  async #readUnlessUnreadable(mol: string | undefined, known?: Located): Promise<CurrentMolecule[]> {
    try {
      return [await this.#read(mol, known)];
    } catch (error) {
      if (!isOfOneConvoy(error) || !this.onUnreadable || mol === undefined) throw error;
      this.onUnreadable(mol, error);
      return [];
    }
  }

  async #read(mol: string | undefined, known?: Located): Promise<CurrentMolecule> {
    const last = mol === undefined ? undefined : this.lastSeen?.(mol);
    const isSame = last && last.snapshot === known?.snapshot && !changedWithoutWrite(last);
    let { molecule, fallback } = isSame
      ? { molecule: last, fallback: false }
      : await look(this.context, { mol }, known);
    if (fallback && isClosed(molecule.root)) this.fallback = molecule;
    while (this.#githubIsDue(molecule)) {
      const { checkGithubSteps } = await import("./github-steps.ts");
      const wrote = await checkGithubSteps(this.context, molecule);
      for (const { id } of githubSteps(molecule)) this.#githubAsked.set(id, performance.now());
      if (!wrote) break;
      ({ molecule } = await look(this.context, { mol: molecule.id }));
    }
    return molecule;
  }

  async #withPullRequests(molecules: CurrentMolecule[]): Promise<CurrentMolecule[]> {
    if (!this.#pollIsDue(molecules)) return molecules;
    this.#pullRequests ??= new (await import("./pull-requests.ts")).PullRequests(this.context, this.isFollowing);
    const changed = await this.#pullRequests.poll(molecules.filter(pullRequestStep));
    this.#polledAt = performance.now();
    const current: CurrentMolecule[] = [];
    for (const molecule of molecules)
      current.push(...(changed.includes(molecule.id) ? await this.#readUnlessUnreadable(molecule.id) : [molecule]));
    return current;
  }

  #pollIsDue(molecules: CurrentMolecule[]): boolean {
    return (
      performance.now() - this.#polledAt >= (this.everyMs ?? DEFAULT_GITHUB_POLL_MS) && molecules.some(pullRequestStep)
    );
  }

  /** True when the convoys may have changed. False at `until` on the monotonic clock, or after a `nudge`. */
  async changed(until: number): Promise<boolean> {
    const pollMs = this.trouble ? Math.min(RETRY_MS, this.everyMs ?? RETRY_MS) : (this.everyMs ?? DEFAULT_POLL_MS);
    const polls = this.trouble !== undefined || this.#fingerprint === undefined;
    const pollAt = polls ? this.#readAt + pollMs : Number.POSITIVE_INFINITY;
    const due = Math.min(until, pollAt);
    while (!this.#nudged && performance.now() < due && !this.#isStale()) {
      await this.#alarm.sleep(Math.min(CHECK_INTERVAL_MS, this.everyMs ?? CHECK_INTERVAL_MS, due - performance.now()));
    }
    this.#nudged = false;
    return performance.now() >= pollAt || this.#isStale();
  }

  nudge(): void {
    this.#nudged = true;
    this.#alarm.ring();
  }

  #isStale(): boolean {
    if (this.trouble) return false;
    if (this.context.store.fingerprint() !== this.#fingerprint || this.#pollIsDue(this.molecules)) return true;
    return this.molecules.some((molecule) => changedWithoutWrite(molecule) || this.#githubIsDue(molecule));
  }

  close(): void {
    this.#alarm.close();
  }

  #githubIsDue(molecule: CurrentMolecule): boolean {
    const now = performance.now();
    return githubSteps(molecule).some(({ id, wakesAt = Number.POSITIVE_INFINITY }) => {
      const since = now - (this.#githubAsked.get(id) ?? Number.NEGATIVE_INFINITY);
      return since >= (wakesAt <= Date.now() ? RETRY_MS : (this.everyMs ?? DEFAULT_GITHUB_POLL_MS));
    });
  }
}

/** Timers end and holders die with no write to the store. */
function changedWithoutWrite(molecule: CurrentMolecule): boolean {
  const facts = currentFacts();
  const hasRunOut = ({ wakesAt = 0 }: Step): boolean => wakesAt > molecule.now && wakesAt <= facts.now;
  const { index } = molecule;
  return (
    runIsDead(molecule, facts) ||
    index.all("waiting").some(hasRunOut) ||
    index.all("held").some((step) => holderIsDead(step, facts))
  );
}
