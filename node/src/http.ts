// JSON over HTTP, straight to the broker. Names are camelCase on this side, and snake_case on the wire.
import http from 'node:http'
import https from 'node:https'
import { text } from 'node:stream/consumers'
import { AdminError, LowmarkError } from './errors'
import type { AdminOptions } from './types'

/** How long a reply may take, on top of any wait that the request asks for. */
const PATIENCE_MS = 60_000
/** What these fields hold is the user's own, and keeps its names. */
const VERBATIM = new Set(['configs', 'key', 'value'])

const toSnakeCase = (name: string) => name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`)
const toCamelCase = (name: string) => name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase())

function renamed(json: unknown, rename: (name: string) => string): unknown {
  if (Array.isArray(json)) return json.map((item) => renamed(item, rename))
  if (json === null || typeof json !== 'object') return json
  const fields = Object.entries(json).filter(([, value]) => value !== undefined)
  return Object.fromEntries(
    fields.map(([name, value]) => [rename(name), VERBATIM.has(name) ? value : renamed(value, rename)]),
  )
}

function statedError(body: string): string {
  try {
    return JSON.parse(body).error ?? body
  } catch {
    return body
  }
}

export class Http {
  /** Once our broker has stopped, its port may be another's. */
  isClosed = false
  readonly url: string
  readonly #options: AdminOptions

  constructor(url: string, options: AdminOptions) {
    this.url = (url.includes('://') ? url : `http://${url}`).replace(/\/+$/, '')
    this.#options = options
  }

  get<T>(path: string, query: object = {}): Promise<T> {
    return this.#json('GET', path, query)
  }

  post<T>(path: string, body: object = {}): Promise<T> {
    return this.#json('POST', path, {}, JSON.stringify(renamed(body, toSnakeCase)))
  }

  delete<T>(path: string, query: object = {}): Promise<T> {
    return this.#json('DELETE', path, query)
  }

  async text(method: string, path: string, query: object = {}, body?: string): Promise<string> {
    if (this.isClosed) throw new LowmarkError('the broker has been stopped')
    const url = new URL(this.url + path)
    url.search = new URLSearchParams(renamed(query, toSnakeCase) as Record<string, string>).toString()
    const { auth, ca } = this.#options
    const signal = AbortSignal.timeout(PATIENCE_MS + Number(url.searchParams.get('timeout_ms')))
    const { request } = url.protocol === 'https:' ? https : http
    const [status, reply] = await new Promise<[number, string]>((resolve, reject) => {
      const onReply = (message: http.IncomingMessage) =>
        text(message).then((content) => resolve([message.statusCode ?? 0, content]), reject)
      request(url, { method, auth, ca, signal, agent: false }, onReply).on('error', reject).end(body)
    }).catch((cause) => {
      throw new LowmarkError(`no answer from the admin API at ${this.url}: ${cause.message}`, { cause })
    })
    if (status >= 400) throw new AdminError(statedError(reply), status)
    return reply
  }

  async #json<T>(method: string, path: string, query: object, body?: string): Promise<T> {
    return renamed(JSON.parse(await this.text(method, path, query, body)), toCamelCase) as T
  }
}
