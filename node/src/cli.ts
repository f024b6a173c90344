#!/usr/bin/env node
// `npx lowmark`: runs the binary, passes signals on to it, and ends as it does.
import { spawn } from 'node:child_process'
import { constants } from 'node:os'
import { binaryEnv, findBinary } from './binary'

function fail(error: Error): never {
  console.error(`error: ${error.message}`)
  process.exit(1)
}

try {
  const child = spawn(findBinary(), process.argv.slice(2), { stdio: 'inherit', env: binaryEnv() })
  process.on('SIGTERM', () => child.kill('SIGTERM'))
  process.on('SIGHUP', () => child.kill('SIGHUP'))
  // A terminal sends Ctrl-C to the binary as well, and a second one would cut its clean-up short.
  process.on('SIGINT', () => process.stdin.isTTY || child.kill('SIGINT'))
  child.on('error', fail)
  child.on('exit', (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code))
} catch (error) {
  fail(error as Error)
}
