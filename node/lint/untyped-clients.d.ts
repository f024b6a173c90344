// The examples import Kafka clients that are not installed beside them. Those imports have no types.
declare module '*'
