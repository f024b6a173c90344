// The fault rules, and the form that adds one.

import { call, messageOf, withQuery } from './api.js'
import { byId } from './dom.js'
import { DialogForm } from './forms.js'
import { Panel, refreshAll } from './panel.js'
import { setView, viewed } from './view.js'
import { link, pager, styled, table } from './widgets.js'

/** @import { Listing, Rule } from './replies.js' */

/** @param {number} id */
async function remove(id) {
  const refusal = await call('DELETE', `/v1/faults/${id}`).then(() => '', messageOf)
  byId('rule-refusal', HTMLElement).textContent = refusal
  // The row is about to go, and the keyboard's focus would go with it.
  byId('open-rule', HTMLElement).focus()
  refreshAll()
}

/** @param {number} id */
function showHits(id) {
  setView({ requests: `rule:${id}`, trouble: null })
  byId('request-filter', HTMLElement).focus()
}

/** @param {Rule} rule */
function row({ id, api, action, hits, times, never_fired, skip, ...fields }) {
  const details = Object.entries(skip ? { ...fields, skip } : fields).map(([name, value]) => `${name}=${value}`)
  return {
    key: id,
    cells: [
      String(id),
      [`${action} on ${api} `, styled('text faint', details.join(' '))],
      never_fired ? styled('bad', 'never fired') : link(`${hits} of ${times || '∞'}`, () => showHits(id)),
      link('remove', () => remove(id), { 'aria-label': `Remove rule ${id}` }),
    ],
  }
}

new Panel({
  node: byId('rules', HTMLElement),
  source: () => withQuery('/page/rules', { skip: viewed('rules_skip') }),
  draw: (/** @type {Listing<Rule>} */ rules) => [
    table(['id', 'rule', 'hits', ''], rules.rows.map(row), 'No rules are set.'),
    pager(rules, 'rules_skip'),
  ],
})

async function add() {
  const given = [...new FormData(form.form)].filter(([, value]) => value !== '')
  const fields = given.map(([name, value]) => [name, form.field(name).type === 'number' ? Number(value) : value])
  await call('POST', '/v1/faults', { body: Object.fromEntries(fields) })
}

const form = new DialogForm('rule', add)

/** Shows the fields that the chosen action takes. A field that is disabled is not sent. */
function showActionFields() {
  for (const label of form.form.querySelectorAll('label')) {
    label.hidden = label.dataset.actions?.split(' ').includes(form.field('action').value) === false
    label.control?.toggleAttribute('disabled', label.hidden)
  }
}

form.field('action').onchange = showActionFields
byId('open-rule', HTMLButtonElement).onclick = () => {
  showActionFields()
  form.open()
}
