//! Numbers as people read them.

use crate::record::Unit;

const SECONDS: [(f64, &str); 4] = [(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1.0, "s")];
const DECIMAL: [(f64, &str); 5] = [(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T")];
const BINARY: [(f64, &str); 5] = [
    (1.0, ""),
    (1024.0, "Ki"),
    (1_048_576.0, "Mi"),
    (1_073_741_824.0, "Gi"),
    (1_099_511_627_776.0, "Ti"),
];

/// Values to be read side by side. They share a scale unless they lie far apart.
pub fn values<const N: usize>(values: [f64; N], unit: &Unit) -> [String; N] {
    let sizes = values
        .iter()
        .map(|value| value.abs())
        .filter(|size| *size > 0.0);
    let smallest = sizes.reduce(f64::min).unwrap_or(1.0);
    values.map(|value| {
        let far = value.abs() >= 10.0 * smallest;
        scaled(value, if far { value.abs() } else { smallest }, unit)
    })
}

fn scaled(value: f64, size: f64, unit: &Unit) -> String {
    let (scales, suffix): (&[(f64, &str)], &str) = match unit {
        Unit::Seconds => (&SECONDS, ""),
        Unit::PerSecond => (&DECIMAL, "/s"),
        Unit::Bytes | Unit::BytesPerSecond => (&BINARY, unit.as_str()),
        Unit::Count => (&DECIMAL, ""),
        Unit::Other(name) => (&DECIMAL[..1], name),
    };
    let fitting = scales.iter().rfind(|(scale, _)| size >= scale * 0.9995);
    let (scale, prefix) = fitting.unwrap_or(&scales[0]);
    let whole = *scale == 1.0 && matches!(unit, Unit::Count | Unit::Bytes) && value.fract() == 0.0;
    let number = if whole {
        value.to_string()
    } else {
        three_digits(value / scale)
    };
    format!("{number} {prefix}{suffix}").trim_end().to_owned()
}

fn three_digits(number: f64) -> String {
    match number.abs() {
        0.0 => "0".to_owned(),
        size if !(1e-3..1e8).contains(&size) => format!("{number:.2e}"),
        size => {
            let decimals = (2.0 - (size * 1.0005).log10().floor()).max(0.0) as usize;
            format!("{number:.decimals$}")
        }
    }
}

/// `+258%`, `−14.8%`
pub fn change(change: f64) -> String {
    signed(change) + "%"
}

/// `−16.0 … −13.5%`
pub fn interval([low, high]: [f64; 2]) -> String {
    format!("{} … {}", signed(low), change(high))
}

fn signed(share: f64) -> String {
    let digits = match share.abs() * 100.0 {
        percent if percent < 0.05 => return "0.0".to_owned(),
        percent if percent < 99.95 => format!("{percent:.1}"),
        percent if percent < 1e6 => format!("{percent:.0}"),
        percent => format!("{percent:.0e}"),
    };
    format!("{}{digits}", if share < 0.0 { '−' } else { '+' })
}

/// A size for a sentence, without its sign: `15%`, `2.5%`.
pub fn rough(share: f64) -> String {
    match share.abs() * 100.0 {
        percent if (9.95..99.5).contains(&percent) => format!("{percent:.0}%"),
        _ => {
            signed(share.abs())
                .trim_start_matches('+')
                .replace(".0", "")
                + "%"
        }
    }
}

/// A part of a whole: `67%`, `−3%`.
pub fn share(share: f64) -> String {
    format!("{}%", (share * 100.0).round() as i64).replace('-', "−")
}

/// Empty where there is no figure.
pub fn cell<T>(figure: Option<T>, text: impl FnOnce(T) -> String) -> String {
    figure.map(text).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values<const N: usize>(values: [f64; N], unit: &str) -> [String; N] {
        super::values(values, &unit.to_owned().into())
    }

    #[test]
    fn units_are_scaled() {
        assert_eq!(values([9.8e-8, 3.51e-7], "s"), ["98.0 ns", "351 ns"]);
        assert_eq!(values([9.8e-7, 1.02e-6], "s"), ["980 ns", "1020 ns"]);
        assert_eq!(values([9.9999e-4, 0.5], "s"), ["1.00 ms", "500 ms"]);
        assert_eq!(values([0.0, 10348.2], "s"), ["0 s", "10348 s"]);
        assert_eq!(values([23_100.0, 0.5], "1/s"), ["23.1 k/s", "0.500 /s"]);
        assert_eq!(values([3.0 * 1_048_576.0], "B/s"), ["3.00 MiB/s"]);
        assert_eq!(values([3.0, 4200.0], "count"), ["3", "4.20 k"]);
        assert_eq!(
            values([61.234, -1e300], "fps"),
            ["61.2 fps", "-1.00e300 fps"]
        );
    }

    #[test]
    fn percentages() {
        assert_eq!(
            [2.58, -0.148, -1e-5].map(change),
            ["+258%", "−14.8%", "0.0%"]
        );
        assert_eq!(interval([-0.051, 0.012]), "−5.1 … +1.2%");
        assert_eq!(
            [-0.148, 0.02, 0.025, -0.998].map(rough),
            ["15%", "2%", "2.5%", "99.8%"]
        );
    }
}
