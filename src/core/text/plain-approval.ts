// The good answers are listed, since a list of refusals would pass every one that it lacks.

const YES = [
  "y|yes|yep|yeah|yup|ok|okay|sure|lgtm|\\+1|👍|✅",
  "(?:approve|accept|agree|confirm)(?:s|d|ed)?(?: (?:it|this|that|the (?:plan|work|change|changes|release)))?",
  "(?:(?:it|this|that|all) )?(?:looks|sounds) (?:good|great|fine)(?: to me)?",
  "all good|good to go|go ahead|go for it|proceed|signed off",
  "(?:do|ship|send|land|merge|push|deploy|publish|release) it",
].join("|");
const PERSON = "(?:the )?(?:user|reviewer|owner|maintainer)";
const SPEAKER = `(?:i|we|he|she|they|${PERSON})(?: (?:has|have))?(?: (?:said|says|answered|replied))?`;
const COURTESY = `please|thanks|thank you|by ${PERSON}`;
/** An agent's request to its user has the words of a yes. */
const REQUEST = new RegExp(
  `\\b(?:please|${PERSON}) (?:approve|accept|agree|confirm)\\b|\\b(?:approve|accept|agree|confirm)\\b.* please`,
);
const LONGEST = 200;

const CLAUSE = `(?:${SPEAKER} )?(?:please )?(?:${YES})(?: (?:${COURTESY}))?`;

/** Whether an answer is a yes and nothing else. A question mark, a condition or a "but" makes it something else. */
export function isPlainApproval(answer: string): boolean {
  if (answer.length > LONGEST || /\.\.|…|!\w/.test(answer)) return false;
  const words = answer.toLowerCase().replace(/(?:[\s.,;:!"'“”‘’*`—–-]|\ufe0f)+/g, " ");
  return !REQUEST.test(words) && new RegExp(`^${CLAUSE}(?: (?:and )?${CLAUSE}){0,3}$`, "u").test(words.trim());
}
