// Requests to the admin port.

/** A request is given up after this long, so that the next one can find a broker that has come back. */
const TIMEOUT_MS = 8000

/** The broker did not answer, as opposed to refusing. */
export class Silence extends Error {
  message = 'The broker does not answer.'
}

/**
 * Makes a path with a query, which leaves out what is null or empty.
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} query
 */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? '') !== '')
  return `${path}${path.includes('?') ? '&' : '?'}${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`
}

/** @param {string} topic */
export const topicPath = (topic) => `/v1/topics/${encodeURIComponent(topic)}`

/**
 * Returns the reply's JSON. A refusal is thrown, with the server's message.
 * @param {string} method
 * @param {string} path
 * @param {{ body?: object, signal?: AbortSignal }} [options]
 */
export async function call(method, path, { body, signal } = {}) {
  const timeout = AbortSignal.timeout(TIMEOUT_MS)
  const request = {
    method,
    body: JSON.stringify(body),
    signal: AbortSignal.any(signal ? [signal, timeout] : [timeout]),
  }
  let reply
  let json
  try {
    // Relative to the origin, since fetch refuses a base URL that holds credentials.
    reply = await fetch(location.origin + path, request)
    json = await reply.json()
  } catch {
    throw new Silence()
  }
  if (!reply.ok) throw new Error(json.error)
  return json
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error))
