//! Tells the records that lost a race from those that were copied to other offsets.
//!
//! A writer puts the offset that it expects, `seq`, in each key. A record that loses a race lands after its `seq`, and
//! is void. A backup that is produced into a new topic closes the gaps, so there a winner lands at or before its
//! `seq`, and by a shift that never shrinks. A record whose shift is smaller than the last is therefore a loser too.
//! Before it writes to such a copy, a registry appends a marker after which the shift is 0 again.

/// The end of a sequenced key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub seq: i64,
    pub node: i32,
}

impl Stamp {
    /// A `node` for one attempt at a write.
    pub fn fresh_node() -> i32 {
        fastrand::i32(i32::MIN..0)
    }

    /// Redpanda and the first format of lowmark's records use nodes from 0 up. Those writers know no contexts, write no
    /// marker after a copy, and hash metadata in their own way.
    pub fn is_first_format(self) -> bool {
        self.node >= 0
    }
}

#[derive(Debug, Default)]
pub(crate) struct Sequencer {
    /// How far before its `seq` the last record that counted has landed.
    shift: i64,
}

impl Sequencer {
    /// Whether the record at `offset` counts. Call it for every sequenced record that has a value, in order.
    pub fn accepts(&mut self, offset: i64, stamp: Stamp, ends_copy: bool) -> bool {
        let shift = stamp.seq.saturating_sub(offset);
        let counts = shift >= self.shift || (ends_copy && shift >= 0) || (stamp.is_first_format() && shift == 0);
        if counts {
            self.shift = shift;
        }
        counts
    }

    /// Whether the next write must be preceded by the marker.
    pub fn is_in_copy(&self) -> bool {
        self.shift > 0
    }
}
