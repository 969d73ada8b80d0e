// Renaming, merging and deleting tags, with undo.

import { formatCount, replaceBackticks } from "../util/format.js";
import { getTagKey } from "../util/tag-names.js";
import { getSessionName } from "./labeling-session.js";
import { ChangeHistory } from "./undo-stack.js";

export class TagEditor {
  /** A step is {change}, the number of the daemon's change. */
  history = new ChangeHistory("tags");
  #app;

  constructor(app) {
    this.#app = app;
    app.daemon.onEvent("tags", (event) => this.#handleTagEvent(event));
  }

  /** Rename or merge `tag` to `into`, or delete it if `into` is null. */
  editTag(tag, into) {
    const { api, daemon, labelWrites, notifications, vocabulary } = this.#app;
    const existingEntry = into && vocabulary.findEntry(into);
    let description = into ? `Renamed “${tag}” to “${into}”` : `Deleted “${tag}”`;
    if (existingEntry && existingEntry.tag !== tag)
      description = `Merged “${tag}” into “${existingEntry.tag}”`;
    return labelWrites.enqueueWrite(async () => {
      const { change, labels } = await api.callOperation("edit_tags", { tags: [tag], into });
      this.history.recordChange(change);
      notifications.showMessage(`${description} (${formatCount(labels, "label")}).`, {
        name: "Undo",
        run: () => this.undo(),
      });
      daemon.notifyChange();
    });
  }

  undo() {
    const { api, daemon, labelWrites, notifications } = this.#app;
    return labelWrites.enqueueWrite(async () => {
      if (!this.history.lastStep) return notifications.showMessage("There is nothing to undo.");
      const { undone } = await this.history.revertLastChange(api);
      notifications.showMessage(`Undid ${replaceBackticks(undone)}.`);
      daemon.notifyChange();
    });
  }

  /** Keep the Teach view and its undo steps with a tag that any client has edited. */
  async #handleTagEvent({ tag, into, undone }) {
    if (!undone) return this.#moveSession(tag, into);
    if (!into) return;
    const { tags } = await this.#app.api.callOperation("tags");
    const wasMerge = tags.some((entry) => entry.tag === into && entry.source === "learned");
    // After a merge is undone, it is unknown to which of the two tags each step belongs.
    if (wasMerge) this.#app.getUndoStack(getSessionName(into)).takeSteps();
    else this.#moveSession(into, tag);
  }

  /** Move the route and undo steps of `oldTag` to `newTag`, which is null after a deletion. */
  #moveSession(oldTag, newTag) {
    const app = this.#app;
    const steps = app.getUndoStack(getSessionName(oldTag)).takeSteps();
    if (newTag) for (const step of steps) app.getUndoStack(getSessionName(newTag)).pushStep(step);
    app.router.rewriteLatestRoute("teach", (route) => {
      if (getTagKey(route.tag ?? "") !== getTagKey(oldTag)) return route;
      return newTag ? { ...route, tag: newTag } : { view: "teach" };
    });
  }
}
