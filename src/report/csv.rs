//! The samples as a table, which reads back to the same report.

use std::borrow::Cow;

use serde::Serialize;

use crate::error::{Context, Result};
use crate::record::import::table::spelling::{
    About, CAVEATS, COLUMNS, Column, heading, origin_cell, protect,
};
use crate::record::{Better, Dataset, FactorInfo, Row, Sample, Variant};

const ACTION: &str = "write the table";

pub fn render(data: &Dataset, baseline: usize) -> Result<String> {
    let first = baseline as u32;
    // The reader takes the order of variants and rows from where each first appears.
    let mut samples: Vec<(usize, &Sample)> = data.samples.iter().enumerate().collect();
    samples.sort_by_key(|(_, sample)| (sample.variant != first, sample.variant, sample.row));

    let mut table = csv::Writer::from_writer(Vec::new());
    let factors = data.factors.iter().map(|factor| heading(&factor.name));
    let names = factors.chain(COLUMNS.iter().map(|(_, name)| Cow::from(*name)));
    table
        .write_record(names.map(Cow::into_owned))
        .cannot(ACTION)?;

    let mut about = json(&About {
        design: data.design,
        factors: data.factors.clone(),
        warnings: data.warnings.clone(),
    })?;
    for of_variant in samples.chunk_by(|a, b| a.1.variant == b.1.variant) {
        let variant = &data.variants[of_variant[0].1.variant as usize];
        let mut host = variant.host.as_ref().map_or(Ok(String::new()), json)?;
        let level =
            |factor: &FactorInfo| variant.levels.get(&factor.name).map_or("".into(), protect);
        let levels: Vec<_> = data.factors.iter().map(level).collect();
        for of_row in of_variant.chunk_by(|a, b| a.1.row == b.1.row) {
            let row = &data.rows[of_row[0].1.row as usize];
            let caveats = caveats(data, variant, row);
            let proof = variant.states.get(&row.workload);
            for (order, sample) in of_row {
                let cells = COLUMNS.map(|(column, _)| match column {
                    Column::Workload => protect(&row.workload),
                    Column::Metric => protect(&row.metric),
                    Column::Value => sample.value.to_string().into(),
                    Column::Unit if row.unit.as_str().is_empty() => "".into(),
                    Column::Unit => protect(row.unit.as_str()),
                    Column::Better if row.better == Better::Higher => "higher".into(),
                    Column::Better => "lower".into(),
                    Column::Control => yes_or_no(row.control),
                    Column::Round => number(sample.round),
                    Column::Primary => yes_or_no(row.primary),
                    Column::Failed => number(Some(sample.failed).filter(|share| *share > 0.0)),
                    Column::Boot => number(sample.boot),
                    Column::Warnings => caveats.as_str().into(),
                    Column::State => proof.map_or("".into(), |proof| protect(&proof.0)),
                    Column::Host => std::mem::take(&mut host).into(),
                    Column::About => std::mem::take(&mut about).into(),
                    Column::Order => number(Some(order)),
                    Column::Origin => origin_cell(sample.origin).into(),
                });
                let line = levels.iter().chain(&cells).map(|cell| cell.as_bytes());
                table.write_record(line).cannot(ACTION)?;
            }
        }
    }
    String::from_utf8(table.into_inner().cannot(ACTION)?).cannot(ACTION)
}

fn caveats(data: &Dataset, variant: &Variant, row: &Row) -> String {
    let applies = |code| {
        let mut raised = data.warnings.iter().filter(|warning| warning.code == code);
        raised.any(|warning| warning.touches(&row.workload, &variant.levels))
    };
    let codes = CAVEATS.iter().filter(|(code, _)| applies(*code));
    Vec::from_iter(codes.map(|(code, _)| code.name())).join(" ")
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).cannot(ACTION)
}

fn yes_or_no(flag: bool) -> Cow<'static, str> {
    if flag { "yes" } else { "no" }.into()
}

fn number(number: Option<impl ToString>) -> Cow<'static, str> {
    number.map_or("".into(), |number| number.to_string().into())
}
