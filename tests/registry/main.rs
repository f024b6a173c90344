//! The schema registry against a real broker. Most tests run over both transports.

/// Declares each `async fn name(rig: Rig)` as the tests `name::rpc` and `name::kafka`.
macro_rules! over_both_transports {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use lowmark_registry::Transport;

            #[tokio::test]
            async fn rpc() {
                super::$name(crate::rig::Rig::start(Transport::Rpc)).await;
            }

            #[tokio::test]
            async fn kafka() {
                super::$name(crate::rig::Rig::start(Transport::Kafka)).await;
            }
        }
    )*};
}

mod api;
mod checkpoint;
mod compatibility;
mod deletion;
mod histories;
mod old_peer;
mod replay;
mod rig;
mod topics;
mod truncation;
mod writes;
