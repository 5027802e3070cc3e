//! What a results file may say of a text that the user typed: no folder, address or secret.

use std::net::{IpAddr, SocketAddr};

pub const SECRET: &str = "secret";
const ADDRESS: &str = "address";

/// A secret's name holds one of these, or ends in one of `SECRET_ENDS`.
const SECRET_PARTS: [&str; 4] = ["secret", "passw", "passphrase", "credential"];
const SECRET_ENDS: [&str; 6] = ["token", "apikey", "cookie", "bearer", "basic", "dsn"];
/// As a name's last word. `SORT_KEY=name` and `AUTH=md5` are no secrets, so those need a long value.
const SECRET_WORDS: [&str; 3] = ["pass", "pwd", "pin"];
const DOUBTFUL_WORDS: [&str; 4] = ["key", "auth", "authorization", "salt"];
const IDENTITY_WORDS: [&str; 5] = ["host", "hostname", "user", "username", "login"];
/// These name versions, which look as random as a secret does.
const VERSION_WORDS: [&str; 6] = ["commit", "rev", "revision", "sha", "ref", "version"];
const NO_SECRETS: [&str; 10] = [
    "", "0", "1", "on", "off", "yes", "no", "true", "false", "none",
];

/// The label of `value`, which is that of the factor, variable or option `name`.
pub fn label(name: &str, value: &str) -> String {
    if value.contains("://") || value.contains('@') {
        return ADDRESS.to_owned();
    }
    if let Some(label) = hidden_by_name(name, value) {
        return label.to_owned();
    }
    // One path, spaces and all, or a list of them.
    let is_path = value.starts_with(['/', '~', '.']) && !value.contains(" -");
    words_of(name, if is_path { last_part(value) } else { value })
}

/// The same for each word of a line, which keeps all that is between them.
pub fn words_of(name: &str, line: &str) -> String {
    let is_gap = |c: char| c.is_whitespace() || "=,;|<>()'\"".contains(c);
    let (mut shown, mut name) = (String::new(), name);
    let mut names_next = false;
    for piece in line.split_inclusive(is_gap) {
        let word = piece.trim_end_matches(is_gap);
        let gap = &piece[word.len()..];
        if !word.is_empty() {
            let hidden = hidden_by_name(name, word).filter(|_| names_next);
            shown += hidden.unwrap_or_else(|| one_word(name, word));
            let is_scheme = ["bearer", "basic"].contains(&&*word.to_lowercase());
            names_next = gap == "=" || word.starts_with('-') || word.ends_with(':') || is_scheme;
            name = if names_next { word } else { name };
        }
        shown += gap;
    }
    shown
}

fn one_word<'a>(name: &str, word: &'a str) -> &'a str {
    let is_address = word.parse::<IpAddr>().is_ok() || word.parse::<SocketAddr>().is_ok();
    if is_address || word.contains("://") || word.contains('@') {
        return ADDRESS;
    }
    let is_fraction = word.chars().all(|c| c.is_ascii_digit() || c == '/');
    let last = if is_fraction { word } else { last_part(word) };
    // A key in base64 may hold a slash, which a path's folders do not make random.
    match looks_random(last) && !VERSION_WORDS.contains(&&*last_word(name)) {
        true => SECRET,
        false => last,
    }
}

fn hidden_by_name(name: &str, value: &str) -> Option<&'static str> {
    if NO_SECRETS.contains(&&*value.to_lowercase()) || value.starts_with('-') {
        return None;
    }
    let (name, last) = (name.to_lowercase(), last_word(name));
    let is_secret = SECRET_PARTS.iter().any(|part| name.contains(part))
        || SECRET_ENDS.iter().any(|end| last.ends_with(end))
        || SECRET_WORDS.contains(&&*last)
        || DOUBTFUL_WORDS.contains(&&*last) && value.len() > 8;
    let is_identity = IDENTITY_WORDS.contains(&last.trim_start_matches("pg"));
    (is_secret.then_some(SECRET)).or(is_identity.then_some("name"))
}

