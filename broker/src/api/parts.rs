//! The parts of a request and of its reply, joined by key.
//!
//! A reply need not mirror its request: a repeated topic is answered once, and refused parts are answered apart from
//! the rest. So nothing here relies on positions.

use std::collections::{HashMap, HashSet};

use kafka_protocol::ResponseError;
use lowmark_cluster::{CLUSTER_NAME, Call, Details, Resource, ResourceType};
use uuid::Uuid;

/// Names one of a call's resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key<'a> {
    kind: ResourceType,
    name: &'a str,
    topic_id: Uuid,
    partition: Option<i32>,
    group: Option<&'a str>,
}

impl<'a> Key<'a> {
    pub fn new(kind: ResourceType, name: &'a str) -> Self {
        Self { kind, name, topic_id: Uuid::nil(), partition: None, group: None }
    }

    pub fn topic(name: &'a str) -> Self {
        Self::new(ResourceType::Topic, name)
    }

    pub fn group(id: &'a str) -> Self {
        Self::new(ResourceType::Group, id)
    }

    pub fn transactional_id(id: &'a str) -> Self {
        Self::new(ResourceType::TransactionalId, id)
    }

    pub fn cluster() -> Self {
        Self::new(ResourceType::Cluster, CLUSTER_NAME)
    }

    /// The same topic, which the request may have named by this id.
    pub fn or_id(self, topic_id: Uuid) -> Self {
        Self { topic_id, ..self }
    }

    pub fn partition(self, index: i32) -> Self {
        Self { partition: Some(index), ..self }
    }

    /// The same partition, in a request that names several groups.
    pub fn in_group(self, group: &'a str) -> Self {
        Self { group: Some(group), ..self }
    }

    /// The resource that this key names.
    pub fn resource(self, operation: lowmark_cluster::Operation) -> Resource {
        Resource::new(self.kind, self.name, operation)
    }

    fn by_id(self) -> Self {
        Self { name: "", ..self }
    }

    fn by_name(self) -> Self {
        self.or_id(Uuid::nil())
    }

    /// A resource is known by its id or by its name, as its request has it.
    fn of(resource: &'a Resource) -> Self {
        let Resource { kind, topic_id, partition, .. } = *resource;
        let key = Self { kind, name: &resource.name, topic_id, partition, group: resource.group.as_deref() };
        if topic_id.is_nil() { key } else { key.by_id() }
    }
}

/// Finds a call's resources by key. Keys that come in the order of the request need no hashing.
pub(crate) struct Parts<'a> {
    resources: &'a [Resource],
    next: usize,
    first_positions: Option<HashMap<Key<'a>, usize>>,
}

impl<'a> Parts<'a> {
    pub fn new(resources: &'a [Resource]) -> Self {
        Self { resources, next: 0, first_positions: None }
    }

    /// The resource's position in the request.
    pub fn position(&mut self, key: Key<'_>) -> Option<usize> {
        let expected = self.resources.get(self.next).map(Key::of);
        if expected == Some(key.by_name()) || (!key.topic_id.is_nil() && expected == Some(key.by_id())) {
            self.next += 1;
            return Some(self.next - 1);
        }
        self.first_position(key)
    }

    /// As [`Self::position`], but a resource that is named twice is always found at its first place.
    pub fn first_position(&mut self, key: Key<'_>) -> Option<usize> {
        let all = self.resources.iter().enumerate().rev().map(|(position, resource)| (Key::of(resource), position));
        let positions: &HashMap<Key<'_>, usize> = self.first_positions.get_or_insert_with(|| all.collect());
        let by_id = if key.topic_id.is_nil() { None } else { positions.get(&key.by_id()) };
        by_id.or_else(|| positions.get(&key.by_name())).copied()
    }

    pub fn refusal(&mut self, key: Key<'_>) -> Option<ResponseError> {
        self.resources[self.first_position(key)?].refusal
    }

