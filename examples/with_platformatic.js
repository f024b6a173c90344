// A consumer for `lowmark lab run`, on @platformatic/kafka. It needs Node 22.
const { Consumer } = require('@platformatic/kafka')

const { KAFKA_BOOTSTRAP_SERVERS, LAB_ROLE, LAB_TOPIC, LAB_GROUP, LAB_RESET } = process.env
const UNSUPPORTED = 77
const READ_COMMITTED = 1

async function consume() {
  const bootstrapBrokers = KAFKA_BOOTSTRAP_SERVERS.split(',')
  const consumer = new Consumer({ clientId: 'lab', groupId: LAB_GROUP, bootstrapBrokers })
  const stream = await consumer.consume({
    topics: [LAB_TOPIC],
    mode: 'committed',
    fallbackMode: LAB_RESET === 'none' ? 'fail' : LAB_RESET,
    isolationLevel: READ_COMMITTED,
  })
  for await (const { partition, offset } of stream) console.log(`${partition} ${offset}`)
}

if (LAB_ROLE !== 'consume') process.exit(UNSUPPORTED)
consume().catch((error) => {
  if (error.findBy?.('apiId', 'OFFSET_OUT_OF_RANGE')) console.log('ERROR offset_out_of_range')
  console.error(error.message)
  process.exit(1)
})
