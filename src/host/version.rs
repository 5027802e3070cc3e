//! The order of kernels, by the version in their names.

/// Sorts as the versions do. None for a text without one, such as `6.1`.
pub fn order(text: &str) -> Option<impl Ord + use<>> {
    let pattern =
        regex_lite::Regex::new(r"(\d+(?:\.\d+)+)(?:[-~]rc(\d+))?((?:[-.+]\d+\b)*)").ok()?;
    let found = pattern.captures(text)?;
    let numbers = |group| {
        let text = found.get(group).map_or("", |it| it.as_str());
        let runs = text.split(|c: char| !c.is_ascii_digit());
        Vec::<u64>::from_iter(runs.filter_map(|run| run.parse().ok()))
    };
    let mut release = numbers(1);
    release.resize(release.len().max(4), 0);
    // A candidate comes before its release.
    Some((release, numbers(2).pop().unwrap_or(u64::MAX), numbers(3)))
}

#[cfg(test)]
mod tests {
    use super::order;

    #[test]
    fn versions_sort_as_they_were_released() {
        let names = "5.15.0 vmlinuz-6.1.0-9-amd64 6.1.0-10-amd64 6.1.9 6.1.10 6.2-rc2 6.2.0-rc10 6.2 6.12.1";
        assert!(Vec::from_iter(names.split(' ').map(order)).is_sorted_by(|a, b| a < b));
        assert!(order("6.8.0-g12ab") == order("6.8.0-3f7c") && order("good").is_none());
    }
}
