mod guard;
mod memory;
