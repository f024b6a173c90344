// The list of consumer groups, and the members and lag of the one that is open.

import { withQuery } from './api.js'
import { byId, element } from './dom.js'
import { figure, placeName } from './format.js'
import { Panel } from './panel.js'
import { showPartition } from './records.js'
import { bindInput, setView, viewed } from './view.js'
import { link, pager, remark, styled, table } from './widgets.js'

/** @import { Group, GroupRow, Lag, Listing } from './replies.js' */

/** @param {Lag | null} lag */
function lagText(lag) {
  if (lag === null) return styled('faint', 'reads nothing')
  return `${lag.is_estimate ? 'up to ' : ''}${figure(lag.records)}`
}

/** @param {GroupRow} group */
function groupRow({ id, state, member_count, has_commits, lag }) {
  const isOpen = viewed('group') === id
  const toggle = () => {
    setView({ group: viewed('group') === id ? null : id, group_skip: null })
    list.refresh()
  }
  return {
    key: id,
    className: isOpen ? 'marked' : null,
    cells: [
      link(id, toggle, { 'aria-expanded': String(isOpen) }),
      state,
      figure(member_count),
      [lagText(lag), lag !== null && !has_commits && styled('faint', ' · no commit')],
    ],
  }
}

/** @param {Group['partitions']['rows'][number]} place */
function partitionRow({ topic, partition, client_id, committed, start_offset, high_watermark, lag }) {
  const name = placeName(topic, partition)
  const isLost = committed !== null && committed < start_offset
  return {
    key: name,
    cells: [
      link(name, () => showPartition(topic, partition, committed ?? start_offset)),
      client_id === null ? styled('faint', 'unassigned') : styled('text', client_id),
      committed === null
        ? styled('faint', 'no commit')
        : [figure(committed), isLost && styled('bad', ' below the start')],
      figure(high_watermark),
      lagText(lag),
    ],
  }
}

/** @param {Group} group */
function drawGroup({ type, generation, members, member_count, partitions }) {
  const memberRows = members.map(({ id, client_id, partition_count }) => ({
    key: id,
    cells: [styled('text', client_id), styled('text', id), figure(partition_count)],
  }))
  return [
    element('h3', {}, viewed('group'), styled('faint', ` ${type} · generation ${generation}`)),
    member_count > 0 && table(['client', 'member id', 'partitions'], memberRows, ''),
    member_count > members.length && remark(`and ${figure(member_count - members.length)} more members`),
    table(
      ['partition', 'client', 'committed', 'watermark', 'lag'],
      partitions.rows.map(partitionRow),
      'It reads nothing.',
    ),
    pager(partitions, 'group_skip'),
  ]
}

/** @type {Panel<Listing<GroupRow>>} */
const list = new Panel({
  node: byId('groups', HTMLElement),
  source: () => withQuery('/page/groups', { filter: viewed('groups'), skip: viewed('groups_skip') }),
  draw: (listing) => [
    table(['group', 'state', 'members', 'lag'], listing.rows.map(groupRow), 'No groups to show.'),
    pager(listing, 'groups_skip'),
  ],
})

new Panel({
  node: byId('group', HTMLElement),
  source: () =>
    viewed('group') ? withQuery('/page/group', { id: viewed('group'), skip: viewed('group_skip') }) : null,
  draw: drawGroup,
})

bindInput(byId('group-filter', HTMLInputElement), 'groups', { groups_skip: null })
