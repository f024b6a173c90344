// The registry's subjects, and the dialog that shows one schema with the other versions of its subjects.

import { call, withQuery } from './api.js'
import { byId, element } from './dom.js'
import { Panel, refreshAll } from './panel.js'
import { bindDialog, bindInput, viewed } from './view.js'
import { button, link, pager, remark, showSchema, styled, table } from './widgets.js'

/** @import { Schema, Subjects } from './replies.js' */

const SCHEMA_REFRESH_MS = 5000

/** Any request wakes the registry. If it fails, the offer to load simply stays. */
const wake = () => call('GET', '/v1/subjects').then(refreshAll, refreshAll)

/** @param {Subjects} subjects */
function drawSubjects(subjects) {
  // Looking must not wake a sleeping registry: a test may be about to truncate its log under it.
  if (subjects.is_asleep)
    return [remark('The registry has not read its log yet, so no record is decoded. ', button('Load', wake))]
  const rows = subjects.rows.map(({ subject, schema_type, version, id }) => ({
    key: subject,
    cells: [link(subject, () => showSchema(id, subject)), schema_type, String(version), String(id)],
  }))
  return [table(['subject', 'format', 'version', 'id'], rows, 'No subjects to show.'), pager(subjects, 'subjects_skip')]
}

/** @param {Schema} schema */
function drawSchema({ id, schema_type, text, references, versions }) {
  const subjects = [...Map.groupBy(versions, ({ subject }) => subject)].map(([subject, itsVersions]) => {
    const buttons = itsVersions.map((other) => {
      return button(`version ${other.version}`, () => showSchema(other.id, subject), other.id === id ? 'solid' : '')
    })
    return element('p', { class: 'versions', 'data-key': subject }, styled('text', subject), buttons)
  })
  return [
    element('h2', {}, `Schema ${id} `, styled('faint', schema_type)),
    ...subjects,
    element('pre', { class: 'block' }, text),
    ...references.flatMap(([name, text]) => [
      element('h3', {}, `refers to ${name}`),
      element('pre', { class: 'block' }, text),
    ]),
  ]
}

new Panel({
  node: byId('subjects', HTMLElement),
  source: () => withQuery('/page/subjects', { filter: viewed('subjects'), skip: viewed('subjects_skip') }),
  again: (/** @type {Subjects} */ shown) => ({ version: shown.version }),
  draw: drawSubjects,
})

new Panel({
  node: byId('schema', HTMLElement),
  source: () =>
    viewed('schema') ? withQuery('/page/schema', { id: viewed('schema'), subject: viewed('subject') }) : null,
  draw: drawSchema,
  refreshMs: SCHEMA_REFRESH_MS,
})

bindInput(byId('subject-filter', HTMLInputElement), 'subjects', { subjects_skip: null })
bindDialog(byId('schema-dialog', HTMLDialogElement), 'schema')
