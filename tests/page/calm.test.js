// The page never shows a false calm, on a lake of XML with long names, gaps, groups and mutes.

import assert from "node:assert/strict";
import { before, test } from "node:test";
import { HOUR, SPEC, card, page, settled, stationName, visitAll, world, xml } from "./rig.js";

const DAY = 24 * HOUR;
const NOW = Math.floor(Date.now() / HOUR) * HOUR;
/** The lake ends at the noon of yesterday, whenever the test runs. */
const LAST = Math.floor(NOW / DAY) * DAY - DAY + 11 * HOUR;
const SITES = Array.from({ length: 42 }, (_, number) => `Harbour_View_Rooftop_Macro_${number}`);
const TWIN = SITES[5];
const day = (time) => new Date(time).toISOString().slice(0, 10);
const lake = world("calm");
let address;

/** In the last three hours, the first cell of the sites 0 and 1 drops its bearers, and site 2 overheats. */
function counters(number, cell, time) {
  const isLate = time > LAST - 3 * HOUR;
  const drops = isLate && number < 2 && cell === 1 ? 300 - 100 * number : 10 + ((time / DAY + number + cell) % 2 | 0);
  const bearers = { pmErabRelAbnormalEnbAct: drops, pmErabRelAbnormalMmeAct: 0, pmErabRelAbnormalEnb: drops, pmErabRelNormalEnb: 1000 - drops, pmErabRelMme: 0 };
  return { ...bearers, pmPdcpVolDlDrb: 8e6, pmTemperature: isLate && number === 2 ? 90 : 40, ...(time < LAST && { pmUntilTheLastHour: 7 }) };
}

function deliver(time, sites = SITES) {
  for (const [number, site] of sites.entries()) {
    const cells = Object.fromEntries([1, 2].map((cell) => [`${site}_Sector_North_East_${cell}`, counters(number, cell, time)]));
    const text = xml(site, time, cells, time === LAST && number === 4 ? 900 : 3600);
    if (time !== LAST || number !== 3) lake.write(`inbox/${time}_${number}.xml`, text);
    if (site === TWIN) lake.write(`inbox/${time}_twin.xml`, text.replace("North_East_Region", "South_West_Region"));
  }
}

before(async () => {
  const place = (number) => (number === 0 ? '1,"Aue, Saxony"' : number === 1 ? "11,Aue" : "2,Bonn");
  lake.write("spec/stations.csv", `station,region,city\n${SITES.map((site, number) => `${site},${place(number)}\n`).join("")}`);
  lake.write("spec/kpi_alerts.csv", "alert,kpi,unusual,above,by,severity\ndropping,lte_drop_rate,yes,,cell,major\ncity_dropping,lte_drop_rate,,5,city,minor\n");
  lake.write("spec/alerts.csv", "alert,item,where\nhot,pm_1_pmgroup_eutrancellfdd,pmtemperature > 80\n");
  lake.write("spec/mutes.csv", `alert,site,reason\ndropping,${SITES[1]},antenna swap\n`);
  lake.write("spec/spec.toml", `${SPEC}[alerts]\nlateness = "30d"\n`);
  for (let hour = 0; hour < 24; hour += 1) deliver(LAST - 7 * DAY + (hour - 11) * HOUR, hour < 12 ? SITES : SITES.slice(0, 3));
  for (const days of [3, 2, 1]) [2, 1, 0].forEach((hours) => deliver(LAST - days * DAY - hours * HOUR));
  for (let hour = 0; hour < 12; hour += 1) deliver(LAST - hour * HOUR);
  lake.exits(0, "run");
  ({ address } = await lake.serve());
});

const MORNING = `from=${day(LAST)}T00&to=${day(LAST)}T11`;
const cellOf = (number) => `${SITES[number]} / ${SITES[number]}_Sector_North_East_1`;

test("every screen keeps its values in view", async () => {
  await visitAll(address, "calm", [
    [`network&${MORNING}`, "pmErabRelAbnormalEnb"],
    [`alerts&${MORNING}`, "antenna swap"],
    [`station&station=${SITES[0]}&cell=${SITES[0]}_Sector_North_East_1&kpi=lte_drop_rate`, "What dropping saw"],
    [`data&${MORNING}`, "In part"],
  ]);
});

