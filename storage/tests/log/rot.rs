//! Bytes that change under a log with no sign in the file's size or time.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lowmark_storage::{Isolation, Log, LogConfig, RealDisk, StorageError, Wait};

use crate::support::*;

const BATCHES: usize = 4;

fn open_real(dir: &Path) -> Log {
    Log::open(Arc::new(RealDisk::new(4)), dir.join("log"), LogConfig::default(), NOW).unwrap()
}

/// Returns a closed log, its segment, and where the first batch lies in that.
fn written(dir: &Path) -> (Log, PathBuf, u64) {
    let mut log = open_real(dir);
    append_all(&mut log, (0..BATCHES).map(|_| plain("ab")));
    log.close().unwrap();
    let position = read(&log, request(0, 1, Isolation::Uncommitted)).extents[0].position();
    (log, dir.join("log/00000000000000000000-000000.log"), position)
}

fn flip_bit(path: &Path, position: u64, mask: u8) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let (modified, mut byte) = (file.metadata().unwrap().modified().unwrap(), [0]);
    file.read_exact_at(&mut byte, position).unwrap();
    file.write_all_at(&[byte[0] ^ mask], position).unwrap();
    file.set_modified(modified).unwrap();
}

fn resolve(log: &Log, offset: i64) -> Result<Option<lowmark_storage::Slice>, StorageError> {
    log.read(request(offset, usize::MAX, Isolation::Uncommitted)).unwrap().resolve(Wait::Block)
}

#[test]
fn no_flipped_bit_from_before_a_clean_start_is_served() {
    let dir = tempfile::tempdir().unwrap();
    let (_, path, first) = written(dir.path());
    let batch_bytes = plain("ab").header().size_bytes;
    for byte in 0..BATCHES * batch_bytes {
        let (position, mask) = (first + byte as u64, 1 << (byte % 8));
        flip_bit(&path, position, mask);
        for offset in [0, 2 * (byte / batch_bytes) as i64 + 1] {
            let outcome = resolve(&open_real(dir.path()), offset);
            assert!(
                matches!(&outcome, Err(StorageError::Damaged(damage)) if damage.path == path),
                "{byte}: {outcome:?}"
            );
        }
        flip_bit(&path, position, mask);
    }
    assert_eq!(offsets(&open_real(dir.path()), Isolation::Uncommitted), Vec::from_iter(0..8));
}

#[test]
fn a_base_offset_that_changes_under_a_running_log_is_refused_once_it_is_copied() {
    for batch in 0..BATCHES {
        let dir = tempfile::tempdir().unwrap();
        let (log, path, first) = written(dir.path());
        flip_bit(&path, first + (batch * plain("ab").header().size_bytes) as u64 + 7, 0x40);
        let copied = resolve(&log, 0).unwrap().unwrap().read_bytes();
        assert!(matches!(copied, Err(StorageError::Damaged(damage)) if damage.path == path));
        assert!(resolve(&log, 0).is_err());
    }
}
