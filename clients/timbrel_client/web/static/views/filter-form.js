// The form for search filters.

import { CAMELOT_KEYS, FILTER_FIELDS, RANGE_FILTERS } from "../state/search-filters.js";
import { html, PLAIN_TEXT_ATTRIBUTES, Select, useApp } from "./components.js";

const KEY_OPTIONS = [
  ["", "any"],
  ...CAMELOT_KEYS.map(([code, name]) => [code, `${code} · ${name}`]),
];

export function FilterForm({ route }) {
  const { router } = useApp();
  const getInputProps = (field) => ({
    value: route[field] ?? "",
    onInput: ({ target }) => router.updateWhileTyping({ [field]: target.value }),
    onBlur: () => router.endTyping(),
  });
  const renderRange = ({ name, fields }) => html`<div role="group" aria-label=${name}>
    <span>${name}</span>
    ${["from", "to"].map(
      (boundName, index) => html`<input inputmode="decimal" pattern="[0-9]*[.]?[0-9]*"
      placeholder=${boundName} aria-label="${name} ${boundName}"
      ...${getInputProps(fields[index])} />`,
    )}
  </div>`;
  const renderCheckbox = (field, name) => html`<label>
    <input type="checkbox" checked=${Boolean(route[field])}
      onChange=${({ target }) => router.updateRoute({ [field]: target.checked ? "yes" : null })} />
    ${name}
  </label>`;
  const emptyFields = Object.fromEntries(
    [...FILTER_FIELDS, "compatible"].map((field) => [field, null]),
  );
  return html`<div id="filters">
    ${RANGE_FILTERS.map(renderRange)}
    <div>
      <span>Key</span>
      <${Select} label="Key" value=${route.key ?? ""}
        onSelect=${(key) => router.updateRoute({ key })}
        options=${KEY_OPTIONS} />
    </div>
    <label>
      <span>Artist</span>
      <input placeholder="any" ...${PLAIN_TEXT_ATTRIBUTES} ...${getInputProps("artist")} />
    </label>
    <div class="filter-options">
      ${renderCheckbox("compatible", "Compatible keys too")}
      ${renderCheckbox("kinds", "Speech and noise too")}
      <button class="link" onClick=${() => router.updateRoute(emptyFields)}>Clear filters</button>
    </div>
  </div>`;
}