test("the morning's list has each cell's reason and counter, worst first, and nothing muted", async () => {
  await page.goto(address);
  await settled();
  const rows = await card("Cells that need a person").locator("tbody tr").allTextContents();
  assert.match(rows[0], new RegExp(`^${cellOf(0)}major.*dropping30.00 %, usually 1.\\d+ %pmErabRelAbnormalEnb\\w*300 in an hour, usually 1[01]$`));
  assert.match(rows.at(-1), /hot.*pmTemperature90 in an hour, usually 40/);
  assert.ok(rows.every((row) => !row.includes(cellOf(1))));
  await card("Cells that need a person").getByRole("link", { name: cellOf(0) }).click();
  await card("What dropping saw").getByRole("img", { name: /against its usual band/ }).waitFor();
  assert.match(await card("What dropping saw").locator(".u-legend").textContent(), /Value.*Usual.*Limit/);
  await page.goto(`${address}?view=alerts`);
  await card("Muted for planned work").getByRole("link", { name: cellOf(1) }).waitFor();
  assert.doesNotMatch(await card("Alerts").textContent(), /antenna swap/);
});

test("a city's alert shows in its own region alone, and leads to its chart", async () => {
  for (const [region, cities] of [["2", []], ["11", ["Aue"]], ["1", ["Aue, Saxony"]]]) {
    await page.goto(`${address}?view=alerts&alert=city_dropping&in.region=${region}`);
    await settled();
    assert.deepEqual(await card("Alerts").locator("tbody a").allTextContents(), cities);
  }
  await page.getByRole("link", { name: "Aue, Saxony" }).click();
  await card("What city_dropping saw").getByRole("img").waitFor();
});

test("an alert on rows leads to the counters of its rule", async () => {
  await page.goto(`${address}?view=alerts&alert=hot`);
  await card("Alerts").locator("tbody a").first().click();
  await settled();
  assert.deepEqual((await page.locator("figcaption").allTextContents()).map((text) => text.split(" ")[0]), ["pmTemperature"]);
});

test("a few stations that are missing, or have sent a part, are counted and named", async () => {
  await page.goto(`${address}?${MORNING}`);
  await settled();
  const text = await card("Data").textContent();
  assert.doesNotMatch(text, /Fresh and complete/);
  assert.match(text, new RegExp(`Hour from ${day(LAST).slice(5)} 11:0041 of 43 stations complete, 1 missing, 1 in part${SITES[3]}, ${SITES[4]}`));
  await page.getByRole("link", { name: "Data" }).click();
  await settled();
  const rows = await card("Stations missing").locator("tbody tr").all();
  const cells = await Promise.all(rows.map((row) => row.locator("td:first-child, td.number").allTextContents()));
  assert.deepEqual(cells, [[SITES[3], "1", "0"], [SITES[4], "0", "1"]]);
});

test("hours before the first load, and hours to come, are not missing", async () => {
  await page.goto(`${address}?view=data&from=${day(LAST - 9 * DAY)}&to=${day(LAST - 7 * DAY)}T11`);
  await settled();
  assert.deepEqual([await page.locator(".hours .whole").count(), await page.locator(".hours a").count()], [12, 12]);
  await page.goto(`${address}?view=data&from=${day(NOW)}&to=${day(NOW + DAY)}`);
  await settled();
  assert.ok((await page.locator(".hours a").count()) <= new Date().getUTCHours());
});

test("yesterday, which is half there, is compared with the same half of last week", async () => {
  await page.goto(`${address}?view=kpi&kpi=lte_dl_volume&in.region=1`);
  await page.getByLabel("Time").selectOption("Yesterday");
  await card("Against last week").getByText(`Yesterday, ${day(LAST)} 00:00`).waitFor();
  await settled();
  assert.match(await page.textContent(".headline"), /^24 GB as last week$/);
});

test("a counter that the last hour lacks has its chart, and an early Enter waits for the list", async () => {
  await page.goto(`${address}?view=station&station=${SITES[0]}`);
  await page.getByLabel("Find a counter").fill("until last");
  await page.getByLabel("Find a counter").press("Enter");
  await page.getByRole("img", { name: /pmuntilthelasthour/ }).waitFor();
});

test("new dates win over a followed alert's start, and over a clicked hour", async () => {
  await page.goto(`${address}?view=station&station=${SITES[0]}&since=${day(LAST - 7 * DAY)}T05:00:00Z&hour=${day(LAST)}T11&from=${day(LAST - DAY)}&to=${day(LAST)}`);
  await card("KPI").getByText(`${day(LAST - 7 * DAY)} 02:00 to`).waitFor();
  await page.getByLabel("From").fill(day(LAST));
  await card("KPI").getByText(`${day(LAST)} 00:00 to`).waitFor();
  assert.doesNotMatch(page.url(), /since|hour/);
});

test("two stations with one short name can be told apart", async () => {
  await page.goto(`${address}?view=catalog`);
  await page.getByLabel("Find a site or cell").fill(`${TWIN},`);
  await page.locator(".found a").first().waitFor();
  assert.match((await page.locator(".found a").allTextContents()).slice(0, 2).join(), /\(SubNetwork=Metropolitan_North_East_Region\).*\(SubNetwork=Metropolitan_South_West_Region\)/);
  await page.locator(".found a").first().click();
  await settled();
  assert.deepEqual((await page.locator("h1 small").allTextContents()).map((text) => text.split(" · ")[0]), [stationName(TWIN)]);
  await page.goto(`${address}?view=station&station=${TWIN}&kpi=lte_dl_volume`);
  await settled();
  assert.match(await card(/Counters/).locator(".u-legend").first().textContent(), /North_East_Region.*South_West_Region/);
});

