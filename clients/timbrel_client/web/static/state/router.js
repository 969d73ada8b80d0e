// Routing by the query string. A route is {view, ...fields}, and its values are strings.

import { batch, computed, signal } from "../vendor/signals.js";

const VIEWS = ["search", "teach", "playlist", "library", "map", "tags", "path", "queue"];

export class Router {
  route = signal(parseLocation());
  /** The route of the side panel, which does not change while the map view is open. */
  panelRoute = signal({ view: "search" });
  view = computed(() => this.route.value.view);
  #latestRouteByView = new Map();
  #isTyping = false;

  constructor() {
    addEventListener("popstate", () => this.#syncWithLocation());
    this.#syncWithLocation();
  }

  getHref({ view, ...fields }) {
    const parameters = Object.entries({ view: view === "search" ? null : view, ...fields });
    const query = String(
      new URLSearchParams(parameters.filter(([, value]) => value || value === 0)),
    );
    return query ? `/?${query}` : "/";
  }

  /** Return the route that `view` had when it was last open. */
  getLatestRoute(view) {
    return this.#latestRouteByView.get(view) ?? { view };
  }

  navigate(route) {
    if (this.getHref(route) === this.getHref(this.route.peek())) return this.endTyping();
    // Replace the entry of the details dialog, so that Back does not reopen it.
    if (this.route.peek().track) return this.replaceRoute(route);
    history.pushState({ details: Boolean(route.track) }, "", this.getHref(route));
    this.#syncWithLocation();
  }

  replaceRoute(route) {
    history.replaceState(null, "", this.getHref(route));
    this.#syncWithLocation();
  }

  /** Replace the latest route of `view` with `update(route)`, without adding a history entry. */
  rewriteLatestRoute(view, update) {
    const route = update(this.getLatestRoute(view));
    const current = this.route.peek();
    this.#latestRouteByView.set(view, route);
    if (current.view === view) {
      const href = this.getHref({ ...route, track: current.track });
      if (href === this.getHref(current)) return;
      history.replaceState(history.state, "", href);
      this.#syncWithLocation();
    } else if (this.panelRoute.peek().view === view) this.panelRoute.value = route;
  }

  updateRoute(fields) {
    this.navigate({ ...this.route.peek(), ...fields });
  }

  /** Set `fields` of the route. All calls until `endTyping` share one history entry. */
  updateWhileTyping(fields) {
    const route = { ...this.route.peek(), ...fields };
    if (this.#isTyping) this.replaceRoute(route);
    else this.navigate(route);
    this.#isTyping = true;
  }

  endTyping() {
    this.#isTyping = false;
  }

  closeDetails() {
    if (history.state?.details) history.back();
    else this.replaceRoute({ ...this.route.peek(), track: null });
  }

  #syncWithLocation() {
    const { track, ...route } = parseLocation();
    this.#isTyping = false;
    this.#latestRouteByView.set(route.view, route);
    batch(() => {
      this.route.value = { ...route, track };
      const hasChanged = this.getHref(route) !== this.getHref(this.panelRoute.peek());
      if (route.view !== "map" && hasChanged) this.panelRoute.value = route;
    });
  }
}

function parseLocation() {
  const fields = Object.fromEntries(new URLSearchParams(location.search));
  return { ...fields, view: VIEWS.includes(fields.view) ? fields.view : "search" };
}
