// A client for `lowmark lab run`, on @platformatic/kafka. It needs Node 22.
const { Consumer, Producer } = require('@platformatic/kafka')

const { KAFKA_BOOTSTRAP_SERVERS, LAB_ROLE, LAB_TOPIC, LAB_GROUP, LAB_RESET, LAB_COUNT } = process.env
const UNSUPPORTED = 77
const READ_COMMITTED = 1
const common = { clientId: 'lab', bootstrapBrokers: KAFKA_BOOTSTRAP_SERVERS.split(',') }

async function consume() {
  const consumer = new Consumer({ ...common, groupId: LAB_GROUP })
  const stream = await consumer.consume({
    topics: [LAB_TOPIC],
    mode: 'committed',
    fallbackMode: LAB_RESET === 'none' ? 'fail' : LAB_RESET,
    isolationLevel: READ_COMMITTED,
  })
  for await (const { partition, offset } of stream) console.log(`${partition} ${offset}`)
}

async function produce() {
  if (process.env.LAB_TRANSACTIONAL_ID) process.exit(UNSUPPORTED)
  const producer = new Producer({ ...common, idempotent: true, requestTimeout: 10_000 })
  for (let value = 0; value < Number(LAB_COUNT); value++) {
    await producer.send({ messages: [{ topic: LAB_TOPIC, value: Buffer.from(String(value)) }] })
    console.log(String(value))
  }
  await producer.close()
}

const roles = { consume, produce }
roles[LAB_ROLE]().catch((error) => {
  if (error.findBy?.('apiId', 'OFFSET_OUT_OF_RANGE')) console.log('ERROR offset_out_of_range')
  console.error(error.message)
  process.exit(1)
})
