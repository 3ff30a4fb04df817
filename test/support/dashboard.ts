import { request } from "node:http";
import { afterAll, beforeAll, describe, expect, onTestFinished } from "vitest";
import { launchBrowser } from "./browser.ts";
import { missing, type Rig, SLOW } from "./rig.ts";

export const GATED = [{ id: "build" }, { id: "ok", type: "human", needs: ["build"], convoy: { rework: "build" } }];

export async function startUi(rig: Rig, ...args: string[]) {
  const ui = rig.start(["ui", ...args]);
  await ui.prints(/^http.*\n/);
  const [url] = ui.output.stdout.split("\n");
  const ask = (path: string, headers = {}, body?: object) =>
    new Promise<{ status: number; text: string; headers }>((resolve, reject) => {
      const asked = request(new URL(path, url), { method: body ? "POST" : "GET", headers }, async (response) =>
        resolve({ status: response.statusCode, headers: response.headers, text: (await response.toArray()).join("") }),
      );
      asked.on("error", reject).end(body && JSON.stringify(body));
    });
  return { ...ui, url, ask, json: async (path: string) => JSON.parse((await ask(path)).text) };
}

let browser: Awaited<ReturnType<typeof launchBrowser>>;

export function inChromium(tests: () => void) {
  describe.skipIf(missing.includes("chromium"))("in Chromium", SLOW, () => {
    beforeAll(async () => {
      browser = await launchBrowser();
    });
    afterAll(() => browser.close());
    tests();
  });
}

/** Opens a tab on the rig's dashboard, or on one that is given. A script error or a request to elsewhere fails the test. */
export async function open(rig: Rig, place = "", given?: Awaited<ReturnType<typeof startUi>>) {
  const ui = given ?? (await startUi(rig, "--every", "0.5"));
  const page = await browser.newPage({ reducedMotion: "reduce" });
  page.setDefaultTimeout(120_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security/.test(message.text()) && faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
  page.on("request", (asked) => asked.url().startsWith(ui.url) || faults.push(asked.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  const go = (to: string) => page.goto(`${ui.url}#${to}`);
  await go(place);
  const sees = (text: string | RegExp, within = "body") => page.locator(within).getByText(text).first().waitFor();
  const node = (key: string, tone: string) => page.locator(`.node.${tone}[data-step="${key}"]`);
  const click = (role: "link" | "button", name: string, within = "body") =>
    page.locator(within).getByRole(role, { name, exact: true }).first().click();
  const texts = (selector: string) => page.locator(selector).allInnerTexts();
  /** Presses a dialog's button, and waits for the dialog to close. */
  const send = async (verb: string) => {
    await click("button", verb, "dialog");
    await page.locator("dialog").waitFor({ state: "detached" });
  };
  return { ui, page, go, sees, node, click, texts, send };
}
