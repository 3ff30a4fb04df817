// Loads a bundle from V8's bytecode. Compiling it, or starting Node's loader of ES modules, would take longer than a verb does.
const { existsSync, readFileSync, renameSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { Script } = require("node:vm");

const dist = join(__dirname, "..", "dist");
/** If a bundle was built with another Node, the first of these short verbs makes its bytecode for this one. */
const MAKE_BYTECODE = ["next", "done", "status", "hook"];

/** `name` is "convoy" for the whole program, or "next" for the part of it that a plain `next` needs. */
function load(name = "convoy") {
  const filename = join(dist, `${name}.cjs`);
  const bytecode = join(dist, `${name}-${process.arch}-${process.versions.v8}.bytecode`);
  const cachedData = existsSync(bytecode) ? readFileSync(bytecode) : undefined;
  const script = new Script(readFileSync(filename, "latin1"), { filename, cachedData });

  /** Saves the bytecode of all that has run so far. V8 does not check it for damage, so it appears whole or not at all. */
  function saveBytecode() {
    try {
      writeFileSync(`${bytecode}.${process.pid}`, script.createCachedData(), { flush: true });
      renameSync(`${bytecode}.${process.pid}`, bytecode);
    } catch {
      // Where it is installed read-only, convoy only starts more slowly.
    }
  }
  if (script.cachedDataRejected !== false && MAKE_BYTECODE.includes(process.argv[2]))
    process.once("exit", saveBytecode);

  const bundle = { exports: {} };
  script.runInThisContext()(bundle, require, dist, filename);
  return { convoy: bundle.exports, saveBytecode };
}

module.exports = load;
