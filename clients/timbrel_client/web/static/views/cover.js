// A track's cover art, with an icon as the fallback.

import { useState } from "../vendor/hooks.js";
import { html, Icon } from "./components.js";

export function Cover({ track }) {
  const [failedUrl, setFailedUrl] = useState(null);
  const url = track?.cover;
  return html`<span class="cover">
    ${
      url && url !== failedUrl
        ? html`<img key=${url} src=${url} alt="" onError=${() => setFailedUrl(url)} />`
        : html`<${Icon} name="note" />`
    }
  </span>`;
}
