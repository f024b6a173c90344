import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { test } from 'node:test'
import { promisify } from 'node:util'
import { Kafka, logLevel } from 'kafkajs'
import { start, withBroker } from 'lowmark'

const run = promisify(execFile)

test('a truncated offset is out of range', async () => {
  const broker = await start({ topics: { orders: 1 } })
  const producer = new Kafka({ brokers: broker.brokers, logLevel: logLevel.NOTHING }).producer()
  await producer.connect()
  await producer.send({ topic: 'orders', messages: [{ value: 'a' }, { value: 'b' }, { value: 'c' }] })
  await producer.disconnect()
  assert.equal(await broker.truncate('orders', 0, 2), 2)
  const env = { ...process.env, ...broker.env }
  const consume = run('npx', ['--offline', 'lowmark', 'consume', 'orders', '--offset', '1'], { env })
  await assert.rejects(consume, { code: 1, stderr: /offset_out_of_range/ })

  await broker.stop()
  assert.throws(() => process.kill(broker.pid, 0), { code: 'ESRCH' })
  await assert.rejects(broker.health(), /has been stopped/)
})

test('a broker says why it did not start', async () => {
  await assert.rejects(start({ settings: { 'no.such': 1 } }), /did not start.*no\.such/)
  // @ts-expect-error: the types catch it too.
  await assert.rejects(start({ topic: 'orders' }), /no option topic/)
})

test('a broker that is forgotten does not keep the process alive', async () => {
  const { stdout } = await run(process.execPath, ['-e', "require('lowmark').start().then(() => console.log('up'))"])
  assert.equal(stdout, 'up\n')
})

test('a failed test shows the findings and the groups', async () => {
  const failing = withBroker({ topics: ['orders'] }, async (broker) => {
    await broker.append('orders', 0, 2, { transaction: 'open' })
    await broker.setOffsets('billing', [{ topic: 'orders', partition: 0, offset: 0 }])
    assert.fail('nothing arrived')
  })
  await assert.rejects(failing, /nothing arrived.*open_transaction.*"billing": Empty, 0 members, lag 2/s)
})

test('so does one that hangs, or whose rule never fired', async () => {
  await assert.rejects(
    withBroker({ timeoutMs: 1 }, () => new Promise(() => {})),
    /did not end within 1 ms\nFindings:/,
  )
  await assert.rejects(
    withBroker({}, (broker) => broker.fault({ api: 'Fetch', action: 'hold' })),
    /never fired.*Findings:/s,
  )
})
