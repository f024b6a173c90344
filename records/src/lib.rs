//! The Kafka record batch format.
