import { Admin } from './admin'
import { LowmarkError } from './errors'
import { type Addresses, Server } from './server'
import type { AdminOptions, BrokerOptions } from './types'

/** A broker of one's own. It ends with `stop`, or with this process. */
export class Broker extends Admin {
  /** Every broker's `host:port`, in order of id, joined by commas. */
  readonly bootstrapServers: string
  /** The same as a list, as KafkaJS takes it. */
  readonly brokers: string[]
  readonly registryUrl: string
  /** The `host:port` of the gRPC service. */
  readonly rpcAddress: string
  /** The variables that `lowmark run` would give a child process. */
  readonly env: Record<'KAFKA_BOOTSTRAP_SERVERS' | 'SCHEMA_REGISTRY_URL' | 'LOWMARK_RPC' | 'LOWMARK_ADMIN', string>
  readonly pid: number
  readonly #server: Server

  /** @internal */
  constructor(server: Server, addresses: Addresses, options: AdminOptions) {
    super(addresses.admin, options)
    this.#server = server
    this.pid = server.pid
    this.bootstrapServers = addresses.kafka
    this.brokers = addresses.kafka.split(',')
    this.registryUrl = addresses.registry
    this.rpcAddress = addresses.rpc
    this.env = {
      KAFKA_BOOTSTRAP_SERVERS: addresses.kafka,
      SCHEMA_REGISTRY_URL: addresses.registry,
      LOWMARK_RPC: addresses.rpc,
      LOWMARK_ADMIN: addresses.admin,
    }
  }

  /** What the broker has logged so far. */
  get log(): string {
    return this.#server.log
  }

  /** Stops the broker and removes its temporary folder. Rejects if it had crashed. */
  stop(): Promise<void> {
    this.http.isClosed = true
    return this.#server.stop()
  }
}

/** Starts a broker on free loopback ports. It plays Kafka 4.4, unless `--kafka-version` says otherwise. */
export async function start(options: BrokerOptions = {}): Promise<Broker> {
  const { topics = [], brokers, settings = {}, dataDir, flags = [], auth, ca, ...unknown } = options
  for (const name of Object.keys(unknown)) throw new LowmarkError(`start() has no option ${name}`)
  const named = Array.isArray(topics) ? topics : Object.entries(topics).map(([name, count]) => `${name}:${count}`)
  const server = new Server([
    ...named.map((topic) => `--topic=${topic}`),
    ...Object.entries(settings).map(([name, value]) => `--set=${name}=${value}`),
    ...(brokers === undefined ? [] : [`--brokers=${brokers}`]),
    ...(dataDir === undefined ? [] : [`--data-dir=${dataDir}`]),
    ...flags,
  ])
  return new Broker(server, await server.ready(), { auth, ca })
}
