// The program that `convoy mcp` starts for a call that needs a process of its own.
require("./load.js")().convoy.mcpCall();
