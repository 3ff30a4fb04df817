/** Uses whichever clock shows more time: the monotonic one stops during sleep, and the wall clock can be set back. */
export class Stopwatch {
  readonly #monotonic = performance.now();
  readonly #wall = Date.now();

  get elapsedMs(): number {
    return Math.max(performance.now() - this.#monotonic, Date.now() - this.#wall);
  }
}
