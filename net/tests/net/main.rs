mod http;
mod security;
