// Signals that persist in Web Storage.

import { signal } from "../vendor/signals.js";

/** Return a signal that is stored under `key`. In localStorage, it also follows other tabs. */
export function createStoredSignal(storage, key, initialValue) {
  const readValue = () => JSON.parse(storage.getItem(key)) ?? initialValue;
  const storedSignal = signal(readValue());
  storedSignal.subscribe((value) => {
    try {
      storage.setItem(key, JSON.stringify(value));
    } catch {
      // The storage is full, so the value lasts only until a reload.
    }
  });
  addEventListener("storage", (event) => {
    if (event.key === key && event.storageArea === storage) storedSignal.value = readValue();
  });
  return storedSignal;
}
