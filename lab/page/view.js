// What the user has chosen to look at. It lives in the URL, so that a reload keeps it and a link shares it.

/**
 * @typedef {'filter' | 'internal' | 'skip' | 'topic' | 'partition' | 'before' | 'from' | 'at' | 'search' | 'in'
 *   | 'resume' | 'record' | 'schema' | 'subject' | 'groups' | 'groups_skip' | 'group' | 'group_skip' | 'subjects'
 *   | 'subjects_skip' | 'rules_skip' | 'requests' | 'trouble'} Name
 * @typedef {Partial<Record<Name, string | number | null>>} Changes
 */

/** @type {(() => void)[]} */
const listeners = []
let view = new URLSearchParams(location.hash.slice(1))

/**
 * Returns the empty string for what is not set.
 * @param {Name} name
 */
export const viewed = (name) => view.get(name) ?? ''

/**
 * Changes the view. Null and the empty string unset a part.
 * @param {Changes} changes
 */
export function setView(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === '') view.delete(name)
    else view.set(name, String(value))
  }
  history.replaceState(null, '', `#${view}`)
  announce()
}

/**
 * Calls `listener` now, and after each change of the view.
 * @param {() => void} listener
 */
export function followView(listener) {
  listeners.push(listener)
  listener()
}

function announce() {
  for (const listener of listeners) listener()
}

/**
 * Has a text field or a tick box show one part of the view, and set it as the user types.
 * @param {HTMLInputElement} input
 * @param {Name} name
 * @param {Changes} [alongside] what else each edit changes
 */
export function bindInput(input, name, alongside) {
  const isTickBox = input.type === 'checkbox'
  followView(() => {
    if (isTickBox) input.checked = viewed(name) !== ''
    else if (input.value !== viewed(name)) input.value = viewed(name)
  })
  input.oninput = () => {
    const ticked = input.checked ? 'true' : null
    setView({ ...alongside, [name]: isTickBox ? ticked : input.value })
  }
}

/**
 * Has a dialog be open for as long as one part of the view is set.
 * @param {HTMLDialogElement} dialog
 * @param {Name} name
 */
export function bindDialog(dialog, name) {
  followView(() => {
    if (viewed(name) === '') dialog.close()
    else if (!dialog.open) dialog.showModal()
  })
  dialog.onclose = () => {
    if (!dialog.open) setView({ [name]: null })
  }
}

addEventListener('hashchange', () => {
  view = new URLSearchParams(location.hash.slice(1))
  announce()
})
