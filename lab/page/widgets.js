// The small pieces that several panels share.

import { element } from './dom.js'
import { figure } from './format.js'
import { setView } from './view.js'

/** @import { Attributes, Child } from './dom.js' */

/**
 * @param {string} className
 * @param {(Child | Child[])[]} children
 */
export const styled = (className, ...children) => element('span', { class: className }, ...children)

/** @param {(Child | Child[])[]} children */
export const remark = (...children) => element('p', { class: 'remark', 'data-key': 'remark' }, ...children)

/**
 * A button that looks like text.
 * @param {string} label
 * @param {() => void} onclick
 * @param {Attributes} [attributes]
 */
export const link = (label, onclick, attributes) =>
  element('button', { type: 'button', class: 'link', onclick, ...attributes }, label)

/**
 * A button that does nothing without `onclick`. It is never disabled outright, which would drop the keyboard's focus.
 * @param {string} label
 * @param {(() => void) | false} onclick
 * @param {string} [className]
 */
export const button = (label, onclick, className) =>
  element(
    'button',
    { type: 'button', class: className, 'data-key': label, 'aria-disabled': `${!onclick}`, onclick },
    label,
  )

/**
 * Opens a schema's dialog. The subject says in which of the registry's contexts the id is meant.
 * @param {number} id
 * @param {string} subject
 */
export const showSchema = (id, subject) => setView({ schema: id, subject })

/**
 * A table that scrolls. A cell's class is the first word of its heading.
 * @param {string[]} headings
 * @param {{ key: string | number, className?: string | null, cells: (Child | Child[])[] }[]} rows
 * @param {string} whenEmpty
 */
export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return element('p', { class: 'remark', 'data-key': 'empty' }, whenEmpty)
  const columns = headings.map((heading) => heading.split(' ')[0])
  const head = headings.map((heading, index) => element('th', { class: columns[index] }, heading))
  const body = rows.map(({ key, className, cells }) => {
    const filled = cells.map((cell, index) => element('td', { class: columns[index] }, cell))
    return element('tr', { 'data-key': String(key), class: className }, filled)
  })
  const parts = [element('thead', {}, element('tr', {}, head)), element('tbody', {}, body)]
  return element('div', { class: 'scroll', 'data-key': headings.join() }, element('table', {}, parts))
}

/**
 * The controls of a list that has more than one page.
 * @param {import('./replies.js').Listing<unknown>} listing
 * @param {import('./view.js').Name} name the part of the view that says how many rows to skip
 */
export function pager({ total, skip, page_size, rows }, name) {
  if (total <= page_size) return null
  const end = skip + rows.length
  return element(
    'div',
    { class: 'pager', 'data-key': 'pager' },
    styled('shown', `${figure(skip + 1)} to ${figure(end)} of ${figure(total)}`),
    button('Previous', skip > 0 && (() => setView({ [name]: Math.max(skip - page_size, 0) || null }))),
    button('Next', end < total && (() => setView({ [name]: end }))),
  )
}
