// Timeouts count the time that convoy was awake. Some systems' monotonic clocks go on through sleep, and all go on while
// a process or a virtual machine is paused.

const TICK_MS = 250;
/** A longer gap between two ticks is taken for sleep. */
const LONGEST_GAP_MS = 1000;

let last: number | undefined;
let awake = 0;

/** A clock that starts at its first use, and stands still while this process does. */
export function awakeMs(): number {
  const now = performance.now();
  if (last === undefined) setInterval(awakeMs, TICK_MS).unref();
  else awake += Math.min(now - last, LONGEST_GAP_MS);
  last = now;
  return awake;
}

/** Calls `act` after so much waking time, which may be infinite. Returns a function that cancels that. */
export function afterAwake(ms: number, act: () => void): () => void {
  const due = awakeMs() + ms;
  const wait = (): NodeJS.Timeout => setTimeout(check, Math.max(0, Math.min(due - awakeMs(), 60_000)));
  const check = (): void => {
    if (awakeMs() >= due) act();
    else timer = wait();
  };
  let timer = wait();
  return () => clearTimeout(timer);
}
