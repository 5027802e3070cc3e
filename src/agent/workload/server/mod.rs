//! Real servers under load. In each round, a server is started and warmed up for each treatment,
//! and they are measured in turns. A new server is a file with a `Service`, named in `KINDS`.

mod address;
mod apache;
mod care;
mod clients;
mod cost;
mod daemon;
mod database;
mod footprint;
mod haproxy;
mod http;
mod installed;
mod jobs;
mod mariadb;
mod nginx;
mod options;
mod own;
mod pipeline;
mod postgresql;
mod redis;
mod remote_control;
mod seed;
mod service;
mod side_by_side;
mod testbed;
mod tree;
mod udp;
mod vigil;

pub use address::Whereabouts;
pub use own::own;

use super::WorkloadKind;

pub const KINDS: &[WorkloadKind] = &[
    nginx::KIND,
    apache::KIND,
    haproxy::KIND,
    redis::KIND,
    mariadb::KIND,
    postgresql::KIND,
    udp::KIND,
];
