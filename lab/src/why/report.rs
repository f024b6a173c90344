//! The text that a failed test prints. It is made here, so that every client prints the same.

use super::stalls::failure;
use super::{Evidence, Finding, counted, describe};
use crate::{Entry, GroupLag, Outcome};

/// How many of a list's items the report shows.
const SHOWN_LINES: usize = 20;

impl Evidence<'_> {
    pub(super) fn report(&self, findings: &[Finding]) -> String {
        let lines_of = |note: bool| {
            let chosen = findings.iter().filter(|finding| finding.note == note);
            chosen.map(|finding| format!("{}: {}", finding.kind, finding.text)).collect::<Vec<_>>()
        };
        let mut causes = lines_of(false);
        if self.requests.is_empty() {
            causes.push("No client has sent a request. Check the bootstrap servers that it was given.".into());
        } else if causes.is_empty() {
            causes.push("Nothing on the broker is holding a client up.".into());
        }
        let chaos = self.lab.chaos_status().map(|chaos| format!("seed {}", chaos.seed));
        let sections = [
            ("Findings", causes),
            ("Notes", lines_of(true)),
            ("Groups", self.group_lines()),
            ("Rules", self.rule_lines()),
            ("Chaos", Vec::from_iter(chaos)),
            ("Latest requests, without heartbeats and empty fetches", self.request_lines()),
        ];
        let filled = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        filled.map(|(title, lines)| format!("{title}:\n  {}\n", lines.join("\n  "))).collect()
    }

    fn group_lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.groups.iter().take(SHOWN_LINES).flat_map(lines_of_group).collect();
        lines.extend(remainder(self.group_count));
        lines
    }

    fn rule_lines(&self) -> Vec<String> {
        let rules = self.lab.faults().list();
        let shown = rules.iter().take(SHOWN_LINES).filter_map(|rule| serde_json::to_string(rule).ok());
        shown.chain(remainder(rules.len())).collect()
    }

    fn request_lines(&self) -> Vec<String> {
        let telling: Vec<_> = self.requests.iter().filter(|request| !is_routine(request)).collect();
        let latest = telling[telling.len().saturating_sub(SHOWN_LINES)..].iter().map(|request| {
            let offset = request.offset.map_or(String::new(), |offset| format!(" at {offset}"));
            let result = match request.outcome {
                Outcome::Held => ": held".into(),
                _ => failure(request).map_or(String::new(), |failure| format!(": {failure}")),
            };
            let rule = request.fault.map_or(String::new(), |id| format!(" (rule {id})"));
            format!("{:?} {}{offset}{result}{rule}", request.client_id, describe(request))
        });
        latest.collect()
    }
}

fn is_routine(request: &Entry) -> bool {
    let is_polling = request.api.ends_with("Heartbeat") || (request.api.ends_with("Fetch") && request.bytes == 0);
    is_polling && request.api != "OffsetFetch" && request.error.is_none() && request.fault.is_none()
}

fn lines_of_group(GroupLag { group, lag, partitions }: &GroupLag) -> Vec<String> {
    let mut lines =
        vec![format!("{:?}: {}, {}, lag {lag}", group.id, group.state, counted(group.members.len(), "member"))];
    let mut most_behind: Vec<_> = partitions.iter().collect();
    most_behind.sort_by_key(|partition| std::cmp::Reverse(partition.lag));
    for at in most_behind.into_iter().take(SHOWN_LINES) {
        let committed = at.committed.map_or("no commit".into(), |offset| format!("committed {offset}"));
        let owner = group.members.iter().find(|member| Some(&member.id) == at.member_id.as_ref());
        let owner = owner.map_or("not assigned".into(), |member| format!("assigned to {:?}", member.client_id));
        lines.push(format!(
            "  {}/{}: {committed}, end {}, lag {}, {owner}",
            at.topic, at.partition, at.end_offset, at.lag
        ));
    }
    lines.extend(remainder(partitions.len()).map(|line| format!("  {line}")));
    lines
}

fn remainder(count: usize) -> Option<String> {
    (count > SHOWN_LINES).then(|| format!("and {} more", count - SHOWN_LINES))
}
