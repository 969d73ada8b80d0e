// The tags that the daemon knows.

import { getTagKey } from "../util/tag-names.js";
import { throttleCalls } from "../util/scheduling.js";
import { computed, signal } from "../vendor/signals.js";

export class Vocabulary {
  /** The result of the `tags` operation, or null until it has loaded. */
  entries = signal(null);
  /** The entries that a query may name, which excludes a tag that has only rejections. */
  searchableEntries = computed(() =>
    (this.entries.value ?? []).filter(
      ({ source, prior, examples }) => source !== "learned" || prior || examples,
    ),
  );
  names = computed(() => this.searchableEntries.value.map((entry) => entry.tag));

  constructor(api, daemon) {
    const reloadEntries = throttleCalls(async () => {
      // The banner reports an outage, and its end triggers another reload.
      const reply = await api.callOperation("tags").catch(() => null);
      if (reply) this.entries.value = reply.tags;
    });
    daemon.onChange(reloadEntries);
    reloadEntries();
  }

  /** Return the entry of the tag `text`, ignoring case, accents and punctuation. */
  findEntry(text) {
    const entries = this.entries.value ?? [];
    const key = getTagKey(text);
    return (
      entries.find(({ tag }) => tag === text) ?? entries.find(({ tag }) => getTagKey(tag) === key)
    );
  }
}
