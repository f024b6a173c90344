//! Broker configs in `KAFKA_*` environment variables, as Kafka's container images read them.

use std::ffi::OsString;

/// Variables that the images' start scripts read, and that are not configs.
const SCRIPT_VARIABLES: &[&str] = &[
    "KAFKA_GC_LOG_OPTS",
    "KAFKA_HEAP_OPTS",
    "KAFKA_JMX_HOSTNAME",
    "KAFKA_JMX_OPTS",
    "KAFKA_JMX_PORT",
    "KAFKA_JVM_PERFORMANCE_OPTS",
    "KAFKA_LOG4J_LOGGERS",
    "KAFKA_LOG4J_OPTS",
    "KAFKA_LOG4J_ROOT_LOGLEVEL",
    "KAFKA_OPTS",
    "KAFKA_TOOLS_LOG4J_LOGLEVEL",
    "KAFKA_VERSION",
];

/// The configs among `variables`. In a name, `_` stands for a dot, `__` for an underscore and `___` for a dash.
pub fn parse_environment(variables: impl Iterator<Item = (OsString, OsString)>) -> Vec<(String, String)> {
    variables.filter_map(|(name, value)| config(&name.to_string_lossy(), &value.to_string_lossy())).collect()
}

fn config(variable: &str, value: &str) -> Option<(String, String)> {
    // Bitnami's image has the longer prefix.
    let name = variable.strip_prefix("KAFKA_CFG_").or_else(|| variable.strip_prefix("KAFKA_"))?;
    // Kubernetes sets KAFKA_PORT to a URL wherever a service is called kafka.
    let is_service_link = variable == "KAFKA_PORT" && value.contains("://");
    if is_service_link || SCRIPT_VARIABLES.contains(&variable) {
        return None;
    }
    let name = name.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
    Some((name, value.to_owned()))
}
