//! Durations, sizes and percentages as users type and read them.

use std::time::Duration;

use crate::error::{Error, Result};

/// Longer than any experiment, and short enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// `90s`, `1.5m`, `1h 30m`, `400ns`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration> {
    let typed = text.trim().to_lowercase();
    let parsed = match typed.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&typed).ok(),
    };
    parsed
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| {
            Error::usage(format!("`{text}` is not a duration of at most a year"))
                .hint("write it like 400ns, 90s, 1.5m or 2h")
        })
}

/// The time that an environment variable gives, or else a minute.
pub fn timeout_in(variable: &str) -> Result<Duration> {
    let text = std::env::var(variable).unwrap_or("1m".to_owned());
    duration(&text).map_err(|error| error.at(variable))
}

/// `512M`, `2G`, `1.5GiB`, in powers of 1024; a bare number counts in `bare_unit` bytes.
pub fn size(text: &str, bare_unit: u64) -> Result<u64> {
    let typed = text.trim().to_lowercase();
    let number = typed.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &typed[number.len()..] {
        "" => Some(bare_unit),
        "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        "t" | "tb" | "tib" => Some(1 << 40),
        _ => None,
    };
    match (number.trim().parse::<f64>(), unit) {
        (Ok(number), Some(unit)) if (0.0..1e18).contains(&(number * unit as f64)) => {
            Ok((number * unit as f64) as u64)
        }
        _ => {
            Err(Error::usage(format!("`{text}` is not a size"))
                .hint("write it like 64K, 512M or 2G"))
        }
    }
}

/// A guest's memory, where a bare number is mebibytes, as for QEMU.
pub fn megabytes_or_size(text: &str) -> Result<u64> {
    size(text, 1 << 20)
}

/// `5%` as 0.05. The sign is required: a bare `0.05` or `5` could be read two ways.
pub fn percent(text: &str) -> Result<f64> {
    text.trim()
        .strip_suffix('%')
        .and_then(|number| number.trim().replace(',', ".").parse::<f64>().ok())
        .filter(|number| number.is_finite() && *number >= 0.0)
        .map(|number| number / 100.0)
        .ok_or_else(|| {
            Error::usage(format!("`{text}` is not a percentage"))
                .hint("write it with its sign, like 5% or 0.5%")
        })
}

/// A duration for a person waiting: `8 s`, `3 min`, `1.5 h`.
pub fn about(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds if seconds < 0.95 => format!("{:.0} ms", seconds * 1e3),
        seconds if seconds < 120.0 => format!("{seconds:.0} s"),
        seconds if seconds < 5400.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, seconds) in [
            ("90s", 90.0),
            ("90", 90.0),
            ("1.5m", 90.0),
            ("2M", 120.0),
            ("1h 30m", 5400.0),
            ("400ns", 4e-7),
            ("0ns", 0.0),
        ] {
            assert_eq!(duration(text).unwrap().as_secs_f64(), seconds, "{text}");
        }
        for text in ["", "-1", "nan", "soon", "1e300", "1000years"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes() {
        assert_eq!(size("512M", 1).unwrap(), 512 << 20);
        assert_eq!(size("1.5 GiB", 1).unwrap(), 3 << 29);
        assert_eq!(size("512", 1 << 20).unwrap(), 512 << 20);
        assert!(size("big", 1).is_err() && size("-1M", 1).is_err() && size("é", 1).is_err());
    }

    #[test]
    fn percentages_need_their_sign() {
        assert_eq!(percent("5%").unwrap(), 0.05);
        assert_eq!(percent("0,5 %").unwrap(), 0.005);
        assert!(percent("5").is_err() && percent("-5%").is_err() && percent("inf%").is_err());
    }
}
