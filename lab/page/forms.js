// A form in a dialog, which stays open and shows the cause if the broker refuses it.

import { messageOf } from './api.js'
import { byId } from './dom.js'
import { refreshAll } from './panel.js'

export class DialogForm {
  /**
   * @param {string} name the ids of the dialog and the form begin with it
   * @param {() => Promise<void>} submit
   */
  constructor(name, submit) {
    this.dialog = byId(`${name}-dialog`, HTMLDialogElement)
    this.form = byId(`${name}-form`, HTMLFormElement)
    this.field('cancel').onclick = () => this.dialog.close()
    let isSubmitting = false
    this.form.onsubmit = async (event) => {
      event.preventDefault()
      if (isSubmitting) return
      isSubmitting = true
      try {
        await submit()
        this.dialog.close()
      } catch (error) {
        this.#showRefusal(messageOf(error))
      }
      isSubmitting = false
      refreshAll()
    }
  }

  open() {
    this.#showRefusal('')
    this.dialog.showModal()
  }

  /** @param {string} name */
  field(name) {
    return /** @type {HTMLInputElement} */ (this.form.elements.namedItem(name))
  }

  /** @param {string} message */
  #showRefusal(message) {
    this.form.querySelector('.refusal')?.replaceChildren(message)
  }
}
