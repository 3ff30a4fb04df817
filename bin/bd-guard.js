// The program that a worker's `bd` asks before the real one runs.
require("./load.js")().convoy.bdGuard();
