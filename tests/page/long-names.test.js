// The page on a lake of XML with long names, many cells and many alerts.

import assert from "node:assert/strict";
import { before, test } from "node:test";
import { HOUR, SPEC, card, downloaded, page, settled, stationName, visitAll, world, xml } from "./rig.js";

const SCRIPT = "<script>alert(1)</script>";
const SITES = [...Array.from({ length: 36 }, (_, number) => `Harbour_View_Rooftop_Macro_${number}`), SCRIPT];
const NOW = Math.floor(Date.now() / HOUR) * HOUR;
const lake = world("long");
let address;

/**
 * Writes one hour's files. Cell 27 of the first site is always down, and all 27 cells of the other
 * sites are down two hours ago. With `isOver`, no cell is down.
 */
function deliver(hoursAgo, sites, isOver = false) {
  for (const [number, site] of sites.entries()) {
    const cell = (own) => {
      const isDown = !isOver && (number > 0 ? hoursAgo === 2 : own === 27);
      const counters = { pmCellDowntimeAuto: isDown ? 3600 : 0, pmCellDowntimeMan: 0, pmRrcConnEstabAtt: 1e6, pmRrcConnEstabSucc: 1e6 - 40 + number + own };
      return [`L${number}_${own}`, number === 1 ? { ...counters, pmOnlyHere: 1 } : counters];
    };
    lake.write(`inbox/${hoursAgo}_${number}.xml`, xml(site, NOW - hoursAgo * HOUR, Object.fromEntries(Array.from({ length: 27 }, (_, own) => cell(own + 1)))));
  }
}

const list = (south) => `station,region\n${SITES.map((site, number) => `${site},${number < 2 ? "north" : south}\n`).join("")}`;

before(async () => {
  lake.write("spec/stations.csv", list("south"));
  lake.write("spec/kpi_alerts.csv", "alert,kpi,below,severity\ncell_down,lte_availability,50,critical\n");
  lake.write("spec/spec.toml", `${SPEC}[alerts]\nlateness = "30d"\n`);
  deliver(50, SITES.slice(0, 1));
  [3, 2].forEach((hoursAgo) => deliver(hoursAgo, SITES));
  lake.write("inbox/cut.tar.gz", Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 0xed]));
  lake.write("inbox/odd.xml", xml(SITES[0], NOW - 60 * HOUR, { a: { pmA: 1 }, b: { pmA: 2 } }).replace("<measResults>1", "<measResults>1 2"));
  lake.exits(65, "run");
  ({ address } = await lake.serve());
});

test("every screen keeps its values in view", async () => {
  await visitAll(address, "long", [
    ["network", "973 critical"],
    ["alerts", "973 alerts"],
    ["kpi&kpi=lte_rrc_setup_success", "Worst cells"],
    [`station&station=${SITES[1]}&cell=L1_27`, stationName(SITES[1])],
    ["data", "Stations missing"],
    ["quarantine", "truncated"],
    ["catalog", "pmOnlyHere"],
  ]);
});

test("alerts are counted, filtered by the scope, sorted and paged", async () => {
  await page.goto(`${address}?view=alerts`);
  await page.getByRole("link", { name: "Site and cell" }).click();
  await page.getByRole("link", { name: SCRIPT }).first().waitFor();
  await page.getByRole("link", { name: "Next" }).click();
  await page.getByText("page 2 of 20").waitFor();
  await page.getByLabel("region").selectOption("north");
  await page.getByText("28 alerts").waitFor();
  const { name, text } = await downloaded(card("Alerts"));
  assert.match(name, /alerts_north_20/);
  assert.equal(text.trim().split("\n").length, 29);
  assert.match(await card("Alerts").locator("h2").textContent(), /Latest day.*region north/);
  await page.getByLabel("State").selectOption("ended");
  await page.getByText("No alert fits these filters.").waitFor();
});

test("an alert leads to its own cell from its start, and the dates stay relative", async () => {
  await page.goto(`${address}?view=alerts&in.region=north&sort=site`);
  await page.getByRole("link", { name: "/ L0_27" }).press("Enter");
  await settled("episode");
  const started = new Date(NOW - 50 * HOUR).toISOString().slice(0, 16).replace("T", " ");
  await card("KPI").getByRole("img", { name: `LTE availability over time, with cell_down from ${started}` }).waitFor();
  assert.match((await downloaded(card(/Counters/))).text, new RegExp(`\\n${started.replace(" ", "T")}.*=L0_27",3600`));
  await page.getByRole("link", { name: "Network" }).click();
  assert.equal(new URL(page.url()).search, "?in.region=north&view=network");
});

