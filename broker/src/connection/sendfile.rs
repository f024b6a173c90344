//! Record bytes from the page cache to a socket, without a copy.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::sync::Arc;

use lowmark_cluster::Extent;
use rustix::net::SendFlags;
use tokio::io::Interest;
use tokio::net::TcpStream;

/// Sends `head`, and then `extent`, which lies in `file`.
pub(super) async fn send(socket: &TcpStream, mut head: &[u8], file: Arc<File>, extent: &Extent) -> io::Result<()> {
    while !head.is_empty() {
        let send = || Ok(rustix::net::send(socket, head, SendFlags::MORE | SendFlags::NOSIGNAL)?);
        head = &head[socket.async_io(Interest::WRITABLE, send).await?..];
    }
    let mut unsent = extent.position()..extent.position() + extent.size_bytes() as u64;
    // While a worker sends, no other may be watching the sockets. The copy stays valid if this task is cancelled.
    if extent.is_cold()
        && let Ok(copy) = socket.as_fd().try_clone_to_owned()
    {
        let file = file.clone();
        let send = move || {
            // The loop below waits for a full socket, and meets any other error again.
            let _ = send_some(copy, &file, &mut unsent);
            unsent
        };
        unsent = tokio::task::spawn_blocking(send).await?;
    }
    while !unsent.is_empty() {
        socket.async_io(Interest::WRITABLE, || send_some(socket, &file, &mut unsent)).await?;
    }
    Ok(())
}

/// Sends what the socket takes at once, and leaves the rest in `unsent`.
fn send_some(socket: impl AsFd, file: &File, unsent: &mut Range<u64>) -> io::Result<()> {
    let count = (unsent.end - unsent.start) as usize;
    match rustix::fs::sendfile(socket, file, Some(&mut unsent.start), count)? {
        0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "a segment file is shorter than its log")),
        _ => Ok(()),
    }
}
