import { shellWord } from "../core/text/wording.ts";

const NAMES_A_HOLDER =
  /\bconvoy (?:next|claim|done|exec|show|status|unclaim|fail|skip) [\p{L}\p{N}_][\p{L}\p{N}_.+-]*/gu;

/** Someone who passed `--as` would turn into another holder by following a hint without it. */
export function hintAs(hint: string, name: string | undefined): string {
  return name === undefined ? hint : hint.replace(NAMES_A_HOLDER, (command) => `${command} --as ${shellWord(name)}`);
}
