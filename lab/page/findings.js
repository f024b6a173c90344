// The findings of `lowmark why`.

import { byId, element } from './dom.js'
import { Panel } from './panel.js'
import { remark, styled } from './widgets.js'

/** Working them out reads the journal and the groups. */
const REFRESH_MS = 3000

/** @param {{ findings: import('./replies.js').Finding[] }} why */
function draw({ findings }) {
  if (findings.length === 0) return [remark('Nothing stands out.')]
  const items = findings.map(({ kind, text, note }) => {
    const label = styled(note ? 'badge' : 'badge is-unstable', note ? 'note' : kind.replaceAll('_', ' '))
    return element('li', { 'data-key': kind }, label, text)
  })
  return [element('ul', { class: 'scroll' }, items)]
}

new Panel({ node: byId('findings', HTMLElement), source: () => '/v1/why', draw, refreshMs: REFRESH_MS })
