// The program that `run --detach` starts.
require("./load.js")().convoy.detached();
