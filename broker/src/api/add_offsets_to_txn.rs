//! AddOffsetsToTxn: adds the partition of `__consumer_offsets` that stands for the group.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use lowmark_cluster::{Named, OFFSETS_TOPIC, Operation};
use lowmark_groups::TransactionPartitions;
use lowmark_records::Producer;

use super::{Api, Context, Declaration, Report, error_code};
use crate::transaction::fencing_error;

impl Api for AddOffsetsToTxnRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=4;
    const NAMES: &'static [Named] = &[Named::Group, Named::TransactionalId];

    fn declare(&self, call: &mut Declaration<'_>) {
        call.transactional_id(&self.transactional_id, Operation::Write);
        call.group(&self.group_id, Operation::Read);
        call.producer(self.producer_id, self.producer_epoch);
    }

    async fn handle(self, cx: &mut Context<'_>) -> AddOffsetsToTxnResponse {
        let producer = Producer { id: self.producer_id.0, epoch: self.producer_epoch };
        let offsets =
            TransactionPartitions::from([(OFFSETS_TOPIC.into(), [cx.offsets_partition(&self.group_id)].into())]);
        let added = cx.server.transactions.add_partitions(cx.route(&self.transactional_id), producer, offsets).await;
        let result = added.map_err(|error| fencing_error(error, cx.version >= 2));
        AddOffsetsToTxnResponse::default().with_error_code(error_code(&result))
    }

    fn refuse(self, _: i16, error: ResponseError) -> AddOffsetsToTxnResponse {
        AddOffsetsToTxnResponse::default().with_error_code(error.code())
    }

    fn report(response: &AddOffsetsToTxnResponse, report: &mut Report<'_>) {
        report.error(response.error_code);
    }
}