test("the search finds either name, and says what does not exist", async () => {
  await page.goto(`${address}?view=catalog`);
  const search = page.getByLabel("Find a site or cell");
  for (const [text, found] of [["macro_35,managed", SITES[35]], ["l7_27", "/ L7_27"], ["alert(1", SCRIPT]]) {
    await search.fill(text);
    await page.locator(".found").getByRole("link", { name: found }).first().click();
    await settled();
    assert.ok((await page.textContent("h1")).includes(found));
  }
  await page.goto(`${address}?view=station&station=${SITES[2]}%20`);
  await settled();
  await search.fill("Nowhere");
  await search.press("Enter");
  assert.match(await page.getByRole("alert").textContent(), /^No such station/);
});

test("a counter is picked among those that the site has", async () => {
  for (const [site, offered] of [[SITES[2], "The site has no such counter."], [SITES[1], "pmOnlyHere"]]) {
    await page.goto(`${address}?view=station&station=${site}`);
    await page.getByLabel("Find a counter").fill("onlyh");
    await page.locator(".found").getByText(offered).waitFor();
  }
  await page.getByLabel("Find a counter").press("Enter");
  await page.getByRole("img", { name: /pmonlyhere/ }).waitFor();
});

test("cells that differ in the fourth decimal look different, and download in their order", async () => {
  await page.goto(`${address}?view=kpi&kpi=lte_rrc_setup_success&in.region=north`);
  await settled();
  assert.deepEqual((await card("Worst cells").locator("td:nth-child(2)").allTextContents()).slice(0, 2), ["99.9961", "99.9962"]);
  const shown = (await card("Worst cells").locator("td:first-child").allTextContents()).map((text) => text.split("/")[1].trim());
  assert.deepEqual((await downloaded(card("Worst cells"))).text.trim().split("\n").slice(1).map((line) => line.split(",")[2]), shown);
});

test("dates are offered once there are days to start from", async () => {
  let answer;
  const isAnswered = new Promise((resolve) => (answer = resolve));
  await page.route(/api\/range/, (route) => isAnswered.then(() => route.continue()));
  await page.goto(address);
  assert.doesNotMatch(await page.getByLabel("Time").textContent(), /Dates/);
  answer();
  await page.getByLabel("Time").selectOption("dates");
  assert.match(await page.getByLabel("From").inputValue(), /^\d{4}-/);
});

test("dates and other choices take effect together, and the page stays where it is", async () => {
  await page.setViewportSize({ width: 1280, height: 400 });
  await page.goto(`${address}?view=kpi&kpi=lte_rrc_setup_success`);
  await page.getByLabel("Time").selectOption("dates");
  const day = new Date(NOW - 72 * HOUR).toISOString().slice(0, 10);
  await page.getByLabel("From").fill(day);
  await settled();
  await page.evaluate(() => scrollTo(0, 120));
  await page.getByLabel("Every").selectOption("day");
  await settled();
  assert.match(page.url(), new RegExp(`from=${day}.*every=day`));
  assert.ok((await page.evaluate(() => scrollY)) > 0);
});

test("quarantine names the station and the hour, and a remedy that can work", async () => {
  await page.goto(`${address}?view=quarantine&reason=truncated`);
  await settled();
  assert.deepEqual((await page.locator("pre").allTextContents()).map((text) => text.split(" ")[1]), ["dismiss"]);
  await page.goto(`${address}?view=quarantine&archive=odd.xml`);
  await settled();
  assert.match(await card("Entries").locator("tbody").textContent(), /Macro_0,ManagedElement=1\d{4}-\d\d-\d\d \d\d:00/);
});

test("an odd address gets its answer, or a clear message", async () => {
  await page.goto(`${address}?to=yesterday`);
  await settled();
  for (const [odd, message] of [
    ["in.region=nort", /no region nort; did you mean north/],
    ["to=soon", /soon is not a time/],
    ["view=kpi&kpi=nope", /no KPI nope/],
    [`view=station&station=${SITES[0]}&counter=a.b`, /no item a/],
  ]) {
    await page.goto(`${address}?${odd}`);
    assert.match(await page.getByRole("alert").textContent(), message);
  }
});

test("new data and an edited site list show while the page is in use", async () => {
  await page.goto(address);
  await card("Cells that need a person").getByRole("cell").first().click();
  deliver(1, SITES, true);
  lake.write("spec/stations.csv", list("coast"));
  lake.exits(0, "run");
  await page.getByText("No alert is open").waitFor();
  await page.getByLabel("region").selectOption("coast");
  await settled();
});
