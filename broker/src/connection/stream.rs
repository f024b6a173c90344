//! The socket under a connection, plain or TLS.

use std::io;

use bytes::BufMut;
use lowmark_cluster::Extent;
use lowmark_net::security::Security;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Closed;

pub(super) enum Stream {
    Plain(TcpStream),
    Tls(Box<tokio_rustls::server::TlsStream<TcpStream>>),
}

impl Stream {
    pub async fn accept(socket: TcpStream, security: &Security) -> Result<Self, Closed> {
        socket.set_nodelay(true)?;
        let Some(acceptor) = security.tls_acceptor() else { return Ok(Self::Plain(socket)) };
        match Box::pin(acceptor.accept(socket)).await {
            Ok(stream) => Ok(Self::Tls(Box::new(stream))),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(Closed::ByClient),
            Err(error) => Err(Closed::Refused(format!("the TLS handshake failed: {error}"))),
        }
    }

    /// The certificate that the client showed, in DER.
    pub fn peer_certificate(&self) -> Option<&[u8]> {
        let Self::Tls(stream) = self else { return None };
        Some(stream.get_ref().1.peer_certificates()?.first()?)
    }

    pub async fn read(&mut self, buffer: &mut impl BufMut) -> io::Result<usize> {
        match self {
            Self::Plain(socket) => socket.read_buf(buffer).await,
            Self::Tls(stream) => stream.read_buf(buffer).await,
        }
    }

    /// Waits until a read may find bytes. False if there is no telling, as under TLS, which has a buffer of its own.
    pub async fn wait_for_bytes(&self) -> io::Result<bool> {
        match self {
            Self::Plain(socket) => socket.readable().await.map(|()| true),
            Self::Tls(_) => Ok(false),
        }
    }

    /// Ends if the client closes without sending anything more.
    pub async fn hung_up(&self) {
        let socket = match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => stream.get_ref().0,
        };
        if socket.peek(&mut [0]).await.is_ok_and(|count| count > 0) {
            std::future::pending().await
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.write_all(bytes).await,
            Self::Tls(stream) => {
                stream.write_all(bytes).await?;
                stream.flush().await
            }
        }
    }

    /// Sends `head` and then the extent straight from the page cache. False, with nothing sent, where that cannot be done.
    #[cfg(target_os = "linux")]
    pub async fn send_file(&mut self, head: &[u8], extent: &Extent) -> io::Result<bool> {
        let Self::Plain(socket) = &*self else { return Ok(false) };
        let Some(file) = extent.os_file().map_err(io::Error::other)? else { return Ok(false) };
        super::sendfile::send(socket, head, file, extent).await.map(|()| true)
    }

    #[cfg(not(target_os = "linux"))]
    pub async fn send_file(&mut self, _head: &[u8], _extent: &Extent) -> io::Result<bool> {
        Ok(false)
    }
}
