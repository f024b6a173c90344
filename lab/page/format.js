// Numbers, times and names as text.

/** @param {number} number */
export const figure = (number) => number.toLocaleString('en-US')

/**
 * @param {string | null} topic
 * @param {number | null} partition
 */
export const placeName = (topic, partition) => (partition === null ? (topic ?? '') : `${topic}/${partition}`)

/**
 * @param {number} amount
 * @param {Record<string, number>} units in rising order
 */
function inUnits(amount, units) {
  const sizes = Object.entries(units)
  const [name, size] = sizes.findLast(([, size]) => amount >= size) ?? sizes[0]
  return `${Number((amount / size).toFixed(1))} ${name}`
}

/** @param {number} bytes */
export const byteSize = (bytes) => inUnits(bytes, { B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 })

/** @param {number} ms */
export const duration = (ms) => inUnits(ms, { ms: 1, s: 1e3, min: 6e4, h: 36e5, d: 864e5 })

/** @param {number} ms */
export function utcTime(ms) {
  const date = new Date(ms)
  return ms < 0 || Number.isNaN(date.getTime()) ? String(ms) : date.toISOString().replace('T', ' ').slice(0, -1)
}
