//! Consumer group state machines.
