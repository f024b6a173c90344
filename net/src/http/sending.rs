//! Tells when a reply has left.

use bytes::Bytes;
use tokio::sync::oneshot;

struct Watched<T> {
    bytes: Bytes,
    _held: T,
    _sent: oneshot::Sender<()>,
}

impl<T> AsRef<[u8]> for Watched<T> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Returns the same bytes, and a receiver that wakes once hyper has written and dropped them. `held` lives until then.
pub fn watch_sending<T: Send + 'static>(bytes: Bytes, held: T) -> (Bytes, oneshot::Receiver<()>) {
    let (sent, is_sent) = oneshot::channel();
    (Bytes::from_owner(Watched { bytes, _held: held, _sent: sent }), is_sent)
}