    /// Puts `refused` among `answers` in the order of the request, in place of any answers for the same resources.
    pub fn merge<T>(&mut self, answers: &mut Vec<T>, refused: Vec<T>, place: impl Fn(&mut Self, &T) -> Option<usize>) {
        let replaced: HashSet<_> = refused.iter().filter_map(|answer| place(self, answer)).collect();
        answers.retain(|answer| place(self, answer).is_none_or(|position| !replaced.contains(&position)));
        answers.extend(refused);
        answers.sort_by_cached_key(|answer| place(self, answer).unwrap_or(usize::MAX));
    }

    /// As [`Self::merge`], for answers that are listed by topic, within `group` if the request names several.
    pub fn merge_topics<T, P>(
        &mut self,
        topics: &mut Vec<T>,
        refused: Vec<T>,
        group: Option<&str>,
        topic_key: impl Fn(&T) -> Key<'_>,
        partitions: impl Fn(&mut T) -> &mut Vec<P>,
        index: impl Fn(&P) -> i32,
    ) {
        let known: HashMap<_, _> = topics.iter().enumerate().map(|(at, topic)| (topic_key(topic), at)).collect();
        let homes: Vec<_> = refused.iter().map(|topic| known.get(&topic_key(topic)).copied()).collect();
        for (mut topic, home) in refused.into_iter().zip(homes) {
            let Some(home) = home else {
                topics.push(topic);
                continue;
            };
            let refused = std::mem::take(partitions(&mut topic));
            let key = Key { group, ..topic_key(&topic) };
            self.merge(partitions(&mut topics[home]), refused, |parts, answer| {
                parts.first_position(key.partition(index(answer)))
            });
        }
        let mut placed = Vec::with_capacity(topics.len());
        for mut topic in topics.drain(..) {
            let first = partitions(&mut topic).first().map(&index);
            let key = Key { group, ..topic_key(&topic) };
            let position = first.and_then(|first| self.first_position(key.partition(first)));
            placed.push((position, topic));
        }
        placed.sort_by_key(|&(position, _)| position);
        topics.extend(placed.into_iter().map(|(_, topic)| topic));
    }
}

/// What a reply says, for the journal.
pub(crate) struct Report<'a> {
    pub details: &'a mut Details,
    parts: Parts<'a>,
    error: Option<ResponseError>,
    group_errors: HashMap<String, Option<ResponseError>>,
    answers: Vec<(usize, Option<ResponseError>, Option<i64>)>,
}

impl Report<'_> {
    /// Runs `report`, and leaves what it says in `call`.
    pub(super) fn fill(call: &mut Call, report: impl FnOnce(&mut Report<'_>)) {
        let parts = Parts::new(&call.resources);
        let mut said = Report {
            details: &mut call.details,
            parts,
            error: None,
            group_errors: HashMap::new(),
            answers: Vec::new(),
        };
        report(&mut said);
        said.answer_repeats();
        let Report { error, group_errors, answers, .. } = said;
        call.error = error;
        for resource in &mut call.resources {
            let group = resource.group.as_ref().or(resource.name_as(ResourceType::Group));
            resource.error = group.and_then(|group| *group_errors.get(&**group)?);
        }
        for (position, error, offset) in answers {
            let resource = &mut call.resources[position];
            resource.error = error;
            resource.offset = offset.or(resource.offset);
        }
    }

    /// A resource that was named twice and answered once has that answer both times.
    fn answer_repeats(&mut self) {
        let resources = self.parts.resources;
        if self.answers.is_empty() || self.answers.len() >= resources.len() {
            return;
        }
        let answered: HashMap<_, _> = self.answers.iter().map(|&answer| (answer.0, answer)).collect();
        for (position, resource) in resources.iter().enumerate().filter(|(at, _)| !answered.contains_key(at)) {
            let first = self.parts.first_position(Key::of(resource)).and_then(|first| answered.get(&first));
            self.answers.extend(first.map(|&(_, error, offset)| (position, error, offset)));
        }
    }

    /// The error code of the request as a whole. Of several, the first that is an error counts.
    pub fn error(&mut self, code: i16) {
        self.error = self.error.or(ResponseError::try_from_code(code));
    }

    /// The error code of one resource.
    pub fn resource(&mut self, key: Key<'_>, code: i16) {
        self.offset(key, code, -1);
    }

    /// The error code of one partition, and the offset that was answered for it, or -1.
    pub fn offset(&mut self, key: Key<'_>, code: i16, offset: i64) {
        if let Some(position) = self.parts.position(key) {
            self.answers.push((position, ResponseError::try_from_code(code), (offset >= 0).then_some(offset)));
        }
    }

    /// The error code of a group, and of each partition that was asked for in it, in a request that names several.
    pub fn group(&mut self, id: &str, code: i16) {
        self.group_errors.insert(id.into(), ResponseError::try_from_code(code));
    }

    /// The member id and generation that the coordinator answered, where it gave them.
    pub fn member(&mut self, id: &str, generation: i32) {
        if !id.is_empty() {
            self.details.member = Some(id.into());
        }
        if generation >= 0 {
            self.details.generation = Some(generation);
        }
    }
}

