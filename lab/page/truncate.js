// The dialog that confirms a truncation. It keeps reading the log's bounds for as long as it is open.

import { call, topicPath, withQuery } from './api.js'
import { byId, element, render } from './dom.js'
import { DialogForm } from './forms.js'
import { Panel } from './panel.js'

/** @import { Log } from './replies.js' */

const REPLACED = 'The topic has been deleted and created again since this dialog opened. Cancel, and look again.'
const consequence = byId('consequence', HTMLElement)

/**
 * What the open dialog is about. The topic's id is that of the first answer.
 * @type {{ topic: string, partition: number, topicId?: string } | null}
 */
let target = null

const source = () => target && withQuery('/page/partition', { topic: target.topic, partition: target.partition })

/** @param {Log} log */
function describe(log) {
  if (target?.topicId !== log.topic_id) return [element('p', { class: 'bad' }, REPLACED)]
  const before = form.field('before').valueAsNumber
  const passed = log.commits.filter(({ offset }) => offset >= log.start_offset && offset < before)
  const loss = `Offsets ${log.start_offset} to ${before - 1} will be gone for good.`
  return [
    element('p', {}, `The log starts at ${log.start_offset}, and its high watermark is ${log.high_watermark}.`),
    element('p', {}, before > log.start_offset ? loss : 'Nothing will be deleted.'),
    passed.length > 0 && element('p', {}, `It passes the position of ${passed.map(({ group }) => group).join(', ')}.`),
  ]
}

/** @param {Log} log */
function draw(log) {
  const before = form.field('before')
  if (target && target.topicId === undefined) {
    target.topicId = log.topic_id
    before.valueAsNumber = Math.min(Math.max(before.valueAsNumber, log.start_offset), log.high_watermark)
  }
  before.min = String(log.start_offset)
  before.max = String(log.high_watermark)
  return describe(log)
}

async function truncate() {
  const path = source()
  if (!target?.topicId || !path) throw new Error('The log has not been read yet.')
  const { topic, partition, topicId } = target
  /** @type {Log} */
  const log = await call('GET', path)
  if (log.topic_id !== topicId) throw new Error(REPLACED)
  const body = { before: form.field('before').valueAsNumber }
  await call('POST', `${topicPath(topic)}/partitions/${partition}/truncate`, { body })
}

const form = new DialogForm('truncate', truncate)
/** @type {Panel<Log>} */
const panel = new Panel({ node: consequence, source, draw })

form.field('before').oninput = () => panel.data && render(consequence, describe(panel.data))
form.dialog.onclose = () => {
  if (form.dialog.open) return
  target = null
  panel.refresh()
}

/**
 * @param {string} topic
 * @param {number} partition
 * @param {number} before the offset to propose
 */
export function askToTruncate(topic, partition, before) {
  target = { topic, partition }
  byId('truncate-title', HTMLElement).textContent = `Truncate ${topic}/${partition}?`
  form.field('before').valueAsNumber = before
  form.open()
  panel.refresh()
}
