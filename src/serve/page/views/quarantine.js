// What was set aside?

import { get } from "../api.js";
import { card, column, command, download, h, link, remark, table } from "../dom.js";
import { SHOWN_ROWS, cutShort } from "./shared.js";

const SHOWN_BYTES = 32;

/** @param {import("../api.js").Context} context */
export function quarantine(context) {
  const { site, params: { reason, archive } } = context;
  const heading = h("h1", {}, "What was set aside?");
  if (site.status.quarantine.length === 0) return [heading, h("section", {}, "Nothing is in quarantine.")];
  /** @type {import("../dom.js").Column[]} */
  const reasons = [
    { title: "Reason", cell: (row) => link({ view: "quarantine", reason: row.reason }, row.reason) },
    column("Level", "level"),
    column("Count", "count", "number"),
    { title: "What to do", kind: "prose", cell: (row) => site.remedies[row.reason] },
  ];
  const title = ["Entries", reason && `for ${reason}`, archive && `in ${archive}`].filter(Boolean).join(" ");
  return [heading, card("By reason", async () => [table(reasons, site.status.quarantine)]), card(title, () => entries(context))];
}

/** @param {string | null} hex */
function bytes(hex) {
  const pairs = hex?.match(/../g) ?? [];
  const start = pairs.slice(0, SHOWN_BYTES).join(" ");
  return pairs.length > SHOWN_BYTES ? h("details", {}, h("summary", {}, start), pairs.slice(SHOWN_BYTES).join(" ")) : start;
}

/** @param {import("../api.js").Context} context */
async function entries({ site, clock, params: { reason, archive } }) {
  /** @type {import("../api.js").Row[]} */
  const rows = await get("quarantine", { reason, archive, limit: SHOWN_ROWS });
  if (rows.length === 0) return [remark("There are none.")];
  /** @type {import("../dom.js").Column[]} */
  const columns = [
    column("Reason", "reason"),
    column("Count", "count", "number"),
    { title: "Archive and member", cell: (row) => h("div", {}, link({ view: "quarantine", reason, archive: row.archive }, row.archive), h("br"), row.member) },
    column("Item", "item"),
    column("Offset", "offset", "number"),
    column("Detail", "detail", "prose"),
    { title: "Bytes", kind: "hex", cell: (row) => bytes(row.bytes) },
  ];
  // An archive or file that gives no time is in no range.
  const hours = rows.length < SHOWN_ROWS && rows.every(({ ts }) => ts) ? rows.map(({ ts }) => clock.show(ts).slice(0, 13).replace(" ", "T")).sort() : [];
  const range = hours.length > 0 ? ["--from", hours[0], "--to", hours[hours.length - 1]] : [];
  return [
    table(columns, rows),
    download("quarantine", { reason, archive }, cutShort(rows)),
    h("p", {}, "Once the cause is mended, this reads them again:"),
    command("ranlake", "reprocess", "--quarantined", ...range, "--spec", site.spec, "--lake", site.lake, "--inbox", "INBOX"),
  ];
}
