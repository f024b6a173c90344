//! Avro, Protobuf and JSON Schema parsing and compatibility.