/// Implements `split`, `merge` and `report` for an API whose request and reply each hold one list of resources.
///
/// Each line names the list, and gives the key of an item.
macro_rules! answered_by_resource {
    (
        request.$asked_list:ident: |$asked:ident| $asked_key:expr,
        response.$answers:ident: |$answer:ident| $answer_key:expr $(,)?
    ) => {
        fn split(&mut self, mut keep: impl FnMut($crate::api::Key<'_>) -> bool) -> bool {
            self.$asked_list.retain(|$asked| keep($asked_key));
            true
        }

        fn merge(response: &mut Self::Response, refused: Self::Response, parts: &mut $crate::api::Parts<'_>) {
            parts.merge(&mut response.$answers, refused.$answers, |parts, $answer| parts.first_position($answer_key));
        }

        fn report(response: &Self::Response, report: &mut $crate::api::Report<'_>) {
            for $answer in &response.$answers {
                report.resource($answer_key, $answer.error_code);
            }
        }
    };
}

/// Implements `split`, `merge` and `report` for an API whose request and reply list partitions by topic.
///
/// Each line is the path to a partition's index: `topics[name].partitions[index]`. A topic that may be named by id has
/// `topics[name, topic_id]`, and a list of bare indexes has `partitions[]`. After them may come `offset: FIELD`, the
/// offset that a partition's answer gives the journal, and `error: FIELD`, the reply's own error code.
macro_rules! answered_by_partition {
    (
        request.$topics:ident[$name:ident $(, $id:ident)?].$partitions:ident[$($index:ident)?],
        response.$answers:ident[$answer_name:ident $(, $answer_id:ident)?].$results:ident[$result_index:ident]
        $(, offset: $offset:ident)? $(, error: $error:ident)? $(,)?
    ) => {
        fn split(&mut self, mut keep: impl FnMut($crate::api::Key<'_>) -> bool) -> bool {
            self.$topics.retain_mut(|topic| {
                let key = $crate::api::Key::topic(&topic.$name)$(.or_id(topic.$id))?;
                topic.$partitions.retain(|asked| keep(key.partition((*asked)$(.$index)?)));
                !topic.$partitions.is_empty()
            });
            true
        }

        fn merge(response: &mut Self::Response, refused: Self::Response, parts: &mut $crate::api::Parts<'_>) {
            parts.merge_topics(
                &mut response.$answers,
                refused.$answers,
                None,
                |topic| $crate::api::Key::topic(&topic.$answer_name)$(.or_id(topic.$answer_id))?,
                |topic| &mut topic.$results,
                |result| result.$result_index,
            );
        }

        fn report(response: &Self::Response, report: &mut $crate::api::Report<'_>) {
            $(report.error(response.$error);)?
            for topic in &response.$answers {
                let key = $crate::api::Key::topic(&topic.$answer_name)$(.or_id(topic.$answer_id))?;
                for result in &topic.$results {
                    let offset = [$(result.$offset,)? -1][0];
                    report.offset(key.partition(result.$result_index), result.error_code, offset);
                }
            }
        }
    };
}

pub(super) use {answered_by_partition, answered_by_resource};
