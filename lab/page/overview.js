// The header, with the broker's addresses and state, and the welcome of an empty broker.

import { byId, element } from './dom.js'
import { duration } from './format.js'
import { Panel } from './panel.js'
import { styled } from './widgets.js'

const status = byId('status', HTMLElement)
const command = byId('first-command', HTMLElement)
const copy = byId('copy-command', HTMLButtonElement)

/**
 * An address on every interface is reached by the same host as this page.
 * @param {string} address
 */
const reachable = (address) => address.replace(/^(0\.0\.0\.0|\[::\])/, location.hostname)

/**
 * Leaves equal text alone, so that it stays selected and is not announced again.
 * @param {HTMLElement} node
 * @param {string} text
 */
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text
}

/** @param {import('./replies.js').Overview} overview */
function draw({ version, brokers, rpc, registry, has_topics, follower, advance_ms }) {
  const facts = [
    follower && 'read-only follower',
    advance_ms > 0 && `clock +${duration(advance_ms)}`,
    `version ${version}`,
  ]
  setText(status, facts.filter(Boolean).join(' · '))
  status.className = ''
  byId('welcome', HTMLElement).hidden = has_topics || follower
  setText(command, `lowmark produce orders hello --bootstrap ${reachable(brokers[0].address)}`)

  const chips = brokers.map(({ id, address, up, is_coordinator }) => {
    const role = is_coordinator ? ' coordinator' : ''
    const facts = brokers.length > 1 || !up ? ` ${id}${up ? role : ' stopped'}` : ''
    return styled(up ? 'broker' : 'broker stopped', reachable(address), styled('faint', facts))
  })
  const addresses = {
    Kafka: chips,
    'Schema registry': registry && `${location.protocol}//${reachable(registry)}`,
    gRPC: rpc && reachable(rpc),
    'Admin API': location.origin,
  }
  return Object.entries(addresses).map(([name, address]) => {
    return address && element('div', {}, element('dt', {}, name), element('dd', {}, address))
  })
}

new Panel({
  node: byId('addresses', HTMLElement),
  source: () => '/page/overview',
  draw,
  onFailure(message) {
    setText(status, message)
    status.className = 'bad'
  },
})

copy.onclick = async () => {
  getSelection()?.selectAllChildren(command)
  try {
    await navigator.clipboard.writeText(command.textContent ?? '')
    copy.textContent = 'Copied'
  } catch {
    // A page that is neither local nor served over TLS has no clipboard.
    copy.textContent = 'Selected: copy it by hand'
  }
}
