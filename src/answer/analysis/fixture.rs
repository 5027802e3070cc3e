//! Made-up datasets with known answers, for tests.

use crate::host::{HostState, State, Vulnerability};
use crate::record::{Dataset, Design, FactorInfo, Levels, Proof, Row, Sample, Variant};

/// Variants are written like `pti=off,allocator=glibc`.
pub fn dataset(design: Design, variants: &[&str]) -> Dataset {
    let variant = |text: &&str| Variant {
        levels: text
            .split(',')
            .filter_map(|level| level.split_once('='))
            .collect::<Levels>(),
        ..Variant::default()
    };
    let variants: Vec<Variant> = variants.iter().map(variant).collect();
    let factor = |name: &String| FactorInfo {
        name: name.clone(),
        ..FactorInfo::default()
    };
    Dataset {
        design,
        factors: variants[0].levels.0.keys().map(factor).collect(),
        variants,
        ..Dataset::default()
    }
}

pub fn off_and_on() -> Dataset {
    dataset(Design::Matrix, &["pti=off", "pti=on"])
}

pub fn timed(workload: &str) -> Row {
    Row::new(workload, "time", "s").primary()
}

pub fn rate(workload: &str) -> Row {
    Row::new(workload, "rate", "1/s").primary()
}

pub fn control() -> Row {
    Row {
        control: true,
        ..timed("arithmetic")
    }
}

pub fn sample(row: u32, variant: usize, round: u32, value: f64) -> Sample {
    Sample {
        row,
        variant: variant as u32,
        value,
        round: Some(round),
        boot: Some(round),
        failed: 0.0,
        origin: Default::default(),
    }
}

/// Adds `rounds` samples around each variant's centre, up to the share `noise` away from it.
pub fn add(data: &mut Dataset, row: Row, centres: &[f64], rounds: u32, noise: f64) {
    let row = data.row(row);
    for round in 0..rounds {
        for (variant, centre) in centres.iter().enumerate() {
            let wobble = (f64::from(round) * (2.4 + 1.3 * variant as f64) + f64::from(row)).sin();
            let value = centre * (1.0 + noise * wobble);
            data.samples.push(sample(row, variant, round, value));
        }
    }
}

/// Makes every factor a protection that takes a boot, with each variant's state read back.
pub fn protect(data: &mut Dataset) {
    for factor in &mut data.factors {
        factor.gives_up = Some(format!("what {} protects", factor.name));
        factor.parameter = Some(format!("{}=off", factor.name));
        factor.boots = true;
    }
    for variant in &mut data.variants {
        let state = |row: &Row| (row.workload.clone(), Proof(variant.levels.to_string()));
        variant.states = data.rows.iter().map(state).collect();
    }
}

pub fn host(release: &str, meltdown: State) -> Option<HostState> {
    let mut host = HostState::default();
    host.kernel.release = Some(release.to_owned());
    let vulnerability = Vulnerability {
        state: meltdown,
        text: format!("{meltdown:?}"),
    };
    host.vulnerabilities
        .insert("meltdown".to_owned(), vulnerability);
    Some(host)
}

/// `syscall` takes 100 ns bare. PTI adds 200, MDS 60, and 40 more goes only with all off.
pub fn breakdown() -> Dataset {
    let variants = [
        "pti=on,mds=on,mitigations=on",
        "pti=on,mds=off,mitigations=on",
        "pti=off,mds=on,mitigations=on",
        "pti=on,mds=on,mitigations=off",
    ];
    let mut data = dataset(Design::Breakdown, &variants);
    let times = [400e-9, 340e-9, 200e-9, 100e-9];
    add(&mut data, timed("syscall"), &times, 12, 0.01);
    add(&mut data, rate("udp"), &times.map(f64::recip), 12, 0.02);
    add(&mut data, control(), &[1e-9; 4], 12, 0.005);
    protect(&mut data);
    data
}
