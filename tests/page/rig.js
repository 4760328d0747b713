// A headless Chromium, servers, and lakes of XML with long names.
// RANLAKE names the binary. If SCREENSHOTS names a folder, it gets a picture of each screen.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, afterEach, before, beforeEach } from "node:test";
import { chromium } from "playwright-core";

const { RANLAKE, SCREENSHOTS, CHROMIUM = "/usr/bin/chromium" } = process.env;
export const HOUR = 3_600_000;
export const folder = mkdtempSync(join(tmpdir(), "ranlake-"));
const servers = [];
let browser, problems;
export let page;

before(async () => (browser = await chromium.launch({ executablePath: CHROMIUM })));

beforeEach(async () => {
  page = await browser.newPage({ viewport: { width: 1280, height: 800 }, timezoneId: "America/Denver" });
  page.setDefaultTimeout(40_000);
  problems = [];
  // The page shows a failed request itself, and the tests check that it does.
  page.on("console", (message) => ["error", "warning"].includes(message.type()) && !/Failed to load resource/.test(message.text()) && problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.stack));
  page.on("dialog", (dialog) => problems.push(dialog.message()));
  page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || problems.push(request.url()));
});

afterEach(async () => {
  await page.close();
  assert.deepEqual(problems, []);
});

after(async () => {
  await browser?.close();
  servers.forEach((server) => server.kill("SIGKILL"));
  rmSync(folder, { recursive: true });
});

export function write(path, text) {
  mkdirSync(dirname(join(folder, path)), { recursive: true });
  writeFileSync(join(folder, path), text);
}

/** Helpers that run ranlake on the folders `spec`, `inbox` and `lake` below `name`. */
export function world(name, more = {}) {
  const env = { RANLAKE_SPEC: `${name}/spec`, RANLAKE_INBOX: `${name}/inbox`, RANLAKE_LAKE: `${name}/lake`, ...more };
  return {
    write: (path, text) => write(`${name}/${path}`, text),
    exits(code, ...words) {
      const { status, stderr } = spawnSync(RANLAKE, words, { cwd: folder, env, encoding: "utf8" });
      assert.equal(status, code, stderr);
    },
    shell(line) {
      const { status, stderr } = spawnSync("sh", ["-c", line], { cwd: folder, env: { PATH: `${dirname(RANLAKE)}:/bin` }, encoding: "utf8" });
      assert.equal(status, 0, stderr);
    },
    async serve() {
      const server = spawn(RANLAKE, ["serve", "--listen", "127.0.0.1:0"], { cwd: folder, env, stdio: ["ignore", "pipe", "ignore"] });
      servers.push(server);
      const [address] = String(await once(server.stdout, "data", { signal: AbortSignal.timeout(30_000) })).match(/http\S+/);
      return { address, server };
    },
  };
}

export const SPEC = 'format_version = 1\nname = "pm"\ntimezone = "UTC"\npacks = ["ericsson-lte"]\n[source]\nformat = "3gpp"\n';

export function stationName(site) {
  return `SubNetwork=ONRM_ROOT_MO_R,SubNetwork=Metropolitan_North_East_Region,MeContext=${site},ManagedElement=1`;
}

/** One site's 3GPP file. `cells` maps each cell's name to its counters. */
export function xml(site, start, cells, seconds = 3600) {
  const block = ([cell, counters]) => `<measInfo measInfoId="PM=1,PmGroup=EUtranCellFDD">
    <granPeriod duration="PT${seconds}S" endTime="${new Date(start + 1000 * seconds).toISOString()}"/><measTypes>${Object.keys(counters).join(" ")}</measTypes>
    <measValue measObjLdn="ManagedElement=1,ENodeBFunction=1,EUtranCellFDD=${cell}"><measResults>${Object.values(counters).join(" ")}</measResults></measValue></measInfo>`;
  const name = stationName(site).replaceAll("<", "&lt;");
  return `<measCollecFile><measData><managedElement localDn="${name}"/>${Object.entries(cells).map(block).join("")}</measData></measCollecFile>`;
}

/** Waits until all has loaded, and checks that nothing failed or is out of view. */
export async function settled(picture) {
  await page.waitForSelector("h1");
  do await page.waitForFunction(() => !document.querySelector("[aria-busy]"));
  while (await page.waitForTimeout(300).then(() => page.locator("[aria-busy]").count()));
  if (SCREENSHOTS && picture) await page.screenshot({ path: join(SCREENSHOTS, `${picture}.png`), fullPage: true });
  assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
  const overflowing = await page.evaluate(() =>
    [document.documentElement, ...document.querySelectorAll(".scroll")].filter((own) => own.scrollWidth > own.clientWidth + 1).map((own) => own.textContent.slice(0, 60)),
  );
  assert.deepEqual(overflowing, [], "something scrolls sideways");
}

export function card(name) {
  return page.getByRole("region", { name, exact: typeof name === "string" });
}

/** The name and the text of the first download in `part`. */
export async function downloaded(part) {
  const response = await page.request.get(new URL(await part.getByRole("link", { name: "Download CSV" }).first().getAttribute("href"), page.url()).href);
  return { name: response.headers()["content-disposition"], text: await response.text() };
}

/** Opens each of `screens` in both colour schemes and at both widths, and finds its text there. */
export async function visitAll(address, name, screens) {
  for (const [screen, text] of screens) {
    await page.goto(`${address}?view=${screen}`);
    for (const [colorScheme, width] of [["light", 1280], ["dark", 1280], ["dark", 390], ["light", 390]]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      await settled(`${name}-${screen.split("&")[0]}-${colorScheme}-${width}`);
      assert.ok((await page.textContent("main")).includes(text), `${screen} lacks ${text}`);
    }
  }
}