fn last_word(name: &str) -> String {
    let mut words = name.rsplit(|c: char| !c.is_alphanumeric());
    let last = words.find(|word| !word.is_empty());
    last.unwrap_or_default().to_lowercase()
}

/// A home folder's last part is its user's name.
fn last_part(path: &str) -> &str {
    let mut parts = path.rsplit('/').filter(|part| !part.is_empty());
    match (parts.next(), parts.next()) {
        (Some(_), Some("home")) => "~",
        (Some(last), _) => last,
        (None, _) => path,
    }
}

/// A token, a key or a UUID. A version has dots between short parts.
fn looks_random(word: &str) -> bool {
    let is_random = |run: &str| {
        let changes = |class: fn(&u8) -> bool| {
            let pairs = run.as_bytes().windows(2);
            pairs.filter(|it| class(&it[0]) != class(&it[1])).count()
        };
        let digits = changes(u8::is_ascii_digit);
        run.len() >= 20 && (digits >= 2 || changes(u8::is_ascii_uppercase) * 3 >= run.len())
            || run.len() >= 12 && digits >= 4 && !word.contains('.')
    };
    let runs = || word.split(|c: char| !c.is_ascii_alphanumeric());
    runs().any(is_random) || runs().map(str::len).eq([8, 4, 4, 4, 12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_levels_stay_readable() {
        for (name, value) in [
            ("env.THREADS", "4"),
            ("env.MAX_TOKENS", "4096"),
            ("env.SORT_KEY", "name"),
            ("env.USE_TOKEN", "off"),
            ("env.BYPASS", "fast"),
            ("env.RATIO", "1/2"),
            ("env.CFLAGS", "-O2 -march=x86-64-v3"),
            ("env.GLIBC_TUNABLES", "glibc.malloc.tcache_count=0"),
            ("env.JAVA_OPTS", "-XX:+UseTransparentHugePages -Xmx4g"),
            ("env.COMMIT", "7f3a9c41e8b2d6057f3a9c41e8b2d6057f3a9c41"),
            ("kernel", "vmlinuz-6.8.0-rc1-g7f3a9c41e8b2"),
            ("cmdline", "spectre_v2=retpoline,generic nopti"),
            ("cpu", "Skylake-Server-noTSX-IBRS"),
        ] {
            assert_eq!(label(name, value), value);
        }
    }

    #[test]
    fn folders_addresses_and_secrets_go() {
        for (name, value, shown) in [
            ("dir", "customers/big-bank/nvme/", "nvme"),
            ("dir", "/srv/two words/data", "data"),
            ("env.DATA", "/home/ann", "~"),
            ("make", "DESTDIR=/srv/big-bank/new", "DESTDIR=new"),
            ("env.ARGS", "-v -f ~/big-bank/a.conf", "-v -f a.conf"),
            ("env.ARGS", "/opt/x --token=abc", "x --token=secret"),
            ("env.ARGS", "--password hunter -v", "--password secret -v"),
            ("env.H", "X-Auth: Bearer abc", "X-Auth: Bearer secret"),
            ("env.PGPASSWORD", "1234", "secret"),
            ("env.AWS_SECRET_ACCESS_KEY", "a/b", "secret"),
            ("env.github_token", "abc", "secret"),
            ("env.X", "sk-9d1e0b77c2a4f356", "secret"),
            ("env.X", "qWeRtYuIoPaSdFgHjKlZxCvB", "secret"),
            ("env.X", "123e4567-e89b-12d3-a456-426614174000", "secret"),
            ("env.PGHOST", "db1.example.org", "name"),
            ("env.BACKEND", "192.0.2.7:80", "address"),
        ] {
            assert_eq!(label(name, value), shown, "{name}={value}");
        }
    }
}
