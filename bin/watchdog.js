// The program that ends the workers of a run that is suspended while its lease runs out.
require("./load.js")().convoy.watchdog();
