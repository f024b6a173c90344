//! The limit for any broker: a loop that moves the same bytes between a socket and a file, and checks nothing.
//!
//! It takes size-prefixed frames. A frame with bytes is appended to the file and acknowledged with zeros; an empty one
//! asks for the next stored frame, which goes out by sendfile.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;

use anyhow::Result;
use lowmark_broker::Port;

pub const NEXT_FRAME: [u8; 4] = [0; 4];
const ACKNOWLEDGEMENT_BYTES: usize = 64;

pub fn serve(port: u16, folder: &Path) -> Result<()> {
    // Its sockets are tuned as lowmark's are, or it would be no limit.
    let port = Port::bind((Ipv4Addr::LOCALHOST, port).into())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listener = runtime.block_on(async { port.listener()?.into_std() })?;
    listener.set_nonblocking(false)?;
    for socket in listener.incoming() {
        move_bytes(socket?, tempfile::tempfile_in(folder)?)?;
    }
    Ok(())
}

fn move_bytes(mut socket: TcpStream, mut file: File) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut acknowledgement = [0; 4 + ACKNOWLEDGEMENT_BYTES];
    acknowledgement[3] = ACKNOWLEDGEMENT_BYTES as u8;
    let (mut prefix, mut frame, mut stored, mut position) = ([0; 4], Vec::new(), VecDeque::new(), 0);
    while socket.read_exact(&mut prefix).is_ok() {
        if prefix != NEXT_FRAME {
            frame.resize(4 + u32::from_be_bytes(prefix) as usize, 0);
            frame[..4].copy_from_slice(&prefix);
            socket.read_exact(&mut frame[4..])?;
            file.write_all(&frame)?;
            stored.push_back(frame.len());
            socket.write_all(&acknowledgement)?;
            continue;
        }
        let mut remaining = stored.pop_front().unwrap_or(0);
        while remaining > 0 {
            remaining -= rustix::fs::sendfile(&socket, &file, Some(&mut position), remaining)?;
        }
    }
    Ok(())
}
