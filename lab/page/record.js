// One record, whole, and which groups have got past it.

import { withQuery } from './api.js'
import { badge, contentText, decoding, headerLine, producerName } from './content.js'
import { byId, element } from './dom.js'
import { byteSize, figure, utcTime } from './format.js'
import { Panel } from './panel.js'
import { showPartition } from './records.js'
import { askToTruncate } from './truncate.js'
import { bindDialog, setView, viewed } from './view.js'
import { button, styled } from './widgets.js'

/** A record does not change, and a large one is dear to fetch. */
const REFRESH_MS = 5000

/**
 * @param {import('./replies.js').LogRecord} record
 * @param {'key' | 'value'} name
 */
function part(record, name) {
  const content = record[name]
  const size = content && styled('faint', ` ${byteSize(content.size_bytes)} `)
  return [
    element('h3', {}, name, size, decoding(record, name)),
    element('div', { class: `block ${name}` }, contentText(content)),
  ]
}

/** @param {import('./replies.js').WholeRecord} whole */
function draw({ record, commits }) {
  const topic = viewed('topic')
  const { partition, offset } = record
  const producer = producerName(record)
  const groups = commits.map((commit) => {
    const verdict = commit.offset > offset ? 'has committed past it' : 'has not committed it'
    return element('li', {}, styled('text', commit.group), ` ${verdict} (at ${figure(commit.offset)})`)
  })
  /** @param {() => void} action */
  const closeThen = (action) => () => {
    setView({ record: null })
    action()
  }
  return [
    element('h2', {}, `${topic}/${partition} at ${offset} `, badge(record)),
    element('p', { class: 'faint' }, `${utcTime(record.timestamp_ms)} UTC`, producer && ` · producer ${producer}`),
    ...(record.marker ? [] : [...part(record, 'key'), ...part(record, 'value')]),
    record.headers.length > 0 && element('h3', {}, 'headers'),
    record.headers.length > 0 && element('div', { class: 'block headers' }, record.headers.map(headerLine)),
    element('h3', {}, 'groups'),
    element('ul', {}, groups.length > 0 ? groups : element('li', {}, 'No group has committed in this partition.')),
    element(
      'div',
      { class: 'actions', 'data-key': 'actions' },
      button(
        'Show in its partition',
        closeThen(() => showPartition(topic, partition, offset)),
      ),
      button(
        'Truncate before it…',
        closeThen(() => askToTruncate(topic, partition, offset)),
        'danger',
      ),
    ),
  ]
}

new Panel({
  node: byId('record', HTMLElement),
  source: () =>
    viewed('record') ? withQuery('/page/record', { topic: viewed('topic'), position: viewed('record') }) : null,
  draw,
  refreshMs: REFRESH_MS,
})

bindDialog(byId('record-dialog', HTMLDialogElement), 'record')
