import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { digest } from "../core/text/digest.ts";
import { EXIT_CODES, usageError } from "../core/text/errors.ts";
import { advice, command } from "../core/text/hint.ts";
import { asConvoyError, failureOf } from "../present/failure.ts";
import { printableCopy } from "../present/output.ts";
import { errnoOf } from "../system/files.ts";
import { readTextStream } from "../system/text-file.ts";
import { packageFolder } from "../system/workspace.ts";
import type { Routes } from "./routes.ts";

const FILES = new Map([
  ["", ["index.html", "text/html"]],
  ["app.js", ["app.js", "text/javascript"]],
  ["layout.js", ["layout.js", "text/javascript"]],
  ["app.css", ["app.css", "text/css"]],
  ["icon.svg", ["icon.svg", "image/svg+xml"]],
]);

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "cache-control": "no-store",
};
/** Any port is allowed, so that a tunnel works. A DNS rebinding page still sends its own host name, and is refused. */
const OWN_HOST = /^(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?$/i;
const BODY = { label: "The request", limitBytes: 200_000, tooLargeHint: "Send less." };

/** Resolves with the page's address. Its path is the token, since a cookie would also go to every other local port. */
export async function serve(routes: Routes, port: number): Promise<string> {
  const token = randomBytes(24).toString("hex");
  const server = createServer((request, response) => {
    respond(routes, token, request, response).catch((thrown: unknown) => {
      const error = asConvoyError(thrown);
      sendJson(response, statusFor(error.code), { error: failureOf(error) });
    });
  });
  try {
    await once(server.listen(port, "127.0.0.1"), "listening");
  } catch (error) {
    const why = errnoOf(error) === "EADDRINUSE" ? "is in use" : `cannot be listened on (${errnoOf(error)})`;
    throw usageError(`Port ${port} ${why}.`, advice`${command("ui")} picks a free one without --port.`);
  }
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/${token}/`;
}

function statusFor(code: keyof typeof EXIT_CODES): number {
  if (code === "not_found") return 404;
  if (code === "usage" || code === "too_large") return 400;
  return EXIT_CODES[code] === EXIT_CODES.held ? 409 : 500;
}

function refusalOf(
  { headers: { host = "", origin } }: IncomingMessage,
  given: string,
  token: string,
): string | undefined {
  if (!OWN_HOST.test(host)) return "This page answers only to 127.0.0.1 and localhost.";
  if (origin !== undefined && origin !== `http://${host}`) return "This page answers no other page.";
  const isToken = Buffer.byteLength(given) === token.length && timingSafeEqual(Buffer.from(given), Buffer.from(token));
  return isToken ? undefined : "Open the whole address that convoy ui printed. It is new at each start.";
}

async function respond(
  routes: Routes,
  token: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const [, given = "", ...rest] = (request.url?.split("?", 1)[0] ?? "").split("/");
  const refusal = refusalOf(request, given, token);
  if (refusal) return send(response, 403, "text/plain", `${refusal}\n`);
  if (rest.length === 0) return void response.writeHead(308, { ...HEADERS, location: `/${token}/` }).end();

  const path = rest.join("/");
  const isRead = request.method === "GET" || request.method === "HEAD";
  const [file, type] = (isRead && FILES.get(path)) || [];
  if (file && type) return send(response, 200, type, readFileSync(join(packageFolder(), "dist", "ui", file)));
  const route = routes.find(isRead ? "GET" : (request.method ?? ""), path);
  const body = isRead ? "" : await readTextStream(request, BODY);
  sendJson(response, 200, await route(body), request.headers["if-none-match"]);
}

function sendJson(response: ServerResponse, status: number, data: object, known?: string): void {
  const text = JSON.stringify(printableCopy(data));
  const etag = `"${digest(text)}"`;
  response.setHeader("etag", etag);
  if (etag === known) response.writeHead(304, HEADERS).end();
  else send(response, status, "application/json", text);
}

function send(response: ServerResponse, status: number, type: string, body: string | Buffer): void {
  response.writeHead(status, { ...HEADERS, "content-type": `${type}; charset=utf-8` }).end(body);
}
