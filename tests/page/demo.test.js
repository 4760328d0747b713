// The page on the demo's two lakes.

import assert from "node:assert/strict";
import { before, test } from "node:test";
import { card, downloaded, page, settled, visitAll, world } from "./rig.js";

let binary, xml;

before(async () => {
  world("demo").exits(0, "demo", "demo");
  [{ address: binary }, { address: xml }] = [await world("demo").serve(), await world("demo/xml").serve()];
});

test("every screen draws, in light and dark and at a phone's width", async () => {
  await visitAll(binary, "binary", [["network", "LTE accessibility"], ["quarantine", "reprocess --quarantined"], ["station&station=1", "Counters behind"]]);
  await visitAll(xml, "demo", [["network", "on last week"], ["kpi&kpi=lte_drop_rate", "S04-1"], ["data", "Last runs"]]);
});

test("a KPI leads to its worst cell, and that to its counters", async () => {
  await page.goto(xml);
  await settled();
  assert.match(await page.locator("figure", { hasText: "LTE drop rate" }).locator(".bad").textContent(), /▲/);
  await page.getByRole("link", { name: "LTE drop rate" }).click();
  await card("Worst cells").getByRole("link", { name: /^S04/ }).first().click();
  await settled("drill");
  assert.match(await page.textContent("h1"), /S04 \/ S04-\d/);
  await card("KPI").getByRole("img", { name: /lte_dropping from/ }).waitFor();
  assert.match(await card("KPI").textContent(), /Last week/);
  const counters = await card(/Counters behind/).locator("figcaption").allTextContents();
  assert.deepEqual(counters.map((text) => text.split(" ")[0]), ["ERAB.EstabInitSuccNbr.sum", "ERAB.RelActNbr.sum"]);
});

test("a site on the map leads to its screen", async () => {
  await page.goto(`${xml}?in.region=south&in.vendor=other&colour=lte_drop_rate`);
  await settled();
  const map = page.getByRole("img", { name: "A map of 3 sites" });
  // The middle site of three lies halfway up.
  const { width, height } = await map.boundingBox();
  await map.scrollIntoViewIfNeeded();
  for (let x = 0; x < width && !page.url().includes("station="); x += 12) await map.click({ position: { x, y: height / 2 } });
  assert.match(page.url(), /station=S04/);
});

test("an address sets the scope, or names a counter", async () => {
  await page.goto(`${binary}?view=network&in.region=north&every=day&kpi=lte_accessibility`);
  await settled();
  assert.equal(await page.getByLabel("region").inputValue(), "north");
  await page.goto(`${binary}?view=station&station=1&counter=lte_availability.down_fault`);
  await settled();
  assert.match((await downloaded(card(/Counters/))).text, /^ts,period,object,down_fault\n.*\+09:00,60,0,/);
});

test("the catalog puts the exact name first, and downloads the matches", async () => {
  await page.goto(`${binary}?view=catalog`);
  await page.getByLabel("Search the catalog").fill("Abnormal_Active");
  await page.reload();
  await settled();
  assert.equal(await page.locator("tbody td:nth-child(2)").first().textContent(), "abnormal_active");
  assert.equal((await downloaded(page)).text.trim().split("\n").length - 1, await page.locator("tbody tr").count());
});
