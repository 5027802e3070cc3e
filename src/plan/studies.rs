//! The built-in studies: ordinary experiment files.

use super::Draft;
use crate::error::Result;
use crate::suggest;

#[derive(serde::Serialize)]
pub struct Study {
    pub name: &'static str,
    pub about: &'static str,
    #[serde(skip)]
    pub text: &'static str,
}

pub const STUDIES: &[Study] = &[
    Study {
        name: "workstation",
        about: "kernel paths, file operations and a build, with PTI off and on",
        text: include_str!("../../studies/workstation.toml"),
    },
    Study {
        name: "web",
        about: "nginx, Apache and MariaDB, and whether the allocator changes the cost",
        text: include_str!("../../studies/web.toml"),
    },
    Study {
        name: "proxy",
        about: "HAProxy's connection rate, latency and capacity, and UDP",
        text: include_str!("../../studies/proxy.toml"),
    },
    Study {
        name: "redis",
        about: "Redis with an append-only file, with and without pipelining",
        text: include_str!("../../studies/redis.toml"),
    },
];

impl Study {
    pub fn find(name: &str) -> Result<&'static Self> {
        let found = STUDIES
            .iter()
            .find(|study| study.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| suggest::unknown("study", name, STUDIES.iter().map(|study| study.name)))
    }

    pub fn draft(&self) -> Result<Draft> {
        Draft::parse(self.text, &format!("study {}", self.name))
    }
}
