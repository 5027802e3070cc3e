//! The settings that a results file was measured with, in today's words.

use indexmap::IndexMap;

use super::contents::Contents;
use crate::host::digest;
use crate::record::Method;

/// The first release disguised these.
const CLIENTS: [&str; 5] = ["siege", "wrk", "wrk2", "ab", "memtier"];

/// Enough to tell two texts apart, and too little to confirm a guess at a path or a password.
pub fn disguised(text: &str) -> String {
    format!("#{:03x}", digest(text) % 4093)
}

impl Contents {
    /// The header has the method that was meant, and a warning says if it could not be kept. A
    /// server without one is from before there was a choice.
    pub fn settings(&self) -> IndexMap<String, String> {
        let mut settings = self.header.experiment.settings.clone();
        let of_guests = settings.entry(Method::OF_GUESTS.to_owned());
        of_guests.or_insert_with(|| Method::Sequential.name().to_owned());
        for server in self.data.servers() {
            let key = Method::key(server);
            if !settings.contains_key(&key) || self.data.ran_sequentially(server) {
                settings.insert(key, Method::Sequential.name().to_owned());
            }
            if let Some(client) = settings.get_mut(&format!("{server} client"))
                && let Some(name) = CLIENTS.into_iter().find(|name| disguised(name) == *client)
            {
                name.clone_into(client);
            }
        }
        settings
    }
}
