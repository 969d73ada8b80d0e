// Audio files that serve as search seeds. The route holds only a file's name.

export class ClipStore {
  #fileByName = new Map();
  #app;

  constructor(app) {
    this.#app = app;
  }

  get sizeLimitText() {
    return `${this.#app.daemon.maxClipBytes / 2 ** 20} MiB`;
  }

  getFile(name) {
    return this.#fileByName.get(name);
  }

  /** Search for tracks similar to `file`, unless it is too large, empty or unreadable. */
  async searchByFile(file) {
    const { router, daemon, notifications } = this.#app;
    if (file.size > daemon.maxClipBytes) {
      return notifications.showMessage(
        `“${file.name}” is too large: a clip may have ${this.sizeLimitText}.`,
      );
    }
    // A dropped directory appears as a File that cannot be read.
    const firstByte = await file
      .slice(0, 1)
      .arrayBuffer()
      .catch(() => null);
    if (!firstByte?.byteLength) {
      return notifications.showMessage(
        `“${file.name}” is a folder, or is empty. Choose one audio file.`,
      );
    }
    let name = file.name;
    for (let suffix = 2; this.#fileByName.has(name); suffix++) name = `${file.name} (${suffix})`;
    this.#fileByName.set(name, file);
    router.navigate({
      ...router.getLatestRoute("search"),
      clip: name,
      like: null,
      tags: null,
      show: null,
    });
  }
}
