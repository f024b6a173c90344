//! DescribeLogDirs. Each broker reports the one data folder, with the partitions that it is a replica of.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};
use lowmark_cluster::{Cluster, Operation, Partition};

use super::{Api, Context, Declaration, Report};

/// The data folder's absolute path.
pub(super) fn log_dir(cluster: &Cluster) -> String {
    let folder = cluster.data_dir();
    std::path::absolute(folder).as_deref().unwrap_or(folder).display().to_string()
}

fn describe(partition: &Partition) -> DescribeLogDirsPartition {
    let size = partition.reported_size_bytes().try_into().unwrap_or(i64::MAX);
    DescribeLogDirsPartition::default().with_partition_index(partition.index()).with_partition_size(size)
}

impl Api for DescribeLogDirsRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=4;

    fn declare(&self, call: &mut Declaration<'_>) {
        call.cluster(Operation::Describe);
    }

    async fn handle(self, cx: &mut Context<'_>) -> DescribeLogDirsResponse {
        let wanted: Option<HashSet<_>> = self.topics.as_ref().map(|topics| {
            topics
                .iter()
                .flat_map(|asked| asked.partitions.iter().map(|&index| (asked.topic.as_str(), index)))
                .collect()
        });
        let mut folder = DescribeLogDirsResult::default().with_log_dir(log_dir(&cx.cluster).into());
        for topic in cx.cluster.topics() {
            let shown = topic.partitions.iter().filter(|partition| {
                partition.replicas().contains(&cx.session.broker)
                    && wanted.as_ref().is_none_or(|wanted| wanted.contains(&(&topic.name, partition.index())))
            });
            let partitions: Vec<_> = shown.map(|partition| describe(partition)).collect();
            if !partitions.is_empty() {
                let name = TopicName(topic.name.to_string().into());
                folder.topics.push(DescribeLogDirsTopic::default().with_name(name).with_partitions(partitions));
            }
        }
        match rustix::fs::statvfs(cx.cluster.data_dir()) {
            Ok(disk) => {
                let bytes = |blocks: u64| blocks.saturating_mul(disk.f_frsize).try_into().unwrap_or(i64::MAX);
                (folder.total_bytes, folder.usable_bytes) = (bytes(disk.f_blocks), bytes(disk.f_bavail));
            }
            Err(_) => (folder.error_code, folder.topics) = (ResponseError::KafkaStorageError.code(), Vec::new()),
        }
        DescribeLogDirsResponse::default().with_results(vec![folder])
    }

    /// Before v3 there is no top-level error, so a folder without a name carries it. A denial is an empty list.
    fn refuse(self, version: i16, error: ResponseError) -> DescribeLogDirsResponse {
        let mut response = DescribeLogDirsResponse::default().with_error_code(error.code());
        if version < 3 && error != ResponseError::ClusterAuthorizationFailed {
            response.results.push(DescribeLogDirsResult::default().with_error_code(error.code()));
        }
        response
    }

    fn report(response: &DescribeLogDirsResponse, report: &mut Report<'_>) {
        report.error(response.results.first().map_or(response.error_code, |folder| folder.error_code));
    }
}
