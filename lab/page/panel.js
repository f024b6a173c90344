// Keeping one part of the page fresh. Each has a request of its own, so that a slow one holds up no other.

import { call, messageOf, Silence, withQuery } from './api.js'
import { element, render } from './dom.js'
import { followView } from './view.js'

const REFRESH_MS = 1000
/** A slow answer is asked for less often: after this many times as long as it took, within a bound. */
const REST_FACTOR = 4
const LONGEST_REST_FACTOR = 3

/**
 * @template Data
 * @typedef {object} Options
 * @property {HTMLElement} node
 * @property {() => string | null} source Returns the path of what the view asks for, or null for nothing.
 * @property {(data: Data) => import('./dom.js').Child[]} draw
 * @property {(shown: Data) => Record<string, string | number | null>} [again] Adds to the query of a refresh.
 * @property {(data: Data, shown: Data) => Data} [merge] Combines a refresh with what is on screen.
 * @property {(message: string) => void} [onFailure]
 * @property {number} [refreshMs]
 */

/** @type {(() => void)[]} */
const refreshers = []

/** Asks for everything again, after the user has changed something in the broker. */
export function refreshAll() {
  for (const refresh of refreshers) refresh()
}

/** Resolves once no mouse button is down. A click would be lost if its target moved between press and release. */
let pointerReleased = Promise.resolve()
addEventListener('pointerdown', () => {
  pointerReleased = new Promise((resolve) => {
    const release = () => setTimeout(resolve)
    addEventListener('pointerup', release, { once: true })
    // A menu or a drag can swallow the release.
    setTimeout(release, REFRESH_MS)
  })
})
addEventListener('visibilitychange', refreshAll)

/**
 * @template Data
 */
export class Panel {
  /**
   * What is on screen. It always answers the view's present question.
   * @type {Data | null}
   */
  data = null
  /** @type {string | null} */
  #path = null
  #options
  #request = new AbortController()
  #timer = 0

  /** @param {Options<Data>} options */
  constructor(options) {
    this.#options = options
    refreshers.push(() => this.refresh())
    // Deferred, so that the options may refer to the panel.
    queueMicrotask(() => {
      followView(() => {
        if (options.source() !== this.#path) this.refresh()
      })
    })
  }

  async refresh() {
    const { node, source, refreshMs = REFRESH_MS } = this.#options
    this.#request.abort()
    clearTimeout(this.#timer)
    const path = source()
    if (path !== this.#path) {
      this.#path = path
      this.data = null
      node.ariaBusy = String(path !== null)
    }
    if (path === null) return render(node, [])
    if (document.hidden) return
    this.#request = new AbortController()
    const { signal } = this.#request
    const began = performance.now()
    await this.#load(path, signal)
    if (signal.aborted) return
    const rest = Math.min(REST_FACTOR * (performance.now() - began), LONGEST_REST_FACTOR * refreshMs)
    this.#timer = setTimeout(() => this.refresh(), Math.max(rest, refreshMs))
  }

  /**
   * @param {string} path
   * @param {AbortSignal} signal
   */
  async #load(path, signal) {
    const { node, draw, again, merge, onFailure } = this.#options
    const shown = this.data
    let isStale = false
    try {
      const data = await call('GET', shown && again ? withQuery(path, again(shown)) : path, { signal })
      await pointerReleased
      if (signal.aborted) return
      // Null says that nothing has changed.
      if (data !== null) {
        const merged = shown && merge ? merge(data, shown) : data
        this.data = merged
        render(node, draw(merged))
      }
    } catch (error) {
      if (signal.aborted) return
      // While the broker is silent, its last answer to the same question stays, dimmed.
      isStale = error instanceof Silence && shown !== null
      if (!isStale) {
        this.data = null
        render(node, [element('p', { class: 'remark bad' }, messageOf(error))])
      }
      onFailure?.(messageOf(error))
    }
    node.ariaBusy = 'false'
    node.classList.toggle('stale', isStale)
  }
}
