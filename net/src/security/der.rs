//! Picking parts out of ASN.1 structures. Each function gives `None` for anything but the type that it names.

use yasna::{Tag, parse_ber};

/// The encoded elements of a SEQUENCE.
pub(super) fn sequence(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    parse_ber(bytes, |reader| reader.collect_sequence_of(|element| element.read_der())).ok()
}

/// The encoded elements of a SET.
pub(super) fn set(bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    parse_ber(bytes, |reader| reader.collect_set_of(|element| element.read_der())).ok()
}

/// The encoded value inside an explicit tag `[0]`.
pub(super) fn tagged(bytes: &[u8]) -> Option<Vec<u8>> {
    parse_ber(bytes, |reader| reader.read_tagged(Tag::context(0), |value| value.read_der())).ok()
}

pub(super) fn octets(bytes: &[u8]) -> Option<Vec<u8>> {
    parse_ber(bytes, |reader| reader.read_bytes()).ok()
}

/// An OCTET STRING under an implicit tag `[0]`.
pub(super) fn tagged_octets(bytes: &[u8]) -> Option<Vec<u8>> {
    parse_ber(bytes, |reader| reader.read_tagged_implicit(Tag::context(0), |value| value.read_bytes())).ok()
}

pub(super) fn number(bytes: &[u8]) -> Option<u32> {
    parse_ber(bytes, |reader| reader.read_u32()).ok()
}

/// A text of any of the string types.
pub(super) fn text(bytes: &[u8]) -> Option<String> {
    parse_ber(bytes, |reader| reader.read_bmp_string()).ok().or_else(|| {
        let value = parse_ber(bytes, |reader| reader.read_tagged_der()).ok()?;
        Some(String::from_utf8_lossy(value.value()).into_owned())
    })
}

/// A SEQUENCE that begins with an object identifier: that identifier in dotted form, and the other elements.
pub(super) fn identified(bytes: &[u8]) -> Option<(String, Vec<Vec<u8>>)> {
    let mut elements = sequence(bytes)?;
    let id = parse_ber(elements.first()?, |reader| reader.read_oid()).ok()?;
    Some((id.to_string(), elements.split_off(1)))
}
