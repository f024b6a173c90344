// Calls every route, on the broker that tests/harness/tour.py has staged.
import assert from 'node:assert/strict'
import { writeFile } from 'node:fs/promises'
import { test } from 'node:test'
import { Admin, FaultNeverFired, TimeoutError } from 'lowmark'

const admin = new Admin(process.env.TOUR_ADMIN ?? assert.fail('TOUR_ADMIN is not set'))
const moment = { timeoutMs: 1 }

test('groups', async () => {
  assert.equal((await admin.waitForMembers('live/1', 1)).members[0].clientId, 'reader')
  await admin.waitForFetch('quiet', 0)
  assert.deepEqual(await admin.waitingRequests({ api: 'Produce' }), [])
  assert.equal((await admin.waitForRequests(1, { api: 'JoinGroup', clientId: 'reader' }))[0].group, 'live/1')
  assert.ok((await admin.why()).findings.some(({ kind }) => kind === 'open_transaction'))
  await admin.expireTransaction('open/1')
  await admin.rebalance('live/1')
  await admin.evict('live/1', { clientId: 'reader' })

  await admin.append('t', 0, ['a', { value: 'b' }])
  await admin.setOffsets('g', [{ topic: 't', partition: 0, offset: 1 }])
  assert.deepEqual((await admin.group('g')).partitions, [
    { topic: 't', partition: 0, committed: 1, startOffset: 0, endOffset: 2, lag: 1, memberId: null },
  ])
  assert.equal((await admin.groups())[0].lag, 1)
  await assert.rejects(admin.waitForLag('g', 0, moment), /t\/0: committed 1, end 2, lag 1/)
  assert.equal((await admin.resetOffsets('g', 't', new Date('2999-01-01')))[0].offset, 2)
  await admin.waitForLag('g')
  await admin.deleteOffsets('g', 't')
  await admin.deleteGroup('g')
  await assert.rejects(admin.group('g'), { name: 'AdminError', status: 404 })
  await assert.rejects(admin.waitForMembers('g', 1, moment), TimeoutError)
  await assert.rejects(admin.waitForRecords('absent', 1, moment), TimeoutError)
})

test('records', async () => {
  const schema = { type: 'record', name: 'Order', fields: [{ name: 'order_id', type: 'long' }] }
  await writeFile('order.avsc', `\uFEFF${JSON.stringify(schema)}`)
  assert.equal(await admin.registerSchema('typed', 'value', 'order.avsc'), 1)
  assert.equal((await admin.subjects())[0].schemaType, 'AVRO')
  await admin.produce('typed', [{ key: 'k', value: { order_id: 1 }, headers: { traceId: 'é' } }], { encode: true })
  await writeFile('orders.jsonl', '\uFEFF{"value": {"order_id": 2}}\r\n\r\n')
  assert.deepEqual(await admin.produceFile('typed', 'orders.jsonl', { encode: true }), [{ partition: 0, offset: 1 }])
  const [first] = await admin.waitForRecords<{ order_id: number }>('typed', 2)
  assert.deepEqual([first.key, first.value.order_id, first.headers], ['k', 1, [{ key: 'traceId', value: 'é' }]])

  const bytes = Buffer.from([0xff, 0])
  await admin.produce('raw', [{ key: bytes, value: null }, 'x'.repeat(5000)])
  const [tombstone] = await admin.read('raw')
  assert.deepEqual([tombstone.key, tombstone.value], [bytes, null])
  assert.equal((await admin.storedRecords('raw', 0))[1].value?.length, 5000)
  await admin.append('raw', 0, 2500, { codec: 'zstd', transaction: 'abort' })
  assert.equal((await admin.read('raw', { isolation: 'read_uncommitted' })).length, 2502)
  assert.equal((await admin.storedRecords('raw', 0))[2502].marker, 'abort')
})

test('logs', async () => {
  await admin.createTopic('c', { partitions: 1, configs: { 'cleanup.policy': 'compact' } })
  await admin.append('c', 0, [
    { key: 'k', value: 'old' },
    { key: 'k', value: 'new' },
  ])
  await admin.compact('c', 0)
  assert.equal((await admin.read('c'))[0].value, 'new')
  assert.deepEqual((await admin.topic('c')).configs, { 'cleanup.policy': 'compact' })
  assert.ok((await admin.topics()).some(({ name }) => name === 'c'))
  assert.equal(await admin.truncate('t', 0, 1), 1)
  assert.equal(await admin.holdWatermark('t', 0, false), 2)
  await admin.moveLeader('t', 0, 1)
  assert.equal((await admin.partition('t', 0)).leader, 1)
})

test('faults', async () => {
  const fault = await admin.fault({ api: 'Produce', action: 'error', error: 'NOT_ENOUGH_REPLICAS', clientId: 'x*' })
  assert.equal((await admin.faults())[0].clientId, 'x*')
  await assert.rejects(fault.waitForHits(1, moment), TimeoutError)
  await fault.remove({ drop: true })
  assert.equal(await fault.hits(), 0)
  await assert.rejects(admin.assertFaultsFired(), FaultNeverFired)
  await admin.fault({ api: 'registry', action: 'error', status: 503, share: 0.5, seed: 1, times: 0 })
  await admin.clearFaults()
  assert.equal((await admin.startChaos({ seed: 7, intervalMs: 3_600_000 })).seed, 7)
  assert.ok((await admin.chaos()).running)
  assert.equal((await admin.stopChaos()).steps.length, 1)
  await admin.setDisk({ fault: 'slow', delayMs: 1 })
  assert.deepEqual(await admin.disk(), { fault: 'slow', delayMs: 1 })
  await admin.setDisk({ fault: 'none' })
})

test('the cluster', async () => {
  await admin.moveCoordinator(0)
  await admin.stopBroker(1)
  assert.equal((await admin.cluster()).brokers[1].up, false)
  await admin.startBroker(1)
  await admin.advanceClock(1000)
  assert.equal((await admin.cluster()).advanceMs, 1000)
  assert.match(await admin.metrics(), /lowmark_broker_up/)
  await admin.health()
  await admin.reset({ keepClients: true })
  assert.deepEqual(await admin.read('raw'), [])
  await admin.assertFaultsFired()
})
