// Undo stacks, which persist in sessionStorage.

import { createStoredSignal } from "../util/stored-signal.js";

const MAX_STEP_COUNT = 200;

export class UndoStack {
  #steps;

  constructor(name) {
    this.#steps = createStoredSignal(sessionStorage, `undo ${name}`, []);
  }

  get lastStep() {
    return this.#steps.value.at(-1);
  }

  pushStep(step) {
    this.#steps.value = [...this.#steps.value, step].slice(-MAX_STEP_COUNT);
  }

  /** Assign `fields` to `step`, and store the stack again. */
  updateStep(step, fields) {
    Object.assign(step, fields);
    this.#steps.value = [...this.#steps.value];
  }

  /** Remove all steps, and return them. */
  takeSteps() {
    const steps = this.#steps.value;
    this.#steps.value = [];
    return steps;
  }

  removeStep(step) {
    this.#steps.value = this.#steps.value.filter((otherStep) => otherStep !== step);
  }
}

/** A stack of the daemon's changes, which its `undo` operation reverts by number. */
export class ChangeHistory extends UndoStack {
  /** Push `change` with other `fields`. A write that changed nothing has no `change`. */
  recordChange(change, fields = {}) {
    if (change) this.pushStep({ change, ...fields });
  }

  /** Revert the last change, and return the daemon's result. */
  async revertLastChange(api) {
    const step = this.lastStep;
    const result = await api.callOperation("undo", { change: step.change }).catch((error) => {
      // It was undone elsewhere or can no longer be undone, and must not block earlier steps.
      if (["bad_request", "conflict"].includes(error.code)) this.removeStep(step);
      throw Object.assign(error, { consequence: "The change was not undone." });
    });
    this.removeStep(step);
    return result;
  }
}
