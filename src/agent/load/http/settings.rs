use std::time::Duration;

use serde::{Deserialize, Serialize};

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
    /// Requests a second. Without it, each connection sends as soon as it has its reply.
    pub rate: Option<f64>,
    /// How long after a slice's end requests that are behind their plan may still be sent.
    pub overtime: Duration,
    /// How long the server may stay silent.
    pub timeout: Duration,
}
