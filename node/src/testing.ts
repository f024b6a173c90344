import { setTimeout } from 'node:timers/promises'
import { type Broker, start } from './broker'
import { TimeoutError } from './errors'
import type { BrokerOptions } from './types'

export interface TestOptions extends BrokerOptions {
  /**
   * Fails the test after this long, with the broker's findings. Keep it below the test runner's own timeout, which
   * would end the test without them. By default there is none.
   */
  timeoutMs?: number
}

/**
 * Runs a test with a broker of its own, under any test runner. The test fails if one of its rules never fired, and a
 * failure shows the broker's findings, groups and latest requests.
 */
export async function withBroker<T>(options: TestOptions, test: (broker: Broker) => T | Promise<T>): Promise<T> {
  const { timeoutMs, ...brokerOptions } = options
  const broker = await start(brokerOptions)
  const ended = new AbortController()
  try {
    const result = await Promise.race([test(broker), expiry(broker, timeoutMs, ended.signal)])
    await broker.assertFaultsFired()
    return result
  } catch (error) {
    throw await explained(error, broker)
  } finally {
    ended.abort()
    await broker.stop()
  }
}

async function expiry(broker: Broker, timeoutMs: number | undefined, signal: AbortSignal): Promise<never> {
  if (timeoutMs === undefined) return new Promise(() => {})
  await setTimeout(timeoutMs, undefined, { signal })
  throw await broker.timedOut('the test did not end', { timeoutMs })
}

/** Runners differ in what they print of an error, so the report goes into a new one's message. */
async function explained(error: unknown, broker: Broker): Promise<unknown> {
  if (error instanceof TimeoutError) return error
  const report = await broker.why().then(
    (why) => why.report,
    (unreachable) => `${unreachable.message}\n${broker.log}`,
  )
  const { message = String(error), name = 'Error' } = Object(error)
  return Object.assign(new Error(`${message}\n${report}`, { cause: error }), { name })
}
