// Showing what a record holds, in a row of the list and in its own dialog.

import { byteSize } from './format.js'
import { viewed } from './view.js'
import { link, showSchema, styled } from './widgets.js'

/** @import { Content, LogRecord } from './replies.js' */

const STATUS_LABELS = {
  aborted: 'aborted',
  unstable: 'not yet stable',
  unreplicated: 'above the watermark',
}

/** @param {Content | null} content */
export function contentText(content) {
  if (content === null) return styled('faint', 'null')
  const { text, is_binary, number, is_cut, size_bytes } = content
  return styled(
    'text',
    is_binary && styled('faint', 'bytes '),
    size_bytes === 0 ? styled('faint', 'empty') : text,
    number !== null && styled('faint', ` = ${number}`),
    is_cut && styled('faint', ` … ${byteSize(size_bytes)} in all`),
  )
}

/**
 * The link to the schema that decoded a key or value, or the reason why none did.
 * @param {LogRecord} record
 * @param {'key' | 'value'} part
 */
export function decoding(record, part) {
  const { error, schema_id } = record[part] ?? {}
  if (error) return styled('cause bad', `Not decoded: ${error}`)
  return schema_id ? link(`schema ${schema_id}`, () => showSchema(schema_id, `${viewed('topic')}-${part}`)) : null
}

/** @param {LogRecord} record */
export function badge({ marker, status }) {
  if (marker) return styled('badge', `${marker} marker`)
  return status && styled(`badge is-${status}`, STATUS_LABELS[status])
}

/** @param {[Content, Content | null]} header */
export const headerLine = ([name, value]) => styled('header', contentText(name), ': ', contentText(value))

/** @param {LogRecord} record */
export function producerName({ producer_id, transactional }) {
  return producer_id === null ? '' : `${producer_id}${transactional ? ' · transactional' : ''}`
}