test("the search takes several words, and says when there are more", async () => {
  await page.goto(`${address}?view=catalog`);
  await page.getByLabel("Find a site or cell").fill("harbour");
  await page.locator(".found").getByText("There are more").waitFor();
  await page.getByLabel("Find a site or cell").fill("macro_41 east_2");
  await page.getByLabel("Find a site or cell").press("Enter");
  await page.getByRole("heading", { level: 1, name: `${SITES[41]} / ${SITES[41]}_Sector_North_East_2` }).waitFor();
});

test("on a phone, the list of counters, a legend's ends, and an alert's start and detail are in view", async () => {
  await page.goto(`${address}?view=station&station=${SITES[0]}&kpi=lte_drop_rate`);
  for (const width of [900, 390]) {
    await page.setViewportSize({ width, height: 800 });
    await page.getByLabel("Find a counter").fill("pm");
    await page.locator(".found a").first().waitFor();
    await settled();
    const isCut = (own) => own.scrollWidth > own.clientWidth + 1 || own.getBoundingClientRect().left < 0 || own.getBoundingClientRect().right > innerWidth;
    for (const part of await page.locator(".found, .u-legend th").all()) assert.ok(!(await part.evaluate(isCut)), await part.textContent());
  }
  for (const text of [`${day(LAST)} 09:00`, "usually"]) assert.ok(await card("Alerts").getByText(text).isVisible());
});

test("the worst cells can be ranked by their impact, and a page past the end is the last", async () => {
  await page.goto(`${address}?view=kpi&kpi=lte_drop_rate`);
  await page.getByLabel("Rank by").selectOption("impact");
  await card("Worst cells").getByRole("columnheader", { name: "Impact" }).waitFor();
  assert.deepEqual((await card("Worst cells").locator("tbody a").allTextContents()).slice(0, 2), [cellOf(0), cellOf(1)]);
  await page.goto(`${address}?view=alerts&page=10`);
  await page.getByText("page 1 of 1").waitFor();
  await card("Alerts").getByRole("link", { name: cellOf(0) }).waitFor();
});

test("a new hour does not make the page jump", async () => {
  await page.setViewportSize({ width: 1280, height: 400 });
  await page.goto(address);
  await settled();
  const top = () => card("KPIs").evaluate((own) => Math.round(own.getBoundingClientRect().top));
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight));
  const before = await top();
  await page.evaluate(() => new MutationObserver(() => (window.hasEmptied ||= !document.querySelector(".tiles"))).observe(document.body, { childList: true, subtree: true }));
  deliver(LAST + HOUR);
  lake.exits(0, "run");
  await card("KPIs").getByText(`to ${day(LAST)} 13:00`).waitFor();
  await settled();
  assert.equal(await page.evaluate(() => window.hasEmptied), false);
  assert.ok(Math.abs((await top()) - before) < 25);
});

test("the commands that Quarantine offers clear it, and a lake without KPIs has cells to find", async () => {
  const bare = world("bare");
  bare.write("spec/spec.toml", SPEC.replace('packs = ["ericsson-lte"]\n', ""));
  bare.write("spec/items.csv", "item\npm_1_pmgroup_eutrancellfdd\n");
  bare.write("spec/fields.csv", "item,field,type\npm_1_pmgroup_eutrancellfdd,pma,f64\n");
  bare.write("spec/checks.csv", "item,expression\npm_1_pmgroup_eutrancellfdd,pma < 5\n");
  // The entry has the time of the file's start, which is hours before its faulty row.
  const blocks = [9, 2].map((hours) => xml("A", LAST - hours * HOUR, { Sound_Sector: { pmA: 1 }, Odd_Sector: { pmA: 10 - hours } }));
  bare.write("inbox/a.xml", blocks.join(""));
  for (let number = 0; number < 25; number += 1) bare.write(`inbox/cut ${number}.tar.gz`, Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 0xed]));
  bare.exits(65, "run");
  await page.goto(`${(await bare.serve()).address}?view=quarantine`);
  await settled();
  assert.doesNotMatch(await page.textContent("main"), /`/);
  await page.getByLabel("Find a site or cell").fill("sound");
  await page.locator(".found").getByRole("link", { name: "Sound_Sector" }).waitFor();
  bare.write("spec/checks.csv", "item,expression\n");
  for (const line of await page.locator("pre").allTextContents()) bare.shell(line.replace("INBOX", "bare/inbox"));
  await page.getByText("Nothing is in quarantine.").waitFor();
});
