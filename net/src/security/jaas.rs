//! The options of a JAAS entry, such as `Module required username="a" user_alice="secret";`.

/// Every `name=value` in `entry`. A value may be quoted either way, with backslash escapes.
pub(super) fn options(entry: &str) -> Result<Vec<(String, String)>, &'static str> {
    let mut options = Vec::new();
    let mut rest = entry;
    while let Some((before, after)) = rest.split_once('=') {
        let name = before.split_whitespace().next_back().ok_or("an option has no name")?;
        let (value, after_value) = take_value(after.trim_start())?;
        options.push((name.to_owned(), value));
        rest = after_value;
    }
    Ok(options)
}

fn take_value(text: &str) -> Result<(String, &str), &'static str> {
    let mut characters = text.chars();
    let Some(quote @ ('"' | '\'')) = characters.next() else {
        let (value, rest) = text.split_at(text.find(|c: char| c == ';' || c.is_whitespace()).unwrap_or(text.len()));
        return Ok((value.to_owned(), rest));
    };
    let mut value = String::new();
    loop {
        match characters.next().ok_or("a quoted value is not closed")? {
            '\\' => value.extend(characters.next()),
            character if character == quote => return Ok((value, characters.as_str())),
            character => value.push(character),
        }
    }
}
