//! Real servers under load. In each round, for each treatment, a server is started, waited for,
//! warmed up, measured and stopped. A new server is a file with a `Service`, named in `KINDS`.

mod address;
mod apache;
mod care;
mod clients;
mod cost;
mod daemon;
mod haproxy;
mod http;
mod installed;
mod jobs;
mod mariadb;
mod nginx;
mod options;
mod own;
mod redis;
mod service;
mod testbed;
mod udp;

pub use address::Whereabouts;
pub use own::own;

use super::WorkloadKind;

pub const KINDS: &[WorkloadKind] = &[
    nginx::KIND,
    apache::KIND,
    haproxy::KIND,
    redis::KIND,
    mariadb::KIND,
    udp::KIND,
];
