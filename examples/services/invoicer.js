// Turns orders into invoices, at least once, with kafkajs. MISTAKE plants one of the bugs named below.
const { Kafka, logLevel } = require("kafkajs");

const mistake = process.env.MISTAKE;
const kafka = new Kafka({ brokers: [process.env.KAFKA_BOOTSTRAP_SERVERS ?? ""], logLevel: logLevel.ERROR });
const consumer = kafka.consumer({ groupId: "invoicer", maxWaitTimeInMs: 500 });
const producer = kafka.producer(mistake === "dead-letter-at-once" ? { retry: { retries: 0 } } : {});

/** @param {Buffer | null} value */
function readOrder(value) {
  try {
    return JSON.parse(String(value));
  } catch {
    return null;
  }
}

/** @param {{ message: { key: Buffer | null, value: Buffer | null } }} payload */
async function eachMessage({ message }) {
  const order = readOrder(message.value);
  if (order === null) {
    return;
  }
  const invoice = { key: order.order, value: JSON.stringify({ order: order.order, due: order.cents }) };
  const sent = producer.send({ topic: "invoices", messages: [invoice] });
  if (mistake === "no-await") {
    sent.catch(console.error);
  } else if (mistake === "dead-letter-at-once") {
    await sent.catch(() => producer.send({ topic: "orders.dlq", messages: [{ value: message.value }] }));
  } else {
    await sent;
  }
}

async function main() {
  // kafkajs gives up on an error that it does not retry, and only says so here.
  consumer.on(consumer.events.CRASH, () => {
    if (mistake === "ignore-crash") {
      setInterval(() => console.log("healthy"), 1000);
    } else {
      process.exit(1);
    }
  });
  await producer.connect();
  await consumer.connect();
  await consumer.subscribe({ topic: "orders", fromBeginning: mistake !== "not-from-beginning" });
  await consumer.run({ eachMessage });
}

main();
