// kafkajs behind the common command line (see ../README.md). It reads only as a group member, so it has no `read`.
const { CompressionTypes, Kafka, Partitioners, logLevel } = require('kafkajs')

const [command, bootstrap, topic, ...rest] = process.argv.slice(2)
const kafka = new Kafka({
  brokers: bootstrap.split(','),
  connectionTimeout: 30000,
  logLevel: logLevel.WARN,
  logCreator: () => entry => console.error(JSON.stringify(entry.log)),
})
const emit = event => console.log(JSON.stringify(event))

async function produce(codec, acks, ...values) {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  await producer.send({
    topic,
    acks: Number(acks),
    compression: { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec],
    messages: values.map(value => ({ partition: 0, value })),
  })
  await producer.disconnect()
}

async function deleteRecords(offset) {
  const admin = kafka.admin()
  await admin.connect()
  await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset }] })
  await admin.disconnect()
}

async function group(groupId, reset) {
  const consumer = kafka.consumer({ groupId, heartbeatInterval: 100, maxWaitTimeInMs: 50 })
  consumer.on(consumer.events.REBALANCING, () => emit({ assigned: [] }))
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => emit({ assigned: payload.memberAssignment[topic] ?? [] }))
  process.on('SIGTERM', () => consumer.disconnect().then(() => process.exit(0)))
  await consumer.connect()
  await consumer.subscribe({ topics: [topic], fromBeginning: reset === 'earliest' })
  await consumer.run({
    eachMessage: async ({ partition, message: { offset, timestamp, value } }) =>
      emit({ partition, offset: Number(offset), timestamp: Number(timestamp), value: value.toString() }),
  })
}

const commands = { produce, delete: deleteRecords, group }
commands[command](...rest)
