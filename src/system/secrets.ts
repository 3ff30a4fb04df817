import { stripVTControlCharacters } from "node:util";

export const MASK = "[masked]";
const SECRET_NAME =
  /(?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(?:^|_)(?:PASS|PW|PAT|CRED|DSN|JWT|WEBHOOK|CONNECTION_?STRING)|_PWD)S?\d*(?:_|$)/i;
/** These words also have everyday meanings, so a short word or a phrase under such a name is left alone. */
const DOUBTFUL_NAME = /(?:KEYS?|AUTH|AUTHORIZATION|(?:^|_)(?:SALT|PEPPER|COOKIE|BEARER))\d*(?:_|$)/i;
const LOOKS_RANDOM = /\d|\S{16}/;
/** These variables name a step, a place or a setting, and hold no secret. */
const HARMLESS_NAME =
  /^GIT_CONFIG_KEY_|(?:^|_)(?:STEP|ISSUE|TICKET|JIRA|PROJECT|CACHE|SORT|PUBLIC)_KEY$|(?<!WEBHOOK)_URL$|_(?:SOCK|FILE|PATH|DIR|METHOD|TYPE|NAME|USER(?:NAME)?|LIMIT|ENABLED)$|(?:^|_)MAX_\w*TOKENS$/i;
const SHORTEST_SECRET = 6;
/** The passwords of development set-ups are everyday words, and masking one would spoil paths and sentences. */
const EVERYDAY_WORD =
  /^(?:postgres(?:ql)?|mariadb|mongodb|rabbitmq|elastic|minio(?:admin)?|docker|password|secret|change_?me|example|default|testing|development|localhost|placeholder)$/i;
export const isEverydayWord = (value: string): boolean => EVERYDAY_WORD.test(value);
// Every repeat is bounded, so that a huge line costs no more than its length.
const KNOWN_SHAPES = [
  /\b(?:sk|pk|rk)[-_](?:ant-|proj-|live_|test_|or-)[\w-]{16,400}/,
  /\bsk-[A-Za-z0-9]{20,200}/,
  /\b(?:gh[pousr]_|github_pat_|glpat-|npm_|hf_|xox[abprs]-|AIza|ya29\.)(?=[\w-]{0,40}[A-Z0-9])[\w-]{20,400}/,
  /\b(?:xapp-|xai-|gsk_|pypi-|dop_v1_|shpat_|whsec_|dckr_pat_|hvs\.|SG\.[\w-]{16,40}\.)(?=[\w-]{0,40}[A-Z0-9])[\w-]{24,400}/,
  /\bhttps:\/\/(?:hooks\.slack\.com\/services|discord(?:app)?\.com\/api\/webhooks)\/[\w/-]{20,400}/,
  /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  /\beyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{8,2000}/,
  /-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?:[\w+/=\s\\:,]{0,10000})(?:-----END [A-Z ]{0,30}PRIVATE KEY-----)?/,
];
const SHAPES = new RegExp(KNOWN_SHAPES.map(({ source }) => source).join("|"), "g");
/** Each has one group, for the label that stays. A value that begins with $, < or { only stands for a secret. */
const AFTER_A_LABEL = [
  /(\bBearer |\bAuthorization: Basic )(?![a-z]{1,20}-[a-z-]{1,40}(?![\w-]))[\w.~+/=-]{16,4000}/g,
  /(:\/\/[^\s/:@"]{0,100}:)(?![$<{])[^\s/@"]{4,400}(?=@)/g,
  /((?:TOKEN|SECRET|PASSWORD|_PASS|API_KEY|(?:ACCESS|SECRET|PRIVATE)_KEY)=(?:\\?["'])?)(?=[^\s"'\\]{0,200}\d)[\w!#%*+/=@.~-]{8,4000}/g,
];

export type Mask = (text: string) => string;

function isSecret(name: string, value: string): boolean {
  if (value.length < SHORTEST_SECRET || HARMLESS_NAME.test(name) || isEverydayWord(value)) return false;
  return SECRET_NAME.test(name) || (DOUBTFUL_NAME.test(name) && LOOKS_RANDOM.test(value));
}

/** A secret as it is, in an agent's JSON events, in a URL and in a header. */
function formsOf(value: string): string[] {
  const lines = value
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => line.length >= SHORTEST_SECRET);
  return [value, ...lines].flatMap((text) => [
    text,
    JSON.stringify(text).slice(1, -1),
    encodeURIComponent(text.toWellFormed()),
    Buffer.from(text).toString("base64"),
    ...insideBase64(text),
  ]);
}

/** The part of a longer text's base64 that depends on the secret alone, for each place at which it can begin. */
function insideBase64(secret: string): string[] {
  const bytes = Buffer.from(secret);
  return [0, 1, 2]
    .map((skip) => bytes.subarray(skip, bytes.length - ((bytes.length - skip) % 3)).toString("base64"))
    .filter((part) => part.length >= 12);
}

function secretsOf(name: string, value: string): string[] {
  const [, password = ""] = /^[\w+]+:\/\/[^\s/:@]*:([^\s/@]+)@/.exec(value) ?? [];
  return [...(isSecret(name, value) ? [value] : []), ...(isSecret("KEY", password) ? [password] : [])];
}

/** Hides the values of variables whose names say that they are secret, and whatever has the shape of a key. */
export function maskFor(...envs: NodeJS.ProcessEnv[]): Mask {
  const values = envs.flatMap(Object.entries).flatMap(([name, value = ""]) => secretsOf(name, value).flatMap(formsOf));
  // Masking a text twice must change nothing.
  const secrets = [...new Set(values)].filter((secret) => !MASK.includes(secret)).sort((a, b) => b.length - a.length);
  const hide: Mask = (text) => {
    const masked = secrets.reduce((rest, secret) => rest.replaceAll(secret, MASK), text).replace(SHAPES, MASK);
    return AFTER_A_LABEL.reduce((rest, pattern) => rest.replace(pattern, `$1${MASK}`), masked);
  };
  return (text) => {
    const masked = hide(text);
    // Colours, as from grep, can split a secret. Such a text loses its colours.
    const plain = masked.includes("\x1b") ? stripVTControlCharacters(masked) : masked;
    return plain !== masked && hide(plain) !== plain ? hide(plain) : masked;
  };
}

/** The name and value of each secret variable whose value could not be in a file by chance. */
export function knownSecrets(envs: NodeJS.ProcessEnv[]): [string, string][] {
  const all = envs
    .flatMap(Object.entries)
    .flatMap(([name, value = ""]) => secretsOf(name, value).map((secret): [string, string] => [name, secret]));
  return all.filter(([, secret]) => secret.length >= 12 && /\d/.test(secret) && /^[^/~.]\S*$/.test(secret));
}
