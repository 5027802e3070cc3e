/// How a server's variants, or a round's guests, are measured. Values of one method do not compare with the other's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Method {
    /// All live at once, and take turns in slices.
    SideBySide,
    /// One after the other, each in one piece.
    Sequential,
}

impl Method {
    /// The guests' method, among the settings in a results file.
    pub const OF_GUESTS: &str = "the guests' method";

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Its name among the settings in a results file.
    pub fn key(workload: &str) -> String {
        format!("{workload} method")
    }
}
