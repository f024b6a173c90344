// The list of records: a window on one partition, or what a search of its topic has found.

import { withQuery } from './api.js'
import { badge, contentText, decoding, headerLine, producerName } from './content.js'
import { byId, element, render, watchAttention } from './dom.js'
import { utcTime } from './format.js'
import { Panel } from './panel.js'
import { askToTruncate } from './truncate.js'
import { followView, setView, viewed } from './view.js'
import { button, link, remark, styled, table } from './widgets.js'

/** @import { LogRecord, Records } from './replies.js' */
/** @import { Changes } from './view.js' */

/** The parts of the view that choose the records. Without any, the list shows the latest. */
const LATEST = { before: null, from: null, at: null, search: null, in: null, resume: null }
const HEADINGS = ['offset', 'time (UTC)', 'key', 'value', 'headers', 'producer']

const list = byId('records', HTMLElement)
const controls = byId('record-pager', HTMLElement)
const search = byId('search', HTMLInputElement)
const searchIn = byId('search-in', HTMLSelectElement)
const seek = byId('seek', HTMLInputElement)
const isInUse = watchAttention(list)

/** @param {Changes} changes */
const show = (changes) => setView({ ...LATEST, ...changes })

/**
 * @param {string} topic
 * @param {number} partition
 * @param {number | null} [at] the offset to land on
 */
export function showPartition(topic, partition, at = null) {
  show({ topic, partition, at })
  byId('records-title', HTMLElement).focus()
}

/** Says whether the topic on screen has a schema for its values. */
export const hasSchema = () => panel.data?.has_schema ?? false

/**
 * @param {LogRecord} record
 * @param {number | null} marked
 */
function row(record, marked) {
  const position = `${record.partition}:${record.offset}`
  const label = viewed('search') ? position : String(record.offset)
  const open = () => setView({ record: position })
  const more = record.header_count - record.headers.length
  return {
    key: position,
    className: [record.offset === marked && 'marked', record.status === 'aborted' && 'is-aborted']
      .filter(Boolean)
      .join(' '),
    cells: [
      link(label, open, { 'aria-label': `Open record ${label}` }),
      styled('faint', utcTime(record.timestamp_ms)),
      !record.marker && [contentText(record.key), decoding(record, 'key')],
      record.marker ? badge(record) : [badge(record), contentText(record.value), decoding(record, 'value')],
      [...record.headers.map(headerLine), more > 0 && link(`and ${more} more`, open)],
      styled('faint', producerName(record)),
    ],
  }
}

/** @param {Records | null} page */
function drawControls(page) {
  const { older = null, newer = null, resume = null, marked = null, records = [] } = page ?? {}
  if (viewed('search')) {
    return render(controls, [
      button('Search further', resume !== null && (() => setView({ resume }))),
      button('Latest', () => show({})),
    ])
  }
  const truncate = () =>
    askToTruncate(viewed('topic'), Number(viewed('partition')), marked ?? records.at(-1)?.offset ?? 0)
  render(controls, [
    button('Older', older !== null && (() => show({ before: older }))),
    button('Newer', newer !== null && (() => show({ from: newer }))),
    button('Latest', () => show({})),
    button('Truncate…', page !== null && truncate, 'danger'),
  ])
}

/** Brings the record that a seek has landed on into sight, once for each seek. */
function revealMarked() {
  const marked = list.querySelector('.marked')
  if (marked && isRevealDue) {
    isRevealDue = false
    marked.scrollIntoView({ block: 'nearest' })
  }
}
let isRevealDue = false

/** @param {Records} page */
function draw(page) {
  drawControls(page)
  queueMicrotask(revealMarked)
  const whenEmpty = viewed('search') ? 'No record matches.' : 'No records here.'
  const rows = page.records.map((record) => row(record, page.marked))
  // Keyed by the question, so that the answer to a new one does not inherit the old one's scrolling.
  const key = source()
  return [page.notice && remark(page.notice), element('div', { 'data-key': key }, table(HEADINGS, rows, whenEmpty))]
}

function source() {
  const names = /** @type {import('./view.js').Name[]} */ (['topic', 'partition', ...Object.keys(LATEST)])
  return viewed('topic')
    ? withQuery('/page/records', Object.fromEntries(names.map((name) => [name, viewed(name)])))
    : null
}

/** @type {Panel<Records>} */
const panel = new Panel({
  node: list,
  source,
  draw,
  again: (shown) => ({ version: shown.version, hold: isInUse() || viewed('record') ? shown.before : null }),
  onFailure: () => drawControls(null),
})

/** @type {string | null} */
let shownSource = null
followView(() => {
  if (source() === shownSource) return
  shownSource = source()
  isRevealDue = true
  byId('detail', HTMLElement).hidden = shownSource === null
  byId('selected', HTMLElement).textContent = viewed('topic') + (viewed('search') ? '' : `/${viewed('partition')}`)
  search.value = viewed('search')
  searchIn.value = viewed('in')
  seek.value = viewed('at')
  byId('write-warning', HTMLElement).textContent = ''
  // Until the answer comes, the old records must not stand under the new name.
  render(list, [
    element('p', { class: 'remark loading', style: `min-height: ${list.offsetHeight - 12}px` }, 'Loading…'),
  ])
  drawControls(null)
})

byId('search-form', HTMLFormElement).onsubmit = (event) => {
  event.preventDefault()
  show({ search: search.value, in: search.value && searchIn.value })
  panel.data = null
  panel.refresh()
}

byId('seek-form', HTMLFormElement).onsubmit = (event) => {
  event.preventDefault()
  show({ at: seek.value })
}
