// The catalog: a searchable list of the lake's items and fields.

import { changed, go } from "../address.js";
import { useQuery } from "../api.js";
import { counted } from "../format.js";
import { Card, column, download, table } from "../parts.js";
import { useSettled } from "../search.js";
import { html } from "../vendor/preact.js";

/** @typedef {import("../api.js").Row} Row */

const SHOWN_FIELDS = 300;
const COLUMNS = [
  column("Item", "item", "name"),
  column("Field", "field", "name"),
  column("Type", "type", "extra"),
  column("Unit", "unit"),
  column("Vendor's name", "source", "name extra"),
  { title: "Description", kind: "name extra", cell: (/** @type {Row} */ row) => row.description ?? row.item_description },
];

/** @param {{context: import("../api.js").Context}} props */
export function Catalog({ context }) {
  const typed = context.params.search ?? "";
  const search = useSettled(typed);
  const answer = useQuery(context, "catalog", { search });
  const take = (/** @type {{target: HTMLInputElement}} */ { target }) => go(changed({ search: target.value }), true);
  const draw = (/** @type {Row[]} */ rows) => {
    const count = `${counted(rows.length, "field")}${rows.length > SHOWN_FIELDS ? `; these are the first ${SHOWN_FIELDS}` : ""}.`;
    return [download("catalog", { search }, count), table(COLUMNS, rows.slice(0, SHOWN_FIELDS))];
  };
  const tools = html`<input type="search" aria-label="Search the catalog" placeholder="Search the catalog" value=${typed} onInput=${take} />`;
  return html`<h1>What is in the lake?</h1><${Card} title="Items and fields" tools=${tools} answers=${[search === typed ? answer : {}]} draw=${draw} />`;
}
