// Takes the tour through the built CLI in a scratch folder, showing each command and its answer.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { styleText } from "node:util";

const bin = fileURLToPath(new URL("../bin/convoy.js", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "convoy-tour-"));
mkdirSync(join(folder, ".convoy"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));

const paint = (style, text) => (process.stdout.isTTY && !process.env.NO_COLOR ? styleText(style, text) : text);
const say = (text) => console.log(`\n${paint("dim", `# ${text}`)}`);

/** One key to a line: short enough to read, and still the whole answer. */
function laidOut(answer) {
  const entries = Object.entries(answer).map(([key, value]) => `  "${key}": ${JSON.stringify(value)}`);
  return `{\n${entries.join(",\n")}\n}`;
}

function convoy(args, expectedExit = 0) {
  const typed = args.map((arg) => (/^[\w=.-]+$/.test(arg) ? arg : JSON.stringify(arg)));
  console.log(paint("bold", `$ convoy ${typed.join(" ")}`));
  const env = { ...process.env, CONVOY_STORE: "local", CONVOY_ACTOR: "you" };
  const options = { cwd: folder, env, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] };
  const { stdout, status } = spawnSync(process.execPath, [bin, ...args], options);
  const answer = stdout.startsWith("{") ? JSON.parse(stdout) : undefined;
  console.log(answer ? laidOut(answer) : stdout.trimEnd());
  if (status !== 0) console.log(paint("dim", `(exit ${status})`));
  if (status !== expectedExit) process.exit(1);
  return answer;
}

say("Pour a convoy from the built-in formula, and run all that needs no person.");
convoy(["run", "tour", "--var", "name=Ada"]);

say("Only a person can open the gate. The exit code of wait wakes whoever is watching.");
convoy(["wait"], 3);

say("A rejection sends the work back, with the reason as an input.");
convoy(["reject", "review", "--reason", "See you soon!"]);

say("Agents, and you, can also take steps one at a time. This is the loop.");
convoy(["next", "--claim"]);

say("Nobody else can take that step now.");
convoy(["claim", "greet", "--as", "another-agent"], 5);
convoy(["exec", "greet"]);
convoy(["approve", "review", "--note", "Send it"]);

say("Running it again resumes. The greeting passes through the gate to the last step.");
convoy(["run"]);
convoy(["report"]);
