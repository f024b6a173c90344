// The journal of requests, which the server filters, and the requests that a rule holds now.

import { withQuery } from './api.js'
import { byId, element, watchAttention } from './dom.js'
import { byteSize, placeName, utcTime } from './format.js'
import { Panel } from './panel.js'
import { bindInput, viewed } from './view.js'
import { styled, table } from './widgets.js'

/** @import { Entry, Journal } from './replies.js' */

const SHOWN_ENTRIES = 100

/**
 * The ways in which a rule ends a request without its reply.
 * @type {Record<string, string>}
 */
const OUTCOME_LABELS = {
  disconnected: 'disconnected',
  reply_lost: 'reply lost',
  dropped: 'dropped',
}

const journal = byId('journal', HTMLElement)
const pause = byId('pause', HTMLInputElement)
const isInUse = watchAttention(journal)

/** @param {Entry} entry */
function result({ error, outcome, bytes }) {
  const failures = [error, OUTCOME_LABELS[outcome]].filter(Boolean)
  if (failures.length > 0) return styled('bad', failures.join(' · '))
  if (outcome === 'abandoned') return styled('faint', 'client left')
  return styled('faint', bytes > 0 ? byteSize(bytes) : 'ok')
}

/** @param {Entry} entry */
const timeOfDay = (entry) => styled('faint', utcTime(entry.time_ms).slice('2000-01-01 '.length))

/** @param {Entry} entry */
const about = ({ topic, partition, group }) =>
  styled('text', [placeName(topic, partition), group].filter(Boolean).join(' · '))

/** @param {Entry} entry */
const ruleName = ({ fault }) => (fault === null ? '' : `rule ${fault}`)

/** @param {Entry} entry */
function journalRow(entry) {
  return {
    key: entry.seq,
    cells: [
      timeOfDay(entry),
      [entry.api, entry.version !== null && styled('faint', ` v${entry.version}`)],
      styled('text', entry.client_id),
      about(entry),
      entry.offset !== null && String(entry.offset),
      result(entry),
      ruleName(entry),
    ],
  }
}

/**
 * Keeps the matches that the server's journal has since dropped for want of room. A journal that has shrunk was reset.
 * @param {Journal} fresh
 * @param {Journal} shown
 */
function merge(fresh, shown) {
  if (
    fresh.kept < shown.kept ||
    fresh.oldest_seq < shown.oldest_seq ||
    fresh.oldest_seq > shown.oldest_seq + shown.kept - 1
  )
    return fresh
  const dropped = shown.entries.filter((entry) => entry.seq < fresh.oldest_seq)
  return { ...fresh, entries: [...fresh.entries, ...dropped].slice(0, SHOWN_ENTRIES) }
}

new Panel({
  node: journal,
  source() {
    const query = { filter: viewed('requests'), trouble: viewed('trouble'), internal: viewed('internal') }
    return withQuery('/page/requests', { ...query, limit: SHOWN_ENTRIES })
  },
  again: (shown) => ({ hold: pause.checked || isInUse() ? (shown.entries[0]?.seq ?? 0) : null }),
  merge,
  draw: ({ entries }) => [
    table(
      ['time (UTC)', 'api', 'client', 'about', 'offset', 'result', 'fault'],
      entries.map(journalRow),
      'No requests to show.',
    ),
  ],
})

new Panel({
  node: byId('held', HTMLElement),
  source: () => withQuery('/v1/requests/waiting', { outcome: 'held', limit: SHOWN_ENTRIES }),
  draw(/** @type {Entry[]} */ held) {
    const rows = held.map((entry) => ({
      key: entry.call,
      cells: [timeOfDay(entry), entry.api, styled('text', entry.client_id), about(entry), ruleName(entry)],
    }))
    return rows.length > 0
      ? [element('h3', {}, 'Held now'), table(['since (UTC)', 'api', 'client', 'about', 'fault'], rows, '')]
      : []
  },
})

bindInput(byId('request-filter', HTMLInputElement), 'requests')
bindInput(byId('trouble', HTMLInputElement), 'trouble')
