//! The coordinator's rules, driven through its public API with a clock that the tests own.

mod classic;
mod consumer;
mod layouts;
mod limits;
mod migration;
mod offsets;
mod replay;
mod rig;
mod share;
mod transactions;
