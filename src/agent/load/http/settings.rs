use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::load::FixedRate;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Http {
    /// `HOST:PORT`
    pub server: String,
    pub path: String,
    /// Of every reply's body, where that is known.
    pub length: Option<u64>,
    pub connections: usize,
    pub threads: usize,
    pub keep_alive: bool,
    /// Without it, each connection sends as soon as it has its reply.
    pub fixed: Option<FixedRate>,
    /// How long the server may stay silent.
    pub timeout: Duration,
}
