use crate::config::{ConfigError, parse_properties};

#[track_caller]
fn assert_reads(file: impl AsRef<[u8]>, expected: &[(&str, &str)]) {
    let pairs = parse_properties(file.as_ref()).unwrap();
    assert_eq!(pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect::<Vec<_>>(), expected);
}

fn failing_line(file: impl AsRef<[u8]>) -> usize {
    match parse_properties(file.as_ref()) {
        Err(ConfigError::Syntax { line, .. }) => line,
        other => panic!("expected a syntax error, got {other:?}"),
    }
}

#[test]
fn a_key_ends_at_an_equals_sign_a_colon_or_a_blank() {
    assert_reads(
        "a=1\nb:2\nc 3\n  d \t= 4 \t\ne\nf==5\ng h=6\ni\\=j\\ k=x://y:7",
        &[("a", "1"), ("b", "2"), ("c", "3"), ("d", "4"), ("e", ""), ("f", "=5"), ("g", "h=6"), ("i=j k", "x://y:7")],
    );
}

#[test]
fn comments_are_whole_lines_and_never_continue() {
    assert_reads("# a=1 \\\nb=2 # kept\n\n  ! c=3\n", &[("b", "2 # kept")]);
}

#[test]
fn an_odd_number_of_backslashes_continues_the_line() {
    assert_reads(
        "a=1,\\\n   2,\\\r\n #3\nb=x\\\\\nc=\\\n\nd=4\\",
        &[("a", "1,2,#3"), ("b", "x\\"), ("c", ""), ("d", "4")],
    );
}

#[test]
fn escapes_are_undone() {
    assert_reads(r"a=1\t2\n\u00e9\ud83d\ude00\q", &[("a", "1\t2\né😀q")]);
}

#[test]
fn every_line_ending_and_encoding_reads_the_same() {
    let expected = [("a", "é"), ("b", "2")];
    let units = || "\u{feff}a=é\r\nb=2\r\n".encode_utf16();
    assert_reads("a=é\rb=2\r", &expected);
    assert_reads("\u{feff}a=é\r\nb=2", &expected);
    assert_reads(b"# caf\xe9\na=\\u00e9\nb=2", &expected);
    assert_reads(units().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &expected);
    assert_reads(units().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), &expected);
}

#[test]
fn an_error_names_its_line() {
    assert_eq!(failing_line("a=1,\\\r\n 2\r\nlog.dirs=C:\\users\r\n"), 3);
    assert_eq!(failing_line("\na=\\ud83d"), 2);
    assert_eq!(failing_line("a\0=\x001\0"), 1);
}
