// Draws the view that the address names, and draws it again when the lake has changed.

import { get, search } from "./api.js";
import { command, h, link, number, remark } from "./dom.js";
import { Clock, addDays } from "./time.js";
import { catalog } from "./views/catalog.js";
import { data } from "./views/data.js";
import { network } from "./views/network.js";
import { quarantine } from "./views/quarantine.js";
import { station } from "./views/station.js";

const VIEWS = [
  { name: "network", title: "Network", draw: network, days: 2 },
  { name: "data", title: "Data", draw: data, days: 14 },
  { name: "quarantine", title: "Quarantine", draw: quarantine, days: 1 },
  { name: "catalog", title: "Catalog", draw: catalog, days: 1 },
  { name: "station", title: null, draw: station, days: 2 },
];
const POLL_MILLISECONDS = 10_000;

const [main, nav, about] = ["main", "nav", "#about"].map((selector) => /** @type {HTMLElement} */ (document.querySelector(selector)));
/** @type {import("./api.js").Site | undefined} */
let site;

function draw() {
  if (!site) return;
  const [given, clock] = [Object.fromEntries(new URLSearchParams(location.search)), new Clock(site.timezone)];
  const view = VIEWS.find(({ name }) => name === given.view) ?? VIEWS[0];
  const newest = site.status.newest_data && site.status.newest_data / 1000;
  const to = given.to ?? clock.day(newest ?? Date.now());
  const params = { ...given, view: view.name, to, from: given.from ?? addDays(to, 1 - view.days) };
  const tabs = VIEWS.filter(({ title }) => title).map(({ name, title }) => link({ view: name, from: given.from, to: given.to }, title));
  tabs[VIEWS.indexOf(view)]?.setAttribute("aria-current", "page");
  nav.replaceChildren(...tabs);
  about.textContent = `${newest ? `Newest data ${clock.show(newest)} · ` : ""}Times in ${site.timezone}`;
  document.title = `${view.title ?? `Station ${given.station}`} · ranlake`;
  const isEmpty = !newest && site.status.quarantine.length === 0;
  main.replaceChildren(...(isEmpty ? empty(site) : [...behind(site), ...view.draw({ site, params, clock })]));
}

/**
 * Every view shows what the analysis has yet to do, since its figures may then be out of date.
 * @param {import("./api.js").Site} site
 */
function behind({ status: { analysis_behind: { hours, failures } } }) {
  const failing = Object.entries(failures).map(([name, error]) => h("p", { class: "bad" }, `${name} fails: ${error}`));
  const left = hours > 0 ? [remark(`Roll-ups, completeness or alerts are ${number(hours)} ${hours === 1 ? "hour" : "hours"} of data behind.`)] : [];
  return [...left, ...failing];
}

/** @param {import("./api.js").Site} site */
function empty({ spec, lake }) {
  const run = command("ranlake", "run", "--spec", spec, "--lake", lake, "--inbox", "INBOX");
  return [h("h1", {}, "The lake is empty"), h("section", {}, "Load the archives in your inbox:", run, remark("This page fills by itself."))];
}

/** @param {string} address */
function go(address) {
  history.pushState(null, "", address);
  draw();
  main.focus({ preventScroll: true });
}

async function poll() {
  try {
    const fresh = await get("status");
    // Drawing would take the keyboard from someone who is using it.
    const isInUse = document.activeElement !== main && main.contains(document.activeElement);
    if (fresh.step !== site?.step && !isInUse) {
      site = fresh;
      draw();
    }
  } catch (error) {
    about.textContent = `The lake cannot be reached: ${/** @type {Error} */ (error).message}`;
    if (site) site.step = -1;
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

document.addEventListener("click", (event) => {
  const address = /** @type {Element} */ (event.target).closest("a")?.getAttribute("href");
  if (!address?.startsWith("?") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(address);
  scrollTo(0, 0);
});
document.addEventListener("submit", (event) => {
  event.preventDefault();
  const values = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
  go(search(Object.fromEntries(values.map(([name, value]) => [name, String(value)]))));
});
addEventListener("popstate", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
poll();
