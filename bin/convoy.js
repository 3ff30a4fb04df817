#!/usr/bin/env node
const argv = process.argv.slice(2);
// A `next` that only looks has a small bundle. Its names are shortened, so a stack for a bug report comes from the whole one.
const isLook =
  argv[0] === "next" && !argv.includes("--claim") && !argv.includes("--ready") && !process.env.CONVOY_DEBUG;
require("./load.js")(isLook ? "next" : "convoy").convoy.main(argv);
