// A form with one text input for a name.

import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";
import { createSubmitHandler, html, PLAIN_TEXT_ATTRIBUTES } from "./components.js";

/** `getButtonText(name)` labels the submit button, and `choices` are the input's completions. */
export function NameForm({
  label,
  initialName = "",
  choices = [],
  getButtonText,
  onSubmit,
  onCancel,
}) {
  const inputRef = useRef();
  const [text, setText] = useState(initialName);
  useLayoutEffect(() => {
    inputRef.current.focus();
    inputRef.current.select();
  }, []);
  const name = text.trim();
  return html`<form onSubmit=${createSubmitHandler(() => onSubmit(name))}>
    <input ref=${inputRef} aria-label=${label} placeholder=${label} maxlength="100"
      list="name-choices"
      ...${PLAIN_TEXT_ATTRIBUTES} value=${text} onInput=${({ target }) => setText(target.value)}
      onKeyDown=${({ key }) => key === "Escape" && onCancel()} />
    <datalist id="name-choices">
      ${choices.map((choice) => html`<option value=${choice} />`)}
    </datalist>
    <button class="primary" disabled=${!name}>${getButtonText(name)}</button>
    <button type="button" onClick=${onCancel}>Cancel</button>
  </form>`;
}
