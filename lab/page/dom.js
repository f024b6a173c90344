// Making elements, and bringing those on screen up to date in place. Text only ever becomes text nodes.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | boolean | null | undefined | ((event: MouseEvent) => void)>} Attributes */

/** A list holds still for this long after the pointer has moved over it. */
const POINTER_REST_MS = 1500

/**
 * Makes an element. `data-key` names it among its siblings, so that `render` can tell it from a new one.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag)
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node.onclick = value
    else if (value === true) setAttribute(node, name, '')
    else if (typeof value === 'string') setAttribute(node, name, value)
  }
  node.append(...present(children.flat()))
  return node
}

/** @param {Child[]} children */
function present(children) {
  return children.filter((child) => child !== null && child !== undefined && child !== false)
}

/**
 * @param {HTMLElement} node
 * @param {string} name
 * @param {string} value
 */
function setAttribute(node, name, value) {
  // The page's content security policy forbids the attribute, and allows the property.
  if (name === 'style') node.style.cssText = value
  else node.setAttribute(name, value)
}

/**
 * Finds an element of the document.
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function byId(id, kind) {
  const node = document.getElementById(id)
  if (!(node instanceof kind)) throw new Error(`#${id} is no ${kind.name}`)
  return node
}

/**
 * Makes `parent` hold `children`. Nodes that are already there stay, and with them focus, selection and scrolling.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function render(parent, children) {
  const wanted = present(children).map((child) => (typeof child === 'string' ? new Text(child) : child))
  const existing = byIdentity([...parent.childNodes])
  const replacements = byIdentity(wanted)
  for (const [identity, node] of existing) {
    if (!replacements.has(identity)) parent.removeChild(node)
  }
  let next = parent.firstChild
  for (const [identity, replacement] of replacements) {
    const node = existing.get(identity) ?? replacement
    if (node !== replacement) update(node, replacement)
    if (node === next) next = next.nextSibling
    else parent.insertBefore(node, next)
  }
}

/**
 * Names each node by its tag and key, and by its place among those that share both.
 * @param {Node[]} nodes
 */
function byIdentity(nodes) {
  /** @type {Map<string, number>} */
  const counts = new Map()
  return new Map(
    nodes.map((node) => {
      const name = `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ''}`
      const count = counts.get(name) ?? 0
      counts.set(name, count + 1)
      return [`${count} ${name}`, node]
    }),
  )
}

/**
 * @param {Node} node
 * @param {Node} replacement
 */
function update(node, replacement) {
  if (!(node instanceof HTMLElement && replacement instanceof HTMLElement)) {
    if (node.nodeValue !== replacement.nodeValue) node.nodeValue = replacement.nodeValue
    return
  }
  for (const name of node.getAttributeNames()) {
    if (!replacement.hasAttribute(name)) node.removeAttribute(name)
  }
  for (const { name, value } of replacement.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value)
  }
  node.onclick = replacement.onclick
  render(node, [...replacement.childNodes])
}

/**
 * Returns a test of whether the user is at work inside `node`: pointing, selecting, or moving by keyboard. A live
 * list takes no new rows meanwhile, since they would push the user's row away.
 * @param {HTMLElement} node
 */
export function watchAttention(node) {
  let pointedAt = -Infinity
  node.addEventListener('pointermove', () => {
    pointedAt = performance.now()
  })
  return () => {
    const selection = getSelection()
    const hasSelection = selection?.isCollapsed === false && node.contains(selection.anchorNode)
    const isPointedAt = node.matches(':active') || performance.now() - pointedAt < POINTER_REST_MS
    return hasSelection || isPointedAt || node.querySelector(':focus-visible') !== null
  }
}
