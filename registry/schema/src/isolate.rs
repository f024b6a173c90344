//! Runs recursive work on a stack of known size, and turns a parser's panic into an error.

use std::any::Any;
use std::thread;

use crate::SchemaError;
use crate::error::brief;

/// Room for the deepest work that the limits allow, in an unoptimised build. Only the pages touched take memory.
const STACK_BYTES: usize = 128 << 20;

pub(crate) fn isolate<T: Send>(work: impl FnOnce() -> Result<T, SchemaError> + Send) -> Result<T, SchemaError> {
    thread::scope(|scope| {
        thread::Builder::new()
            .name("lowmark-schema".to_owned())
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(|error| SchemaError::Internal(format!("cannot start a thread: {error}")))?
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
