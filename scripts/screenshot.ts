// Draws the README's picture of the dashboard: a real run in a scratch repository, whose agent is a shell script.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Workspace } from "../bench/workspace.ts";
import { launchBrowser } from "../test/support/browser.ts";
import { PROJECT } from "../test/support/places.ts";

const RESULTS = {
  plan: "The plan is in `docs/csv.md`.",
  export:
    "Added `src/csv.js`. It **streams** rows, and quotes cells that could be read as formulas.\n\n- Dates are UTC\n- An empty report gives only the header",
  button: "The report page has a *Download CSV* button.",
};
const AGENT = `
case $CONVOY_STEP_KEY in docs) echo "Reading src/csv.js"; exec sleep 600 ;; esac
sleep 2; mkdir -p src; seq 40 > "src/$CONVOY_STEP_KEY.js"
convoy done --result-file "$HOME/$CONVOY_STEP_KEY"`;
const checked = { convoy: { checks: ["test", "lint"] } };
const FORMULA = {
  formula: "export",
  convoy: { isolation: "worktree", checks: ["test", "lint"].map((name) => ({ name, run: "sleep 0.3" })) },
  steps: [
    { id: "plan", title: "Plan the export" },
    { id: "export", title: "Write the CSV export", needs: ["plan"], ...checked },
    { id: "button", title: "Add a CSV button", needs: ["plan"], ...checked },
    { id: "docs", title: "Document it", needs: ["export"] },
    {
      id: "review",
      type: "human",
      title: "Is it ready to ship?",
      description: "Try it on a large report before you approve.",
      needs: ["export", "button"],
      convoy: { rework: "export" },
    },
    { id: "release", title: "Tag the release", needs: ["review", "docs"], convoy: { run: "true" } },
  ],
};

const workspace = new Workspace();
const { HOME } = workspace.env;
mkdirSync(join(HOME, ".config", "convoy"), { recursive: true });
writeFileSync(
  join(HOME, ".config", "convoy", "config.toml"),
  `agents.script.command = ${JSON.stringify(["sh", "-c", AGENT])}`,
);
for (const [key, result] of Object.entries(RESULTS)) writeFileSync(join(HOME, key), result);
writeFileSync(join(HOME, "export.json"), JSON.stringify(FORMULA));
workspace.run("git", "commit", "--allow-empty", "-qm", "first");
const mol = workspace.convoy("pour", join(HOME, "export.json"), "--title", "Export a report as CSV").trim();
const run = workspace.start("run", "--follow");
const ui = workspace.start("ui");
const browser = await launchBrowser();
try {
  await ui.prints(/^http.*\n/);
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, deviceScaleFactor: 1.5 });
  await page.goto(`${ui.output.stdout.trim()}#mol=${mol}&step=review`);
  for (const part of [
    ".node.gate",
    '.node.in_progress[data-step="docs"]',
    ".panel .work",
    ".panel .pill.gate",
    ".top .pill",
  ])
    await page.locator(part).waitFor({ timeout: 120_000 });
  await page.screenshot({ path: join(PROJECT, "docs", "dashboard.png") });
} finally {
  await browser.close();
  for (const child of [run, ui]) child.kill("SIGTERM");
  await run.ended;
}
