import js from "@eslint/js";
import globals from "globals";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: "Users' text must stay text." }));

export default [
  { ignores: ["**/vendor", "**/node_modules"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.browser, uPlot: "readonly" } }, rules: { "no-restricted-properties": ["error", ...markup] } },
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
];
