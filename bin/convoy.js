#!/usr/bin/env node
const argv = process.argv.slice(2);
// The loop's bundle starts sooner. Its names are shortened, so a stack for a bug report comes from the whole one.
const isLoop = ["next", "claim", "done"].includes(argv[0]) && !process.env.CONVOY_DEBUG;
require("./load.js")(isLoop ? "loop" : "convoy").convoy.main(argv);
