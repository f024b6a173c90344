//! A blocking client of lowmark's admin API.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Admin(pub SocketAddr);

impl Admin {
    pub fn get(self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.call("GET", path, "")?)?)
    }

    pub fn post(self, path: &str, body: Value) -> Result<()> {
        self.call("POST", path, &body.to_string()).map(drop)
    }

    /// Under HTTP/1.0 the reply is not chunked, and ends with the connection.
    fn call(self, method: &str, path: &str, body: &str) -> Result<String> {
        let head = format!("{method} {path} HTTP/1.0\r\nHost: {}\r\nContent-Length: {}", self.0, body.len());
        let mut socket = TcpStream::connect(self.0)?;
        socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply)?;
        ensure!(reply.starts_with("HTTP/1.0 20"), "{path} was refused: {reply}");
        Ok(reply.split_once("\r\n\r\n").context("the reply has no body")?.1.into())
    }
}
