const MASK = "[masked]";
const SECRET_NAME = /(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH|_PAT)(?:_|$)/i;
/** These variables name a step or a place, and hold no secret. */
const HARMLESS_NAME = /^CONVOY_STEP_KEY$|^GIT_CONFIG_KEY_|_(?:SOCK|FILE|PATH|DIR|URL|METHOD|TYPE)$/;
const SHORTEST_SECRET = 8;

// Every repeat is bounded, so that a huge line costs no more than its length.
const KNOWN_SHAPES = [
  /\b(?:sk|pk|rk)[-_](?:ant-|proj-|live_|test_|or-)[\w-]{16,400}/,
  /\bsk-[A-Za-z0-9]{20,200}/,
  /\b(?:gh[pousr]_|github_pat_|glpat-|npm_|hf_|xox[abprs]-|AIza|ya29\.)(?=[\w-]{0,40}[A-Z0-9])[\w-]{20,400}/,
  /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  /\beyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{8,2000}/,
  /-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?:[\w+/=\s\\:,]{0,10000})(?:-----END [A-Z ]{0,30}PRIVATE KEY-----)?/,
];
const SHAPES = new RegExp(KNOWN_SHAPES.map(({ source }) => source).join("|"), "g");
const AFTER_A_LABEL = /(\bBearer )[\w.~+/=-]{16,4000}|(:\/\/[^\s/:@"]{1,100}:)[^\s/@"]{4,400}(?=@)/g;

export type Mask = (text: string) => string;

/** Hides the values of variables whose names say that they are secret, and whatever has the shape of a key. */
export function maskFor(env: NodeJS.ProcessEnv): Mask {
  const values = Object.entries(env)
    .flatMap(([name, value = ""]) =>
      SECRET_NAME.test(name) && !HARMLESS_NAME.test(name) ? [value, ...value.split("\n")] : [],
    )
    .filter((value) => value.length >= SHORTEST_SECRET)
    // An agent's events are JSON, in which a quote or a backslash looks different.
    .flatMap((value) => [value, JSON.stringify(value).slice(1, -1)]);
  const secrets = [...new Set(values)].sort((a, b) => b.length - a.length);
  return (text) =>
    secrets
      .reduce((masked, secret) => masked.replaceAll(secret, MASK), text)
      .replace(SHAPES, MASK)
      .replace(AFTER_A_LABEL, `$1$2${MASK}`);
}
