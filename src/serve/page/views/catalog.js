// What is in the lake?

import { get, search } from "../api.js";
import { card, column, download, h, table } from "../dom.js";

const SHOWN_FIELDS = 1000;

/** @param {import("../api.js").Context} context */
export function catalog({ params }) {
  const columns = [
    column("Item", "item"),
    column("Field", "field"),
    column("Type", "type"),
    column("Unit", "unit"),
    column("Vendor's name", "source"),
    { ...column("Description", "description", "prose"), cell: (/** @type {import("../api.js").Row} */ row) => row.description ?? row.item_description },
  ];
  const fill = async () => {
    /** @type {import("../api.js").Row[]} */
    const fields = await get("catalog");
    const texts = fields.map((field) => Object.values(field).join(" ").toLowerCase());
    const [input, found] = [h("input", { type: "search", name: "search", value: params.search }), h("div")];
    const show = () => {
      const words = input.value.toLowerCase().split(/\s+/);
      const rows = fields.filter((_, index) => words.every((word) => texts[index].includes(word)));
      const count = `${rows.length} of ${fields.length} fields match${rows.length > SHOWN_FIELDS ? `; these are the first ${SHOWN_FIELDS}` : ""}. `;
      found.replaceChildren(table(columns, rows.slice(0, SHOWN_FIELDS)), download("catalog", {}, count));
    };
    input.addEventListener("input", () => {
      history.replaceState(null, "", search({ view: "catalog", search: input.value }));
      show();
    });
    show();
    return [h("form", {}, h("input", { type: "hidden", name: "view", value: "catalog" }), h("label", {}, "Search", input)), found];
  };
  return [h("h1", {}, "What is in the lake?"), card("Items and fields", fill)];
}
