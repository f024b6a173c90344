//! `/metrics`, in Prometheus's text format. Its labels are API, error and topic names, none of which needs escaping.

use lowmark_cluster::Bounds;
use lowmark_net::prometheus::Exposition;

use crate::{Lab, error_name};

impl Lab {
    pub(crate) fn metrics(&self) -> String {
        let mut out = Exposition::default();
        self.write_request_metrics(&mut out);
        self.write_partition_metrics(&mut out);
        let rules = self.faults().list();
        out.single("fault_rules", "Fault rules that are set.", rules.len());
        let never_fired = rules.iter().filter(|rule| rule.never_fired).count();
        out.single("fault_rules_never_fired", "Fault rules that are set and have no hit.", never_fired);
        out.single("fault_hits_total", "Times that a fault rule fired.", self.faults().total_hits());
        out.single("kafka_connections", "Open connections to the Kafka listeners.", self.kafka().open_connections());
        let up =
            self.cluster().broker_ids().map(|id| (format!(r#"{{broker="{id}"}}"#), u8::from(self.cluster().is_up(id))));
        out.family("broker_up", "Whether the broker is running.", up);
        let advance = self.cluster().clock().now().advance_ms as f64 / 1000.0;
        out.single("clock_advance_seconds", "How far the broker's clock is ahead of the wall clock.", advance);
        out.0 + &self.registry().metrics()
    }

    fn write_request_metrics(&self, out: &mut Exposition) {
        let counts = self.faults().journal().counts();
        let by_api = || counts.iter().map(|counts| (format!(r#"{{api="{}"}}"#, counts.api), counts));
        out.family("requests_total", "Finished requests.", by_api().map(|(labels, counts)| (labels, counts.requests)));
        let served = by_api().map(|(labels, counts)| (labels, counts.served_bytes)).filter(|&(_, bytes)| bytes > 0);
        out.family("served_bytes_total", "Bytes of record batches that reads found.", served);
        let errors = counts.iter().flat_map(|counts| {
            let labels = |error| format!(r#"{{api="{}",error="{}"}}"#, counts.api, error_name(error));
            counts.errors.iter().map(move |&(error, count)| (labels(error), count))
        });
        out.family("request_errors_total", "Errors answered, one for each topic or partition.", errors);
    }

    fn write_partition_metrics(&self, out: &mut Exposition) {
        let topics = self.cluster().topics();
        let partitions = topics.iter().flat_map(|topic| &topic.partitions).map(|partition| {
            let labels = format!(r#"{{topic="{}",partition="{}"}}"#, partition.topic(), partition.index());
            (labels, partition.bounds(), partition.size_bytes())
        });
        let partitions: Vec<_> = partitions.collect();
        let mut gauge = |name, help, value: fn(&Bounds, u64) -> i64| {
            out.family(
                name,
                help,
                partitions.iter().map(|(labels, bounds, size)| (labels.clone(), value(bounds, *size))),
            );
        };
        gauge("log_start_offset", "The first offset that can be read.", |bounds, _| bounds.start.0);
        gauge("last_stable_offset", "The offset at which read_committed stops.", |bounds, _| bounds.last_stable.0);
        gauge("high_watermark", "The offset at which consumers stop.", |bounds, _| bounds.high_watermark.0);
        gauge("log_size_bytes", "Bytes of record batches in the log.", |_, size| size as i64);
    }
}
