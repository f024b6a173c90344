/** The broker could not be found, started or reached. */
export class LowmarkError extends Error {
  override name = 'LowmarkError'
}

/** The admin API refused a request. The message names the field at fault. */
export class AdminError extends LowmarkError {
  override name = 'AdminError'

  /** @param status 400 for a wrong request, 404 for what does not exist, 409 for what the state does not allow */
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(`${message} (HTTP ${status})`)
  }
}

/** What a test waited for did not happen. The message ends with the broker's findings. */
export class TimeoutError extends LowmarkError {
  override name = 'TimeoutError'
}

/** A rule met no request, so the test did not prove what it was written to prove. */
export class FaultNeverFired extends LowmarkError {
  override name = 'FaultNeverFired'
}
