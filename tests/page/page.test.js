// Drives the page in headless Chromium, on the demo's lake.
// RANLAKE names the binary. If SCREENSHOTS names a folder, it gets a picture of each view.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { chromium } from "playwright-core";

const { RANLAKE, SCREENSHOTS, CHROMIUM = "/usr/bin/chromium" } = process.env;
const SCRIPT = "<script>alert(1)</script>";
const folder = mkdtempSync(join(tmpdir(), "ranlake-"));
const env = { RANLAKE_SPEC: "spec", RANLAKE_INBOX: "inbox", RANLAKE_LAKE: "lake" };
const ranlake = (...words) => execFileSync(RANLAKE, words, { cwd: folder, env });
const servers = [];
let browser, page, site, problems;

async function serve(...words) {
  const server = spawn(RANLAKE, ["serve", "--listen", "127.0.0.1:0", ...words], { cwd: folder, env, stdio: ["ignore", "pipe", "inherit"] });
  servers.push(server);
  return String(await once(server.stdout, "data", { signal: AbortSignal.timeout(30_000) })).match(/http\S+/)[0];
}

/** Reads a file of the demo again, by a spec that takes the station from its name, in which its cell 0 is down. */
function addStationNamedLikeAScript() {
  const spec = readFileSync(join(folder, "spec/spec.toml"), "utf8");
  const named = spec.replace('name = "station"', 'name = "number"').replace("[source]", "[source]\nname_pattern = '^(?<station>.+)/down.bin'");
  const query = "select archive, member from files f join alerts a on f.station = a.station and f.ts = date_trunc('hour', a.started) where alert = 'lte_cell_down'";
  const [{ archive, member }] = JSON.parse(ranlake("sql", "--format", "json", query));
  execFileSync("sh", ["-c", 'mkdir -p "other/$3" && tar xzOf "inbox/$1" "$2" > "other/$3/down.bin"', "sh", archive, member, SCRIPT], { cwd: folder });
  writeFileSync(join(folder, "spec/spec.toml"), named);
  ranlake("run", "--inbox", "other");
  writeFileSync(join(folder, "spec/spec.toml"), spec);
}

async function settled(name) {
  await page.waitForSelector("h1");
  await page.waitForFunction(() => !document.querySelector("[aria-busy]"));
  assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page scrolls sideways");
  if (SCREENSHOTS && name) await page.screenshot({ path: join(SCREENSHOTS, `${name}.png`), fullPage: true });
}

before(async () => {
  ranlake("demo", ".");
  site = await serve();
  browser = await chromium.launch({ executablePath: CHROMIUM });
});

beforeEach(async () => {
  page = await browser.newPage({ viewport: { width: 1280, height: 800 }, timezoneId: "America/Denver" });
  page.setDefaultTimeout(120_000);
  problems = [];
  page.on("console", (message) => ["error", "warning"].includes(message.type()) && problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("dialog", (dialog) => problems.push(dialog.message()));
  page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || problems.push(request.url()));
});

afterEach(async () => {
  await page.close();
  assert.deepEqual(problems, []);
});

after(async () => {
  await browser?.close();
  servers.forEach((server) => server.kill());
  rmSync(folder, { recursive: true });
});

test("every view draws, in light and dark and at a phone's width", async () => {
  for (const [colorScheme, width] of [["light", 1280], ["dark", 390]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    for (const [view, text] of [["network", "lte_accessibility"], ["data", "Last runs"], ["quarantine", "reprocess --quarantined"], ["catalog", "lte_rrc_setup"], ["station&station=1", "Object 2"]]) {
      await page.goto(`${site}?view=${view}`);
      await settled(`${view.split("&")[0]}-${colorScheme}`);
      assert.ok((await page.textContent("main")).includes(text), `${view} lacks ${text}`);
    }
  }
});

test("an alert leads by keyboard to its station and chart, and the station's name stays text", async () => {
  addStationNamedLikeAScript();
  await page.goto(`${site}?from=${new Date(Date.now() - 86_400_000).toISOString().slice(0, 10)}`);
  await settled();
  await page.getByRole("row").filter({ hasText: "lte_cell_down" }).getByRole("link", { name: SCRIPT }).press("Enter");
  await page.reload();
  await settled("episode");
  assert.equal(await page.textContent("h1"), `Station ${SCRIPT}`);
  assert.equal(await page.locator("main script").count(), 0);
  const counter = page.getByRole("region", { name: "Counter" });
  await counter.getByRole("img", { name: "lte_availability.down_fault" }).waitFor();
  const csv = await (await page.request.get(site + (await counter.getByRole("link").getAttribute("href")))).text();
  assert.match(csv, /\+09:00,60,0,60\n/);
});

test("the catalog is searched, and the search is in the address", async () => {
  await page.goto(`${site}?view=catalog`);
  await page.getByLabel("Search").fill("NR_PRB dl_used");
  await page.reload();
  await settled();
  assert.deepEqual(await page.locator("tbody td:nth-child(-n+4)").allTextContents(), ["nr_prb_usage", "dl_used", "double", "%"]);
});

test("an empty lake says what to run, and fills without a reload", async () => {
  await page.goto(await serve("--lake", "new"));
  await settled("empty");
  assert.match(await page.textContent("pre"), /^ranlake run --spec spec --lake \S+new/);
  ranlake("generate", "--inbox", "few", "--stations", "1", "--from", "2026-03-02T09");
  ranlake("run", "--inbox", "few", "--lake", "new");
  await page.getByRole("heading", { name: "Worst cells" }).waitFor();
  await settled();
});

test("a rule that fails is named above every view, with the hours that are left", async () => {
  ranlake("spec", "export", "3gpp", "pm");
  writeFileSync(join(folder, "pm/alerts.csv"), "alert,item,where\nodd,cell,cast(state_text as int) > 1\n");
  const period = '<granPeriod duration="PT900S" endTime="2026-03-02T09:15:00Z"/>';
  const values = "<measTypes>state</measTypes><measValue><measResults>&lt;script&gt;</measResults></measValue>";
  mkdirSync(join(folder, "pm-inbox"));
  writeFileSync(join(folder, "pm-inbox/a.xml"), `<measCollecFile><measData><managedElement localDn="s"/><measInfo measInfoId="cell">${period}${values}</measInfo></measData></measCollecFile>`);
  ranlake("run", "--spec", "pm", "--inbox", "pm-inbox", "--lake", "pm-lake");
  await page.goto(`${await serve("--spec", "pm", "--lake", "pm-lake")}?view=data`);
  await settled("behind");
  assert.match(await page.textContent("main"), /1 hour of data behind.*alerts\/odd fails: .*'<script>'/s);
});
