import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Socket } from 'node:net'
import { createInterface } from 'node:readline'
import { binaryEnv, findBinary } from './binary'
import { LowmarkError } from './errors'

export interface Addresses {
  kafka: string
  rpc: string
  registry: string
  admin: string
}

/** A `lowmark serve` that cannot outlive this process: it stops when its stdin closes. */
export class Server {
  log = ''
  readonly #child: ChildProcessWithoutNullStreams
  readonly #ended: Promise<number | string>

  constructor(flags: string[]) {
    // In a group of its own, a signal to ours leaves it alive to clean up.
    this.#child = spawn(findBinary(), ['serve', '--free-ports', '--json', '--stop-with-stdin', ...flags], {
      env: binaryEnv(),
      detached: true,
    })
    this.#child.stderr.setEncoding('utf8').on('data', (text) => {
      this.log += text
    })
    this.#ended = once(this.#child, 'close').then(
      ([code, signal]) => code ?? signal,
      (error) => error.message,
    )
  }

  get pid(): number {
    return this.#child.pid as number
  }

  async ready(): Promise<Addresses> {
    const line = once(createInterface(this.#child.stdout), 'line')
    const first = await Promise.race([line, this.#ended])
    if (!Array.isArray(first)) throw new LowmarkError(`lowmark did not start: ${this.log.trim() || first}`)
    // A broker that a test forgot to stop must not keep the process alive.
    for (const handle of this.#handles()) handle.unref()
    return JSON.parse(first[0])
  }

  async stop(): Promise<void> {
    for (const handle of this.#handles()) handle.ref()
    this.#child.stdin.destroy()
    const status = await this.#ended
    if (status !== 0) throw new LowmarkError(`lowmark ended with status ${status}:\n${this.log.trim()}`)
  }

  #handles(): { ref(): void; unref(): void }[] {
    const { stdin, stdout, stderr } = this.#child
    return [this.#child, stdin as Socket, stdout as Socket, stderr as Socket]
  }
}
