use crate::{BUILT_IN, FileError, Scenario};

const START: &str = "steps = [{ do = 'start' }]";

fn parse(text: &str) -> Result<Scenario, FileError> {
    Scenario::parse("test", text.as_bytes())
}

#[track_caller]
fn assert_refused(text: &str, line: usize, cause: &str) {
    let error = parse(text).unwrap_err();
    assert!(error.line == line && error.cause.contains(cause), "{error}");
}

#[test]
fn every_file_in_the_folder_is_a_built_in_that_parses() {
    for (name, text) in BUILT_IN {
        assert!(!parse(text).unwrap_or_else(|error| panic!("{name}: {error}")).about.is_empty());
    }
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios");
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), BUILT_IN.len());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = BUILT_IN[0].1;
    let wide = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let forms = [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        text.replace(" = ", "\u{a0}=\t").replace('\n', " \n").into_bytes(),
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
    ];
    for form in forms {
        assert_eq!(Scenario::parse("test", &form), parse(text));
    }
}

#[test]
fn a_mistake_in_the_header_gets_its_line_and_cause() {
    for (mistake, cause) in [
        ("rest = 'none'", "did you mean `reset`?"),
        ("reset = 'oldest'", "`reset`: unknown variant `oldest`, expected one of `earliest`"),
        ("brokers = 0", "the least is 1"),
        ("brokers = 'three'", "expected a whole number"),
        ("count = 99999999999999999999", "out of range"),
        ("format = 2", "reads format 1"),
        ("settings = { fetch.eror.bounds = 'real' }", "fetch.error.bounds"),
        ("min_versions = { OffsetFech = 7 }", "OffsetFetch"),
        ("about = unquoted", "not TOML"),
    ] {
        assert_refused(&format!("# A comment.\n{mistake}\n{START}"), 2, cause);
    }
    assert_refused("", 1, "`steps` is required");
    assert_refused("\nsteps = []", 2, "no step starts the client");
    assert_eq!(Scenario::parse("test", b"\n\nabout = '\xe9'").unwrap_err().line, 3);
}

#[test]
fn a_mistake_in_a_step_gets_its_line_and_cause() {
    for (mistake, cause) in [
        ("{ do = 'truncat' }", r#"did you mean "truncate"?"#),
        ("{ do = 'truncate', befor = 1 }", "did you mean `before`?"),
        ("{ do = 'truncate' }", "missing field `before`"),
        ("{ do = 'append', count = 1, partition = 1 }", "the most here is 0"),
        ("{ do = 'append', cont = 1 }", "did you mean `count`?"),
        ("{ do = 'append', count = 10001 }", "at most 10000 records"),
        ("{ do = 'fault', api = 'Fech', action = 'hold' }", "Fetch"),
        ("{ do = 'release', name = 'hold' }", r#"did you mean "held"?"#),
        ("{ do = 'await_hits', name = 'held', hits = 2 }", "the most here is 1"),
        ("{ do = 'await_end' }", "would wait for ever"),
        ("{ do = 'start_member' }", "must come after \"start\""),
        ("{ do = 'compact', before = 1 }", "the fields are partition"),
        ("{ count = 1 }", "`do` is required"),
        ("'start'", "a step is a table"),
    ] {
        let fault = "{ do = 'fault', name = 'held', api = 'Fetch', action = 'hold' }";
        assert_refused(&format!("steps = [\n{fault},\n{mistake},\n{{ do = 'start' }}]"), 3, cause);
    }
    assert_refused("[[steps]]\ndo = 'start'\n[[steps]]\ndo = 'truncate'\nbefore = -2", 5, "the least is -1");
    assert_refused("[[steps]]\ndo = 'truncate'\n\nbefore = 'end'", 4, "`before`: invalid type");
    assert_refused("[[steps]]\ndo = 'truncate'\n\nbefor = 1", 4, "unknown field `befor`");
    assert_refused(&format!("reset = 'none'\n{START}"), 2, "needs a commit");
}

#[test]
fn deep_nesting_and_mangled_files_give_errors_not_panics() {
    assert_refused(&format!("about = {}", "[".repeat(100_000)), 1, "not TOML");
    assert!(parse(&format!("settings{} = 1", ".a".repeat(100_000))).is_err());
    let mut random = fastrand::Rng::with_seed(1);
    for (_, text) in BUILT_IN.iter().cycle().take(1000) {
        let mut bytes = text.as_bytes().to_vec();
        let (from, to) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
        bytes[to] = if random.bool() { bytes[from] } else { random.u8(..) };
        if let Err(error) = Scenario::parse("test", &bytes) {
            assert!(error.line <= text.lines().count() + 2, "{error}");
        }
    }
}
