//! A TCP port that stays ours while nobody listens on it, so that a restart cannot lose it to another process.

use std::io;
use std::net::SocketAddr;

use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};

/// Connections that may wait to be accepted. The kernel lowers it to its own limit.
const BACKLOG: i32 = 4096;
/// Linux doubles it, which leaves room for the five requests of 1 MiB that a producer keeps in flight.
const RECEIVE_BUFFER_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    socket: Mutex<Option<Socket>>,
}

fn new_socket(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM, None)
}

/// The system's tuning is made for networks. Over loopback it only holds a sender back, at a cost in CPU time.
fn loopback_socket(address: SocketAddr) -> io::Result<Socket> {
    let mut socket = new_socket(address)?;
    let granted = socket.set_recv_buffer_size(RECEIVE_BUFFER_BYTES).and_then(|()| socket.recv_buffer_size());
    // A buffer whose size was set never grows, so a smaller one would be worse than the system's own.
    if !granted.is_ok_and(|bytes| bytes >= RECEIVE_BUFFER_BYTES) {
        socket = new_socket(address)?;
    }
    // Reno does not pace, as BBR does.
    #[cfg(target_os = "linux")]
    if let Err(error) = socket.set_tcp_congestion(b"reno") {
        tracing::debug!("{address} keeps the system's congestion control: {error}");
    }
    Ok(socket)
}

fn bound_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = if address.ip().is_loopback() { loopback_socket(address)? } else { new_socket(address)? };
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

impl Port {
    /// Binds and listens: from here on a client's connection waits rather than fails.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = bound_socket(address)?;
        socket.listen(BACKLOG)?;
        let address = socket.local_addr()?.as_socket().unwrap_or(address);
        Ok(Self { address, socket: Mutex::new(Some(socket)) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether a connection whose own end is `local` came in through this port.
    pub(crate) fn accepts_at(&self, local: SocketAddr) -> bool {
        let ip = self.address.ip();
        local.port() == self.address.port() && (ip.is_unspecified() || ip == local.ip())
    }

    /// A listener for the current runtime. Dropping it leaves the port listening.
    pub fn listener(&self) -> io::Result<tokio::net::TcpListener> {
        let mut held = self.socket.lock();
        let socket = match held.take() {
            Some(socket) => held.insert(socket),
            None => held.insert(bound_socket(self.address)?),
        };
        socket.listen(BACKLOG)?;
        tokio::net::TcpListener::from_std(socket.try_clone()?.into())
    }

    /// Refuses connections until the next [`Self::listener`]. Every listener must have been dropped.
    pub(crate) fn refuse_connections(&self) {
        let mut held = self.socket.lock();
        // A forked child holds a copy until it execs, so closing ours alone may not stop the listening.
        if let Some(socket) = held.take() {
            let _ = socket.shutdown(std::net::Shutdown::Both);
        }
        *held = bound_socket(self.address).ok();
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_loopback_connection_is_not_paced() {
        let port = Port::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let _client = std::net::TcpStream::connect(port.address()).unwrap();
        let listener = port.socket.lock().take().unwrap();
        listener.set_nonblocking(false).unwrap();
        let (accepted, _) = listener.accept().unwrap();
        assert!(accepted.tcp_congestion().unwrap().starts_with(b"reno"));
    }
}
