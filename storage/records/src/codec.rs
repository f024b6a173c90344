//! The four compression codecs, as streams, so that memory follows the largest record and not the batch.

use std::fmt;
use std::io::{self, Read, Write};
use std::str::FromStr;

use crate::BatchError;

/// The most that one batch may decompress to.
pub const MAX_DECOMPRESSED_BYTES: usize = 128 << 20;
/// A zstd frame chooses its window, and the decoder allocates it: 128 MiB is what level 22 asks for.
const MAX_ZSTD_WINDOW_LOG: u32 = 27;
/// Java's snappy stream: this magic, two version numbers, then length-prefixed blocks. librdkafka writes one raw block.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
/// Snappy's densest element spends 3 bytes on 64.
const SNAPPY_MAX_RATIO: usize = 22;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(crate) fn from_id(id: i16) -> Result<Self, BatchError> {
        Self::ALL.get(id as usize).copied().ok_or(BatchError::UnknownCodec(id))
    }

    pub fn name(self) -> &'static str {
        ["none", "gzip", "snappy", "lz4", "zstd"][self as usize]
    }

    pub(crate) fn decoder<'a>(self, body: &'a [u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(body),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(body)),
            Self::Snappy => Box::new(SnappyDecoder::new(body)),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(body)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(body)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }

    pub(crate) fn compress(self, plain: Vec<u8>) -> Vec<u8> {
        self.try_compress(plain).expect("compressing into memory cannot fail")
    }

    fn try_compress(self, plain: Vec<u8>) -> io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(plain),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(&plain)?;
                encoder.finish()
            }
            Self::Snappy => {
                let mut out = [XERIAL_MAGIC, &XERIAL_VERSIONS].concat();
                let mut encoder = snap::raw::Encoder::new();
                for chunk in plain.chunks(XERIAL_BLOCK_BYTES) {
                    let block = encoder.compress_vec(chunk)?;
                    out.extend((block.len() as u32).to_be_bytes());
                    out.extend(block);
                }
                Ok(out)
            }
            Self::Lz4 => {
                let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new());
                encoder.write_all(&plain)?;
                Ok(encoder.finish()?)
            }
            Self::Zstd => zstd::bulk::compress(&plain, zstd::DEFAULT_COMPRESSION_LEVEL),
        }
    }

    pub(crate) fn failure(self, error: &io::Error) -> BatchError {
        match error.kind() {
            io::ErrorKind::FileTooLarge => BatchError::DecompressesTooLarge { limit: MAX_DECOMPRESSED_BYTES },
            _ => BatchError::BadCompression { codec: self, cause: error.to_string() },
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Codec {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|codec| codec.name() == name);
        found.ok_or_else(|| format!("unknown codec {name:?}; use none, gzip, snappy, lz4 or zstd"))
    }
}

struct SnappyDecoder<'a> {
    input: &'a [u8],
    framed: bool,
    block: io::Cursor<Vec<u8>>,
}

impl<'a> SnappyDecoder<'a> {
    fn new(body: &'a [u8]) -> Self {
        let blocks = body.strip_prefix(XERIAL_MAGIC).and_then(|rest| rest.get(XERIAL_VERSIONS.len()..));
        Self { input: blocks.unwrap_or(body), framed: blocks.is_some(), block: io::Cursor::default() }
    }

    fn next_block(&mut self) -> io::Result<()> {
        let mut length = self.input.len();
        if self.framed {
            let mut prefix = [0; 4];
            self.input.read_exact(&mut prefix)?;
            length = u32::from_be_bytes(prefix) as usize;
        }
        let (block, rest) = self.input.split_at_checked(length).ok_or(io::ErrorKind::UnexpectedEof)?;
        self.input = rest;
        let claimed = snap::raw::decompress_len(block)?;
        if claimed > block.len().saturating_mul(SNAPPY_MAX_RATIO) {
            return Err(io::Error::other("a block claims more output than its input can make"));
        }
        if claimed > MAX_DECOMPRESSED_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.block.set_position(0);
        self.block.get_mut().resize(claimed, 0);
        snap::raw::Decoder::new().decompress(block, self.block.get_mut())?;
        Ok(())
    }
}

impl Read for SnappyDecoder<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 && !self.input.is_empty() {
            self.next_block()?;
        }
        self.block.read(out)
    }
}
