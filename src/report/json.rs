//! Output for programs. The schemas are published in docs/schema.

use crate::error::{Context, Result};

pub fn render(report: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(report).cannot("encode the report")? + "\n")
}

#[cfg(test)]
mod tests {
    use schemars::JsonSchema;
    use schemars::generate::SchemaSettings;

    use super::*;
    use crate::answer::advise::Measured;
    use crate::answer::analysis::Report;
    use crate::answer::bisect::Bisected;
    use crate::answer::explain::Explained;
    use crate::answer::fleet::Fleet;
    use crate::answer::predict::Forecast;
    use crate::answer::trend::Trend;
    use crate::report::inspect::Inspection;

    fn is_current<T: JsonSchema>(name: &str) -> bool {
        let generator = SchemaSettings::draft2020_12()
            .for_serialize()
            .into_generator();
        let current = render(&generator.into_root_schema_for::<T>()).unwrap();
        let path = format!("{}/docs/schema/{name}.json", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("SPECTAX_UPDATE_SCHEMA").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        std::fs::read_to_string(path).unwrap() == current
    }

    #[test]
    fn the_published_schema_of_advice_is_current() {
        assert!(is_current::<Measured>("advise"));
    }

    #[test]
    fn the_published_schemas_are_current() {
        assert_eq!(
            [
                is_current::<Report>("report"),
                is_current::<Explained>("explain"),
                is_current::<Inspection>("inspect"),
                is_current::<Forecast>("predict"),
                is_current::<Fleet>("fleet"),
                is_current::<Bisected>("bisect"),
                is_current::<Trend>("trend"),
            ],
            [true; 7],
            "a shape changed; if that is meant, run `SPECTAX_UPDATE_SCHEMA=1 cargo test --lib schema`"
        );
    }
}
