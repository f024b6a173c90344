//! Runs recursive work on a stack of known size, and turns a parser's panic into an error.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use crate::SchemaError;
use crate::error::brief;

/// Room for the deepest work that the limits allow, which takes up to 64 MiB in an unoptimised build. Only the pages
/// touched take memory, but all count against a cap on address space.
const STACK_BYTES: usize = if cfg!(debug_assertions) { 128 << 20 } else { 64 << 20 };
/// How many such stacks the process holds at once. Further work waits for its turn.
const MAX_STACKS: usize = 2;

static STACKS_IN_USE: Mutex<usize> = Mutex::new(0);
static STACK_FREED: Condvar = Condvar::new();

thread_local! {
    static IS_ISOLATED: Cell<bool> = const { Cell::new(false) };
}

struct Turn;

impl Turn {
    fn wait() -> Self {
        let in_use = STACKS_IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        *STACK_FREED.wait_while(in_use, |in_use| *in_use == MAX_STACKS).unwrap_or_else(PoisonError::into_inner) += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *STACKS_IN_USE.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        STACK_FREED.notify_one();
    }
}

pub(crate) fn isolate<T: Send>(work: impl FnOnce() -> Result<T, SchemaError> + Send) -> Result<T, SchemaError> {
    // Nested work that waited for a second turn could wait for ever.
    if IS_ISOLATED.get() {
        return work();
    }
    let _turn = Turn::wait();
    thread::scope(|scope| {
        thread::Builder::new()
            .name("lowmark-schema".to_owned())
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || {
                IS_ISOLATED.set(true);
                work()
            })
            .map_err(|error| SchemaError::Unavailable(error.to_string()))?
            .join()
            .map_err(|panic| SchemaError::Internal(brief(panic_message(panic.as_ref()))))?
    })
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("the parser panicked")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        let outcome: Result<(), _> = isolate(|| panic!("index {} out of range", 7));
        assert_eq!(outcome, Err(SchemaError::Internal("index 7 out of range".to_owned())));
    }
}
