//! Kafka's primitive encodings, plain and flexible. No count that is read sizes an allocation.

use bytes::{Buf, BufMut, Bytes};
use lowmark_records::put_unsigned_varint;
use uuid::Uuid;

/// The longest string that Kafka's layouts hold. Requests with longer names are refused before they make a record.
pub(crate) const MAX_STRING_BYTES: usize = i16::MAX as usize;

/// Why a record of a coordinator's log could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// A field is cut off, null where it may not be, or not UTF-8.
    #[error("a field is cut off or malformed")]
    Malformed,
    /// The key is of a kind that this release does not write.
    #[error("unknown key type {0}")]
    UnknownKey(i16),
    /// The value has a version that this release does not write.
    #[error("unknown value version {0}")]
    UnknownVersion(i16),
}

pub(crate) type Decoded<T> = Result<T, DecodeError>;

pub(crate) struct Writer {
    out: Vec<u8>,
    flexible: bool,
}

impl Writer {
    /// Starts a key or a value, both of which begin with their version.
    pub fn plain(version: i16) -> Self {
        Self { out: version.to_be_bytes().into(), flexible: false }
    }

    pub fn flexible(version: i16) -> Self {
        Self { flexible: true, ..Self::plain(version) }
    }

    pub fn finish(&mut self) -> Bytes {
        std::mem::take(&mut self.out).into()
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.put_slice(bytes);
        self
    }

    pub fn i8(&mut self, value: i8) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i16(&mut self, value: i16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i32(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i64(&mut self, value: i64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn uuid(&mut self, value: Uuid) -> &mut Self {
        self.raw(value.as_bytes())
    }

    pub fn string(&mut self, value: &str) -> &mut Self {
        self.nullable_string(Some(value))
    }

    pub fn nullable_string(&mut self, value: Option<&str>) -> &mut Self {
        if self.flexible {
            self.varint(value.map_or(0, |value| value.len() + 1));
        } else {
            self.out.put_i16(value.map_or(-1, |value| value.len() as i16));
        }
        self.raw(value.unwrap_or_default().as_bytes())
    }

    pub fn bytes(&mut self, value: &[u8]) -> &mut Self {
        self.count(value.len()).raw(value)
    }

    pub fn array<I>(&mut self, items: I, mut write: impl FnMut(&mut Self, I::Item) -> &mut Self) -> &mut Self
    where
        I: IntoIterator<IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        self.count(items.len());
        items.fold(self, |writer, item| write(writer, item))
    }

    /// Ends a struct of a flexible layout.
    pub fn no_tags(&mut self) -> &mut Self {
        self.varint(0)
    }

    /// Ends a struct of a flexible layout with a field of tag 0.
    pub fn first_tag(&mut self, write: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let field = write(&mut Self { out: Vec::new(), flexible: true }).finish();
        self.varint(1).varint(0).varint(field.len()).raw(&field)
    }

    fn count(&mut self, count: usize) -> &mut Self {
        if self.flexible { self.varint(count + 1) } else { self.i32(count as i32) }
    }

    fn varint(&mut self, value: usize) -> &mut Self {
        put_unsigned_varint(&mut self.out, value as u64);
        self
    }
}

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    flexible: bool,
}

impl<'a> Reader<'a> {
    pub fn plain(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, flexible: false }
    }

    pub fn flexible(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, flexible: true }
    }

    pub fn expect_version(&mut self, expected: i16) -> Decoded<()> {
        let version = self.i16()?;
        if version == expected { Ok(()) } else { Err(DecodeError::UnknownVersion(version)) }
    }

    pub fn i8(&mut self) -> Decoded<i8> {
        Ok(self.take(1)?.get_i8())
    }

    pub fn i16(&mut self) -> Decoded<i16> {
        Ok(self.take(2)?.get_i16())
    }

    pub fn i32(&mut self) -> Decoded<i32> {
        Ok(self.take(4)?.get_i32())
    }

    pub fn i64(&mut self) -> Decoded<i64> {
        Ok(self.take(8)?.get_i64())
    }

    pub fn uuid(&mut self) -> Decoded<Uuid> {
        Ok(Uuid::from_u128(self.take(16)?.get_u128()))
    }

    pub fn string(&mut self) -> Decoded<String> {
        self.nullable_string()?.ok_or(DecodeError::Malformed)
    }

    pub fn nullable_string(&mut self) -> Decoded<Option<String>> {
        let length = if self.flexible { self.varint()?.checked_sub(1) } else { usize::try_from(self.i16()?).ok() };
        let Some(length) = length else { return Ok(None) };
        String::from_utf8(self.take(length)?.to_vec()).map(Some).map_err(|_| DecodeError::Malformed)
    }

    pub fn bytes(&mut self) -> Decoded<Bytes> {
        self.nullable_bytes()?.map(Bytes::copy_from_slice).ok_or(DecodeError::Malformed)
    }

    pub fn nullable_bytes(&mut self) -> Decoded<Option<&'a [u8]>> {
        self.count()?.map(|length| self.take(length)).transpose()
    }

    pub fn array<T, C: FromIterator<T>>(&mut self, mut read: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<C> {
        (0..self.count()?.ok_or(DecodeError::Malformed)?).map(|_| read(self)).collect()
    }

    /// Ends a struct of a flexible layout, and gives its field with tag 0.
    pub fn tags(&mut self) -> Decoded<Option<&'a [u8]>> {
        let mut first = None;
        for _ in 0..self.varint()? {
            let (tag, length) = (self.varint()?, self.varint()?);
            let field = self.take(length)?;
            if tag == 0 {
                first = Some(field);
            }
        }
        Ok(first)
    }

    /// `None` is null.
    fn count(&mut self) -> Decoded<Option<usize>> {
        Ok(if self.flexible { self.varint()?.checked_sub(1) } else { usize::try_from(self.i32()?).ok() })
    }

    fn varint(&mut self) -> Decoded<usize> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let byte = self.take(1)?.get_u8();
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DecodeError::Malformed)
    }

    fn take(&mut self, length: usize) -> Decoded<&'a [u8]> {
        self.rest.split_off(..length).ok_or(DecodeError::Malformed)
    }
}
