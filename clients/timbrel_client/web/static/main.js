// The entry point. state/ holds the application state, views/ renders it, and map/ draws the map.

import { App } from "./state/app.js";
import { render } from "./vendor/preact.js";
import { AppContext, html } from "./views/components.js";
import { Shell } from "./views/shell.js";

const app = new App(document.querySelector("audio"));
render(
  html`<${AppContext.Provider} value=${app}><${Shell} /><//>`,
  document.getElementById("page"),
);
