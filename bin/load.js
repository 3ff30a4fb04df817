// Loads the bundle from V8's bytecode. Compiling it, or starting Node's loader of ES modules, would take longer than a verb does.
const { existsSync, readFileSync, renameSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { Script } = require("node:vm");

const dist = join(__dirname, "..", "dist");
const filename = join(dist, "convoy.cjs");
const bytecode = join(dist, `convoy-${process.arch}-${process.versions.v8}.bytecode`);

const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData });
// If it was built with another Node, the first `next` makes it for this one.
if (script.cachedDataRejected !== false && process.argv[2] === "next") process.once("exit", saveBytecode);

/** Of all that has run so far. V8 does not check it for damage, so it appears whole or not at all. */
function saveBytecode() {
  try {
    writeFileSync(`${bytecode}.${process.pid}`, script.createCachedData(), { flush: true });
    renameSync(`${bytecode}.${process.pid}`, bytecode);
  } catch {
    // Where it is installed read-only, convoy only starts more slowly.
  }
}

const bundle = { exports: {} };
script.runInThisContext()(bundle, require, dist, filename);
module.exports = { convoy: bundle.exports, saveBytecode };
