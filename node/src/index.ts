// A Kafka-compatible broker to test against. `start` and `withBroker` run one, and `Admin` controls one that runs.
export { Admin, type Fault } from './admin'
export { findBinary } from './binary'
export { type Broker, start } from './broker'
export { AdminError, FaultNeverFired, LowmarkError, TimeoutError } from './errors'
export { type TestOptions, withBroker } from './testing'
export type * from './types'
