// What was set aside, and what can be done about it?

import { within } from "../address.js";
import { useQuery } from "../api.js";
import { Card, column, command, download, prose, remark, table } from "../parts.js";
import { html } from "../vendor/preact.js";

/** @typedef {import("../api.js").Context} Context */
/** @typedef {import("../api.js").Row} Row */
/** @typedef {import("../parts.js").Column} Column */

const SHOWN_ROWS = 200;
const SHOWN_BYTES = 16;

/** @param {{context: Context}} props */
export function Quarantine({ context }) {
  const { site, params: { reason, archive } } = context;
  const entries = useQuery(context, "quarantine", { reason, archive, limit: SHOWN_ROWS });
  const damaged = useQuery(context, "quarantine", { reason, archive, level: "archive" });
  if (site.status.quarantine.length === 0) return html`<h1>What was set aside?</h1><section>Nothing is in quarantine.</section>`;
  /** @type {Column[]} */
  const reasons = [
    { title: "Reason", cell: (row) => html`<a href=${within({ view: "quarantine", reason: row.reason })}>${row.reason}</a>` },
    column("Level", "level", "extra"),
    column("Count", "count", "number"),
    { title: "What to do", kind: "name", cell: (row) => prose(site.remedies[row.reason]) },
  ];
  const about = [reason && `for ${reason}`, archive && `in ${archive}`].filter(Boolean).join(" ");
  const draw = (/** @type {Row[]} */ rows, /** @type {Row[]} */ archives) =>
    rows.length === 0
      ? remark("There are none.")
      : [table(columns(context), rows), download("quarantine", { reason, archive }, rows.length === SHOWN_ROWS && `These are the first ${SHOWN_ROWS}.`), remedies(context, rows, archives)];
  return html`<h1>What was set aside?</h1>
    <${Card} title="By reason" answers=${[]} draw=${() => table(reasons, site.status.quarantine)} />
    <${Card} title="Entries" about=${about} answers=${[entries, damaged]} draw=${draw} />`;
}

/**
 * @param {Context} context
 * @returns {Column[]}
 */
function columns({ clock, params: { reason } }) {
  const unknown = html`<span class="faint">unknown</span>`;
  const detail = (/** @type {Row} */ row) => prose([row.item, row.offset != null && `offset ${row.offset}`, row.detail].filter(Boolean).join(": "));
  return [
    { title: "Reason", kind: "name", cell: (row) => html`${row.reason}${row.count > 1 && ` (${row.count})`}<small>${detail(row)}</small>${bytes(row.bytes)}` },
    { title: "Station", kind: "name", cell: ({ station }) => (station ? html`<a href=${within({ view: "station", station })}>${station}</a>` : unknown) },
    { title: "Hour", kind: "time", cell: (row) => clock.show(row.ts) || unknown },
    { title: "Archive and member", kind: "name", cell: (row) => html`<a href=${within({ view: "quarantine", reason, archive: row.archive })}>${row.archive}</a><br />${row.member}` },
  ];
}

/** @param {string | null} hex */
function bytes(hex) {
  const pairs = hex?.match(/../g) ?? [];
  return pairs.length > 0 && html`<details class="hex"><summary>${pairs.slice(0, SHOWN_BYTES).join(" ")}</summary>${pairs.slice(SHOWN_BYTES).join(" ")}</details>`;
}

/**
 * The commands that may clear these entries. `reprocess` helps only where a changed spec can, so a
 * damaged archive must be sent again or dismissed.
 * @param {Context} context
 * @param {Row[]} shown
 * @param {Row[]} archives all the entries of damaged archives, shown or not
 */
function remedies({ site, params }, shown, archives) {
  /** @type {Row[]} */
  const entries = params.reason || params.archive ? shown : site.status.quarantine;
  const mendable = new Set(entries.map((row) => row.reason).filter((reason) => site.mendable.includes(reason)));
  return [
    archives.length > 0 && [
      html`<p>A damaged archive leaves this list when a sound one comes under its name. If none will:</p>`,
      command("ranlake", "dismiss", "--lake", site.lake, "--", ...new Set(archives.map((row) => row.archive))),
    ],
    mendable.size > 0 && [
      html`<p>Once the spec is mended, this reads the files with ${[...mendable].join(", ")} again:</p>`,
      command("ranlake", "reprocess", "--quarantined", "--spec", site.spec, "--lake", site.lake, "--inbox", "INBOX"),
    ],
  ];
}
