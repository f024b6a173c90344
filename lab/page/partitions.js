// The list of partitions, each drawn as a bar from offset 0 to its end.

import { withQuery } from './api.js'
import { byId, element } from './dom.js'
import { byteSize, figure, placeName } from './format.js'
import { Panel } from './panel.js'
import { showPartition } from './records.js'
import { askToTruncate } from './truncate.js'
import { bindInput, viewed } from './view.js'
import { link, pager, remark, styled } from './widgets.js'

/** @import { Commit, Listing, Log } from './replies.js' */

/**
 * Says on which side of the log a commit lies, if it is outside.
 * @param {Log} log
 * @param {Commit} commit
 */
function outside(log, { offset }) {
  if (offset < log.start_offset) return 'below the start'
  return offset > log.end_offset ? 'past the end' : null
}

/** @param {Log} log */
function bar(log) {
  const scale = Math.max(log.end_offset, 1)
  /** @param {number} offset */
  const percent = (offset) => Math.min(offset / scale, 1) * 100
  /** @type {(className: string, at: number, title: string) => HTMLElement} */
  const mark = (className, at, title) => element('span', { class: className, title, style: `left: ${percent(at)}%` })
  /** @type {(className: string, name: string, from: number, to: number) => HTMLElement | false} */
  const range = (className, name, from, to) => {
    const style = `left: ${percent(from)}%; width: ${percent(to) - percent(from)}%`
    return to > from && element('span', { class: className, title: `${name}: ${from} to ${to - 1}`, style })
  }
  /** @param {MouseEvent} event */
  const onclick = (event) => {
    const box = /** @type {HTMLElement} */ (event.currentTarget).getBoundingClientRect()
    askToTruncate(log.topic, log.partition, Math.round(((event.clientX - box.left) / box.width) * scale))
  }
  return element(
    'div',
    { class: 'bar', onclick },
    range('deleted', 'deleted', 0, log.start_offset),
    range('stable', 'stable', log.start_offset, log.last_stable_offset),
    range('unstable', 'behind an open transaction', log.last_stable_offset, log.high_watermark),
    range('unreplicated', 'above the high watermark', log.high_watermark, log.end_offset),
    log.segment_starts.map((offset) => mark('segment', offset, `a segment begins at ${offset}`)),
    mark('start', log.start_offset, `the log starts at ${log.start_offset}`),
    log.commits.map((at) => mark(outside(log, at) ? 'pin lost' : 'pin', at.offset, `${at.group} is at ${at.offset}`)),
  )
}

/** @param {Log} log */
function commitLabels(log) {
  const labels = log.commits.map((commit) => {
    const side = outside(log, commit)
    return styled(side ? 'tag bad' : 'tag', `${commit.group} ${figure(commit.offset)}${side ? `, ${side}` : ''}`)
  })
  const more = log.commit_count - log.commits.length
  return element('div', { class: 'tags' }, labels, more > 0 && styled('faint', `and ${figure(more)} more`))
}

/** @param {Log} log */
function row(log) {
  const name = placeName(log.topic, log.partition)
  const isChosen = viewed('topic') === log.topic && viewed('partition') === String(log.partition)
  const leader = log.leader === null ? 'no leader' : `leader ${log.leader}`
  const figures = Object.entries({
    start: figure(log.start_offset),
    stable: figure(log.last_stable_offset),
    watermark: figure(log.high_watermark),
    size: byteSize(log.size_bytes),
  }).map(([term, value]) => element('div', {}, element('dt', {}, term), element('dd', {}, value)))
  const open = () => {
    showPartition(log.topic, log.partition)
    panel.refresh()
  }
  return element(
    'div',
    { class: isChosen ? 'log chosen' : 'log', 'data-key': name },
    element('div', {}, link(name, open), element('small', {}, `${leader} · epoch ${log.leader_epoch}`)),
    element('div', {}, bar(log), commitLabels(log)),
    element('dl', { class: 'figures' }, figures),
  )
}

/** @type {Panel<Listing<Log>>} */
const panel = new Panel({
  node: byId('partitions', HTMLElement),
  source: () =>
    withQuery('/page/partitions', { filter: viewed('filter'), internal: viewed('internal'), skip: viewed('skip') }),
  draw(listing) {
    if (listing.total === 0) return [remark('No partitions to show.')]
    return [element('div', { class: 'scroll' }, listing.rows.map(row)), pager(listing, 'skip')]
  },
})

bindInput(byId('filter', HTMLInputElement), 'filter', { skip: null })
bindInput(byId('internal', HTMLInputElement), 'internal', { skip: null })
