//! The accept loop of every listener.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

/// The pause after a failed accept, which would fail again at once while the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Hands each new connection to `serve`, until the future is dropped. `serve` refuses one by returning the reason.
pub async fn accept_connections(
    listener: TcpListener,
    mut serve: impl FnMut(TcpStream, SocketAddr) -> Result<(), String>,
) {
    // A run of failures is logged once, however many connections it turns away.
    let mut has_warned = false;
    loop {
        let outcome = match listener.accept().await {
            Ok((socket, peer)) => serve(socket, peer).map_err(|reason| format!("{reason}; the first was from {peer}")),
            Err(error) => {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                Err(error.to_string())
            }
        };
        if let Err(reason) = &outcome
            && !has_warned
        {
            let port = listener.local_addr().map_or(0, |address| address.port());
            tracing::warn!("refusing connections to port {port}: {reason}");
        }
        has_warned = outcome.is_err();
    }
}
