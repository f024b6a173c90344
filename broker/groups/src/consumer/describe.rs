//! What a KIP-848 group shows of itself. Partitions of deleted topics are left out.

use kafka_protocol::messages::consumer_group_describe_response::{Assignment, DescribedGroup, Member, TopicPartitions};

use super::{ConsumerGroup, Partitions, by_name, by_topic};
use crate::step::text;
use crate::topics::Catalog;
use crate::{Config, MemberSummary};

impl ConsumerGroup {
    pub fn describe(&self, config: &Config, topics: &Catalog) -> DescribedGroup {
        let members = self.members.iter().map(|(id, member)| {
            let subscription = &member.subscription;
            Member::default()
                .with_member_id(text(id))
                .with_instance_id(subscription.instance_id.as_deref().map(text))
                .with_rack_id(subscription.rack_id.as_deref().map(text))
                .with_member_epoch(member.current.epoch)
                .with_client_id(text(&subscription.client_id))
                .with_client_host(text(&subscription.client_host))
                .with_subscribed_topic_names(subscription.topics.iter().map(|name| text(name).into()).collect())
                .with_subscribed_topic_regex(Some(text(&subscription.regex)))
                .with_assignment(assignment(&(&member.current.assigned | &member.current.revoking), topics))
                .with_target_assignment(assignment(&member.target, topics))
                // 0 for a classic member, 1 for one that speaks KIP-848.
                .with_member_type(subscription.classic.is_none().into())
        });
        DescribedGroup::default()
            .with_group_state(self.state().name().into())
            .with_group_epoch(self.epoch)
            .with_assignment_epoch(self.target_epoch)
            .with_assignor_name(self.assignor(config).name().into())
            .with_members(members.collect())
    }

    pub fn member_summaries(&self, topics: &Catalog) -> Vec<MemberSummary> {
        let summaries = self.members.iter().map(|(id, member)| MemberSummary {
            id: id.clone(),
            instance_id: member.subscription.instance_id.clone(),
            client_id: member.subscription.client_id.clone(),
            client_host: member.subscription.client_host.clone(),
            subscribed: member.subscription.topics.iter().cloned().collect(),
            partitions: by_name(&member.current.assigned, topics),
        });
        summaries.collect()
    }
}

fn assignment(partitions: &Partitions, catalog: &Catalog) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let name = text(catalog.name_of(id)?).into();
        Some(TopicPartitions::default().with_topic_id(id).with_topic_name(name).with_partitions(indexes))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
