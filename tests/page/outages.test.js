// The page must warn when the feed, the server or its storage has failed.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { HOUR, SPEC, card, page, settled, world, xml } from "./rig.js";

const NOW = Math.floor(Date.now() / HOUR) * HOUR;
const CELL = { 1: { pmCellDowntimeAuto: 0, pmCellDowntimeMan: 0 } };

function withSpec(name, env) {
  const lake = world(name, env);
  lake.write("spec/spec.toml", SPEC);
  return lake;
}

const warnings = () => page.getByRole("list", { name: "Warnings" });

test("a feed that has stopped, or brought a quarter of an hour, is a warning", async () => {
  const lake = withSpec("stale");
  lake.write("inbox/a.xml", xml("A", NOW - 28 * HOUR, CELL, 900));
  lake.exits(0, "run");
  await page.goto((await lake.serve()).address);
  await settled("stale");
  assert.match(await warnings().textContent(), /stale: the newest file started 28 hours ago.*Only 25.0% of the reports/);
  assert.match(await card("Data").textContent(), /Needs a look/);
  await page.getByRole("link", { name: "Data" }).click();
  await card("Stations missing").getByRole("link", { name: "A", exact: true }).waitFor();
  assert.equal(await page.locator(".hours .whole").count(), 0);
});

test("a feed that stopped a few hours ago is not fresh and complete", async () => {
  const lake = withSpec("recent");
  lake.write("inbox/a.xml", xml("A", NOW - 3 * HOUR, CELL));
  lake.exits(0, "run");
  await page.goto((await lake.serve()).address);
  await card("Data").getByText("Needs a look").waitFor();
  await page.getByRole("link", { name: "Data" }).click();
  await card("Stations missing").getByText("No station at all has sent").waitFor();
});

test("a lake that is not there, a run that matches nothing and an inbox that is down each say so", async () => {
  const lake = withSpec("new");
  await page.goto((await lake.serve()).address);
  await page.getByRole("heading", { name: /There is no lake at .*new\/lake/ }).waitFor();
  lake.write("inbox/a.log", "");
  lake.exits(0, "run");
  await card("Last runs").getByText("no new file that the spec matches, and passed over 1: *.log").waitFor();
  lake.exits(75, "run", "--inbox", "gone");
  await card("Last runs").getByText("cannot read the inbox").waitFor();
  await warnings().getByText("is down").waitFor();
  await settled("down");
  lake.write("inbox/a.xml", xml("A", NOW - HOUR, CELL));
  lake.exits(0, "run");
  await page.getByRole("link", { name: "LTE availability" }).waitFor();
  assert.equal(await warnings().count(), 0);
});

test("a rule that fails, and an edit of the spec with a mistake, are named above every screen", async () => {
  const lake = withSpec("failing");
  lake.write("spec/alerts.csv", "alert,item,where\nodd,pm_1_pmgroup_eutrancellfdd,cast(state_text as int) > 1\n");
  lake.write("inbox/a.xml", xml("A", NOW - HOUR, { 1: { state: "&lt;script&gt;" } }));
  lake.exits(0, "run");
  await page.goto(`${(await lake.serve()).address}?view=catalog`);
  lake.write("spec/kpis.csv", "kpi,expression\nk,nope\n");
  await warnings().getByText("last edit is not in use").waitFor();
  assert.match(await warnings().textContent(), /1 hour of data behind.*alerts\/odd fails: .*'<script>'/s);
});

test("a server that hangs or stops is a banner that no click takes away", async () => {
  const lake = withSpec("stopped");
  lake.write("inbox/a.xml", xml("A", NOW - HOUR, CELL));
  lake.exits(0, "run");
  const { address, server } = await lake.serve();
  await page.goto(address);
  await settled();
  const banner = page.locator(".outage");
  server.kill("SIGSTOP");
  await banner.getByText("has not answered").waitFor();
  server.kill("SIGCONT");
  await banner.waitFor({ state: "detached" });
  server.kill("SIGKILL");
  await banner.getByText("cannot be reached").waitFor();
  await page.getByRole("link", { name: "Alerts", exact: true }).click();
  assert.match(await banner.textContent(), /may be out of date/);
});

test("a store that refuses or hangs is named", async (t) => {
  let status = 404;
  const store = createServer((request, response) => {
    // An empty bucket has no object, but it does have a listing.
    if (status === 404 && request.url.includes("list-type")) response.end("<ListBucketResult></ListBucketResult>");
    else if (status) response.writeHead(status).end();
  });
  t.after(() => store.close().closeAllConnections());
  await once(store.listen(0, "127.0.0.1"), "listening");
  const env = { AWS_ACCESS_KEY_ID: "dummy", AWS_SECRET_ACCESS_KEY: "dummy", AWS_REGION: "us-east-1", AWS_ALLOW_HTTP: "true" };
  const lake = withSpec("store", { ...env, AWS_ENDPOINT_URL: `http://127.0.0.1:${store.address().port}`, RANLAKE_LAKE: "s3://bucket/lake" });
  await page.goto((await lake.serve()).address);
  await page.getByRole("heading", { name: "There is no lake" }).waitFor();
  status = 403;
  await page.locator(".outage").getByText("403").waitFor();
  status = 0;
  await page.locator(".outage").getByText("has not answered").waitFor();
});
