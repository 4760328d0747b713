// Draws the screen that the address names, and keeps it in line with the lake.

import { useAddress, within } from "./address.js";
import { useSite } from "./api.js";
import { Troubles, troubles } from "./health.js";
import { command, problem, prose, remark } from "./parts.js";
import { ScopeBar, useScope } from "./scope.js";
import { Search } from "./search.js";
import { Clock } from "./time.js";
import { html, render, useEffect, useState } from "./vendor/preact.js";
import { Alerts } from "./views/alerts.js";
import { Catalog } from "./views/catalog.js";
import { Data, Runs } from "./views/data.js";
import { Kpi } from "./views/kpi.js";
import { Network } from "./views/network.js";
import { Quarantine } from "./views/quarantine.js";
import { Station } from "./views/station.js";

/** @type {Record<string, {Screen: unknown, tab?: string, isScoped: boolean}>} */
const VIEWS = {
  network: { Screen: Network, tab: "Network", isScoped: true },
  alerts: { Screen: Alerts, tab: "Alerts", isScoped: true },
  data: { Screen: Data, tab: "Data", isScoped: true },
  quarantine: { Screen: Quarantine, tab: "Quarantine", isScoped: false },
  catalog: { Screen: Catalog, tab: "Catalog", isScoped: false },
  kpi: { Screen: Kpi, isScoped: true },
  station: { Screen: Station, isScoped: true },
};

function App() {
  const [params, { site, outage, recoveries }, [, redraw]] = [useAddress(), useSite(), useState({})];
  // A canvas does not follow the style sheet, so charts are redrawn when the colour scheme changes.
  useEffect(() => matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw({})), []);
  const [name, version] = [params.view ?? "network", `${site?.step} ${site?.spec_hash} ${recoveries}`];
  document.title = `${[params.station, params.cell].join(" ").trim() || VIEWS[name]?.tab || params.kpi} · ranlake`;
  const tabs = Object.entries(VIEWS).filter(([, { tab }]) => tab);
  const context = site && { site, params, version, clock: new Clock(site.timezone) };
  const lastHeard = context && ` What is shown is as of ${context.clock.show(context.site.now / 1000)}, and may be out of date.`;
  return html`<header>
      <strong>ranlake</strong>
      <nav aria-label="Views">${tabs.map(([view, { tab }]) => html`<a href=${within({ view })} aria-current=${view === name ? "page" : undefined}>${tab}</a>`)}</nav>
      <${Search} context=${{ version }} />
    </header>
    ${outage && html`<p class="outage" role="alert">${prose(outage)}${lastHeard}</p>`}
    <main class=${outage ? "outdated" : undefined}>${context ? html`<${Lake} context=${context} name=${name} />` : !outage && remark("Loading…")}</main>`;
}

/** @param {{context: import("./scope.js").Unscoped, name: string}} props */
function Lake({ context, name }) {
  const [{ site, clock }, view, { error, ...scoped }] = [context, VIEWS[name], useScope(context)];
  const warnings = html`<${Troubles} texts=${troubles(site, clock)} />`;
  const run = command("ranlake", "run", "--spec", site.spec, "--lake", site.lake, "--inbox", "INBOX");
  if (site.step === 0) {
    return html`<h1>There is no lake at ${site.lake}</h1>
      <section>Check the server's <code>--lake</code>. If that is right, load your inbox, and this page fills by itself:${run}</section>`;
  }
  if (!site.status.newest_data && site.status.quarantine.length === 0) {
    return html`${warnings}<h1>Nothing has been loaded yet</h1><${Runs} context=${context} />`;
  }
  const mistake = view ? view.isScoped && error : `There is no view \`${name}\`.`;
  const screen = view && (scoped.scope || !view.isScoped) ? html`<${view.Screen} context=${{ ...context, ...scoped }} />` : html`<p class="faint" aria-busy="true">Loading…</p>`;
  return html`${warnings}${view?.isScoped && html`<${ScopeBar} context=${context} scope=${scoped.scope} />`}
    ${mistake ? problem(mistake, html`<a href="?">Start again</a>`) : screen}
    ${remark(`Times are in ${site.timezone}.`)}`;
}

render(html`<${App} />`, document.body);
