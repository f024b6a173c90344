// NestJS as its manual sets it up, less the decorator syntax. CURED=1 adds the settings that docs/check.md names.
require("reflect-metadata");
const { Controller, Module } = require("@nestjs/common");
const { NestFactory } = require("@nestjs/core");
const { ClientKafka, EventPattern, Transport } = require("@nestjs/microservices");
const { lastValueFrom } = require("rxjs");

const isCured = Boolean(process.env.CURED);
const client = { brokers: [process.env.KAFKA_BOOTSTRAP_SERVERS] };
const kafka = new ClientKafka({ client, producerOnlyMode: true });

class Orders {
  /** @param {{ order?: string, cents?: number } | null} order */
  async invoice(order) {
    if (!order?.order) {
      return;
    }
    const sent = kafka.emit("invoices", { order: order.order, due: order.cents });
    if (isCured) {
      await lastValueFrom(sent);
    }
  }
}
EventPattern("orders")(Orders.prototype, "invoice", Object.getOwnPropertyDescriptor(Orders.prototype, "invoice"));
Controller()(Orders);

class App {}
Module({ controllers: [Orders] })(App);

async function main() {
  await kafka.connect();
  const options = { client, consumer: { groupId: "invoicer" }, subscribe: { fromBeginning: isCured } };
  const app = await NestFactory.createMicroservice(App, { transport: Transport.KAFKA, options });
  await app.listen();
  if (isCured) {
    app.status.subscribe((/** @type {string} */ status) => status === "crashed" && process.exit(1));
  }
}

main();
