import { chromiumPath, launchBrowser } from "../test/support/browser.ts";
import { BIN } from "../test/support/places.ts";
import { median, notMeasured, row, sideBySide, time, timed } from "./measure.ts";
import { unevenGraph } from "./run.ts";
import { chainOf, stepsOf, Workspace } from "./workspace.ts";

const [STEPS, ROUNDS, GOAL_MS] = [1000, 5, 2000];

export async function page() {
  const quiet = new Workspace();
  const ms = await sideBySide(21, {
    node: () => quiet.run("sh", "-c", "echo | node -e 0"),
    hook: () => quiet.run("sh", "-c", `echo '{"hook_event_name":"Stop"}' | node "$0" hook`, BIN),
  });
  row(
    "`hook`, with no convoy",
    time(ms.hook),
    `${time(ms.node)}, \`node -e 0\``,
    `${(ms.hook / ms.node).toFixed(2)} times`,
    "",
  );

  if (!chromiumPath) return notMeasured("drawing a graph", "Chromium");
  const browser = await launchBrowser();
  const shapes = {
    "in an uneven graph": unevenGraph(STEPS, "true"),
    "in a chain": chainOf(STEPS),
    "side by side": stepsOf(STEPS),
  };
  for (const [shape, steps] of Object.entries(shapes)) {
    const workspace = new Workspace();
    const mol = workspace.pour(steps);
    const ui = workspace.start("ui");
    await ui.prints(/^http.*\n/);
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      const tab = await browser.newPage();
      const draw = async () => {
        await tab.goto(`${ui.output.stdout.trim()}#mol=${mol}`);
        await tab.waitForFunction((count) => document.querySelectorAll(".node").length === count, STEPS);
        // The second frame begins once the first is painted.
        await tab.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
      };
      times.push(await timed(draw));
      await tab.close();
    }
    ui.kill();
    row(
      `\`ui\`, from opening the page to 1,000 steps drawn, ${shape}`,
      time(median(times)),
      "",
      "",
      "2 s",
      median(times) <= GOAL_MS,
    );
  }
  await browser.close();
}
