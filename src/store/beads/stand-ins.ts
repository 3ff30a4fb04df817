import { mapStrings } from "../../core/text/values.ts";

// The Dolt in bd 1.2.2 mangles JSON that needs a \u escape, and `bd list` then fails for the whole tracker.
// So in metadata each such character has a stand-in, from the 32 noncharacters that Unicode keeps for internal use.

const FIRST = 0xfdd0;
/** A character's place here gives its stand-in. Tab and newline need none, and leave room for two separators. */
const ORIGINALS = String.fromCharCode(...Array(32).keys()).replace("\t\n", "\u2028\u2029");

const standInFor = (character: string): string => String.fromCharCode(FIRST + ORIGINALS.indexOf(character));
const originalOf = (standIn: string): string => ORIGINALS.charAt(standIn.charCodeAt(0) - FIRST);

export const withStandIns = <T>(metadata: T): T =>
  mapStrings(metadata, (text) => text.replace(/[^ -\uffff\t\n\r]|[\u2028\u2029]/g, standInFor));

const STAND_IN = /[\ufdd0-\ufdef]/g;

export const withOriginals = <T>(metadata: T): T =>
  JSON.stringify(metadata ?? "").search(STAND_IN) < 0
    ? metadata
    : mapStrings(metadata, (text) => text.replace(STAND_IN, originalOf));
