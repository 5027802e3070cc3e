//! A tool's JSON, wherever it stands in a text.

use serde::de::DeserializeOwned;

use super::text::{Places, TextLine};
use crate::error::Result;

/// Each document whose first key is `first` and in which `next` follows soon, with its first line.
pub fn documents<'a, T: DeserializeOwned>(
    text: &'a str,
    tool: &str,
    [first, next]: [&str; 2],
) -> Result<Vec<(TextLine<'a>, T)>> {
    let mut places = Places::new(text);
    let (mut end, mut found) = (0, Vec::new());
    for (key, _) in text.match_indices(&format!("\"{first}\"")) {
        let before = text[..key].trim_end().strip_suffix('{');
        let Some(before) = before.filter(|_| key > end) else {
            continue;
        };
        let json = &text[before.len()..];
        if !json.split('"').take(6).any(|key| key == next) {
            continue;
        }
        let start = places.line(before.len());
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<T>();
        let document = values.next().transpose().map_err(|cause| {
            let message = cause.to_string();
            let message = message.split(" at line ").next().unwrap_or_default();
            (start.below(cause.line()))
                .damaged(format_args!("cannot read {tool}'s JSON: {message}"))
        })?;
        end = before.len() + values.byte_offset();
        found.extend(document.map(|document| (start, document)));
    }
    Ok(found)
}
