use serde::{Deserialize, Serialize};

/// What a row's values count.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Unit {
    Seconds,
    PerSecond,
    BytesPerSecond,
    Bytes,
    Count,
    /// The source's own.
    Other(String),
}

impl Unit {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Seconds => "s",
            Self::PerSecond => "1/s",
            Self::BytesPerSecond => "B/s",
            Self::Bytes => "B",
            Self::Count => "count",
            Self::Other(name) => name,
        }
    }

    pub fn is_rate(&self) -> bool {
        self.as_str().ends_with("/s")
    }

    /// A slower clock changes no sizes, counts or shares.
    pub fn follows_speed(&self) -> bool {
        let name = self.as_str().to_lowercase();
        !["b", "kb", "mb", "gb", "tb", "count", "%"].contains(&name.as_str())
    }
}

impl From<String> for Unit {
    fn from(name: String) -> Self {
        use Unit::{Bytes, BytesPerSecond, Count, PerSecond, Seconds};
        let mut known = [Seconds, PerSecond, BytesPerSecond, Bytes, Count].into_iter();
        (known.find(|unit| unit.as_str() == name)).unwrap_or(Self::Other(name))
    }
}

impl From<Unit> for String {
    fn from(unit: Unit) -> Self {
        unit.as_str().to_owned()
    }
}
