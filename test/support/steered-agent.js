// A worker that does what its test tells it over a socket. It has no model.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const [path, ...argv] = process.argv.slice(2);
// In the place of Claude Code it gets its prompt as the first of many lines.
const firstMessage = async () =>
  JSON.parse((await once(createInterface({ input: process.stdin }), "line"))[0]).message.content;
const prompt = await (argv.includes("--input-format=stream-json") ? firstMessage() : text(process.stdin));
const socket = connect(path).on("error", () => {});
const send = (message) => socket.write(`${JSON.stringify(message)}\n`);
send({ prompt, argv, env: process.env, pid: process.pid, cwd: process.cwd() });

for await (const line of createInterface({ input: socket })) {
  const { sh, input, stdout = "", stderr = "", exit, ignoreSignals } = JSON.parse(line);
  if (ignoreSignals) for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => send({ signal }));
  await Promise.all([
    new Promise((resolve) => process.stdout.write(stdout, resolve)),
    new Promise((resolve) => process.stderr.write(stderr, resolve)),
  ]);
  if (exit !== undefined) process.exit(exit);
  const ran = sh ? spawnSync("/bin/sh", ["-c", sh], { input, encoding: "utf8" }) : {};
  send({ code: ran.status, stdout: ran.stdout, stderr: ran.stderr });
}
