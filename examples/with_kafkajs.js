// A client for `lowmark lab run`, on kafkajs.
const { Kafka, logLevel } = require('kafkajs')

const { KAFKA_BOOTSTRAP_SERVERS, LAB_ROLE, LAB_TOPIC, LAB_GROUP, LAB_RESET, LAB_COUNT } = process.env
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
  for (let value = 0; value < Number(LAB_COUNT); value++) {
    await producer.send({ topic: LAB_TOPIC, messages: [{ value: `${value}` }] })
    console.log(`${value}`)
  }
  await producer.disconnect()
}

const roles = { consume, produce }
roles[LAB_ROLE]().catch((error) => {
  console.error(error)
  process.exit(1)
})
