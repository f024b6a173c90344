mod guard;
mod http;
mod memory;
mod security;
