#!/usr/bin/env node
require("./load.js").convoy.main(process.argv.slice(2));
