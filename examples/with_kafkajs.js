// A client for `lowmark lab run`, on kafkajs.
const { Kafka, logLevel } = require('kafkajs')

const { KAFKA_BOOTSTRAP_SERVERS, LAB_ROLE, LAB_TOPIC, LAB_GROUP, LAB_RESET, LAB_COUNT } = process.env
const { LAB_TRANSACTIONAL_ID, LAB_TRANSACTION_SIZE } = process.env
const VALUES = Array.from({ length: Number(LAB_COUNT) }, (_, value) => String(value))
const UNSUPPORTED = 77
const kafka = new Kafka({ brokers: KAFKA_BOOTSTRAP_SERVERS.split(','), logLevel: logLevel.ERROR })

async function consume() {
  // kafkajs always resets, to one end or the other.
  if (LAB_RESET === 'none') process.exit(UNSUPPORTED)
  const consumer = kafka.consumer({ groupId: LAB_GROUP, readUncommitted: false })
  await consumer.connect()
  await consumer.subscribe({ topic: LAB_TOPIC, fromBeginning: LAB_RESET === 'earliest' })
  await consumer.run({ eachMessage: async ({ partition, message }) => console.log(`${partition} ${message.offset}`) })
}

async function produce() {
  const producer = kafka.producer({ idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()
  for (const value of VALUES) {
    await producer.send({ topic: LAB_TOPIC, messages: [{ value }] })
    console.log(value)
  }
  await producer.disconnect()
}

async function transact() {
  const producer = kafka.producer({ transactionalId: LAB_TRANSACTIONAL_ID, idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()
  while (VALUES.length > 0) {
    const values = VALUES.slice(0, Number(LAB_TRANSACTION_SIZE))
    const transaction = await producer.transaction()
    try {
      await transaction.send({ topic: LAB_TOPIC, messages: values.map((value) => ({ value })) })
    } catch {
      await transaction.abort()
      continue
    }
    await transaction.commit()
    console.log(VALUES.splice(0, values.length).join('\n'))
  }
  await producer.disconnect()
}

const roles = { consume, produce: LAB_TRANSACTIONAL_ID ? transact : produce }
roles[LAB_ROLE]().catch((error) => {
  console.error(error)
  process.exit(1)
})
