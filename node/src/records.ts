// Records between Node's strings and Buffers and the admin API's JSON, which holds text or base64.
import type { NewRecord } from './types'

type Fields = Record<string, unknown>

const isBytes = (data: unknown): data is Uint8Array => ArrayBuffer.isView(data)

function put(name: string, data: unknown): Fields {
  return isBytes(data) ? { [`${name}Base64`]: Buffer.from(data).toString('base64') } : { [name]: data }
}

export function toWire(record: NewRecord | string | Uint8Array | null): Fields {
  if (record === null || typeof record === 'string' || isBytes(record)) return put('value', record)
  const { key, value, headers = [], ...others } = record
  const pairs = Array.isArray(headers) ? headers : Object.entries(headers).map(([key, value]) => ({ key, value }))
  return {
    ...others,
    ...put('key', key),
    ...put('value', value),
    headers: pairs.map((header) => ({ key: header.key, ...put('value', header.value) })),
  }
}

export function fromWire<T>({ keyBase64, valueBase64, ...record }: Fields): T {
  if (typeof keyBase64 === 'string') record.key = Buffer.from(keyBase64, 'base64')
  if (typeof valueBase64 === 'string') record.value = Buffer.from(valueBase64, 'base64')
  if (Array.isArray(record.headers)) record.headers = record.headers.map(fromWire)
  return record as T
}
