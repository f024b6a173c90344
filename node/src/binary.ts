import { LowmarkError } from './errors'

/** The program that `LOWMARK_BIN` names, or else the binary in this platform's package. */
export function findBinary(): string {
  if (process.env.LOWMARK_BIN) return process.env.LOWMARK_BIN
  const name = `lowmark-${process.platform}-${process.arch}`
  try {
    return require.resolve(`${name}/lowmark`)
  } catch (cause) {
    throw new LowmarkError(`the package ${name} is missing: install it, or set LOWMARK_BIN`, { cause })
  }
}

/** The binary's environment. It plays Kafka 4.4 unless it is told otherwise. */
export function binaryEnv(): NodeJS.ProcessEnv {
  return { LOWMARK_KAFKA_VERSION: '4.4', ...process.env }
}
