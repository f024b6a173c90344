// The form that writes a record.

import { call, topicPath } from './api.js'
import { byId } from './dom.js'
import { DialogForm } from './forms.js'
import { hasSchema, showPartition } from './records.js'
import { viewed } from './view.js'

/** @param {string} line */
function header(line) {
  const at = line.indexOf('=')
  return at < 0 ? { key: line, value: null } : { key: line.slice(0, at), value: line.slice(at + 1) }
}

async function write() {
  const topic = form.field('topic').value
  const partition = form.field('partition')
  const record = {
    key: form.field('key').value || null,
    value: form.field('tombstone').checked ? null : form.field('value').value,
    headers: form.field('headers').value.split('\n').filter(Boolean).map(header),
    partition: partition.value === '' ? null : partition.valueAsNumber,
  }
  const body = { records: [record], encode: form.field('encode').checked }
  const { records, warnings } = await call('POST', `${topicPath(topic)}/records`, { body })
  form.dialog.close()
  showPartition(topic, records[0].partition, records[0].offset)
  byId('write-warning', HTMLElement).textContent = warnings
    .map((/** @type {string} */ text) => `Written, but ${text}.`)
    .join(' ')
}

const form = new DialogForm('write', write)

byId('open-write', HTMLButtonElement).onclick = () => {
  if (viewed('topic')) {
    form.field('topic').value = viewed('topic')
    form.field('encode').checked = hasSchema()
  }
  form.open()
}
