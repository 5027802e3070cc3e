//! Transactions on a bank's accounts, after pgbench's `select-only` and `tpcb-like`. As there by
//! default, each statement travels as text, in PostgreSQL's simple query protocol.

use std::io;
use std::net::TcpStream;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::dialogue::{Dialect, Dice, Heard, Script, exchange};

const VERSION_3: [u8; 4] = [0, 3, 0, 0];
const ASKS_FOR_PASSWORD: &[u8] = &[0, 0, 0, 3];
/// `cannot_connect_now`
const STARTING: &str = "57P03";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bank {
    pub accounts: u64,
    /// Each has ten tellers.
    pub branches: u64,
    pub writes: bool,
}

impl Bank {
    /// The statements that make its tables, one on each line.
    pub fn create(&self) -> String {
        let Self {
            accounts, branches, ..
        } = self;
        let table = |name, rows, filler| {
            format!(
                "CREATE TABLE {name} AS SELECT id, 1 + id % {branches} AS branch, 0::bigint AS balance, \
                 ''::char({filler}) AS filler FROM generate_series(1, {rows}) AS id\n\
                 ALTER TABLE {name} ADD PRIMARY KEY (id)\nVACUUM (FREEZE, ANALYZE) {name}\n"
            )
        };
        table("accounts", *accounts, 84)
            + &table("tellers", 10 * branches, 1)
            + &table("branches", *branches, 1)
            + "CREATE TABLE history (teller int, branch int, account int, amount int, time timestamp)\n"
    }
}

impl Dialect for Bank {
    type Session = ();

    fn log_in(&self, stream: &mut TcpStream, password: &str) -> io::Result<Option<()>> {
        let mut request = Vec::new();
        let start = [&VERSION_3[..], b"user\0spectax\0database\0postgres\0"].concat();
        message(None, &start, &mut request);
        let is_last = |&(kind, body): &(u8, &[u8])| {
            matches!(
                (kind, body),
                (b'Z' | b'E', _) | (b'R', [0, 0, 0, 1..=255, ..])
            )
        };
        loop {
            let reply = exchange(stream, &request, |input| {
                messages(input).position(|it| is_last(&it))
            })?;
            request.clear();
            match messages(&reply).find(is_last) {
                Some((b'Z', _)) => return Ok(Some(())),
                Some((b'R', ASKS_FOR_PASSWORD)) => {
                    message(Some(b'p'), password.as_bytes(), &mut request)
                }
                Some((b'E', body)) if field(body, b'C') == STARTING => return Ok(None),
                Some((b'E', body)) => return Err(io::Error::other(field(body, b'M'))),
                _ => return Err(io::Error::other("it asks for more than a plain password")),
            }
        }
    }

    fn transaction(&self, (): &(), _part: usize, dice: &mut Dice, script: &mut Script) {
        let mut query = |text: &str| {
            message(Some(b'Q'), text.as_bytes(), &mut script.bytes);
            script.end_step();
        };
        let account = dice.random_range(1..=self.accounts);
        let balance = format!("SELECT balance FROM accounts WHERE id = {account}");
        if !self.writes {
            return query(&balance);
        }
        let [teller, branch] = [10, 1].map(|each| dice.random_range(1..=each * self.branches));
        let amount = dice.random_range(-5000..=5000);
        let book =
            |table, id| format!("UPDATE {table} SET balance = balance + {amount} WHERE id = {id}");
        query("BEGIN");
        query(&book("accounts", account));
        query(&balance);
        query(&book("tellers", teller));
        query(&book("branches", branch));
        query(&format!(
            "INSERT INTO history VALUES ({teller}, {branch}, {account}, {amount}, CURRENT_TIMESTAMP)"
        ));
        query("COMMIT");
    }

    fn reply(input: &[u8]) -> Option<Heard> {
        let (mut length, mut fault) = (0, None);
        for (kind, body) in messages(input) {
            length += 5 + body.len();
            match kind {
                b'Z' => return Some(Heard { length, fault }),
                b'E' => fault = Some(field(body, b'M')),
                // Like `SELECT 0`: every statement is about one row.
                b'C' if body.ends_with(b" 0\0") => fault = Some("no such row".to_owned()),
                _ => {}
            }
        }
        None
    }
}

/// Every message that is sent here ends in a zero.
fn message(kind: Option<u8>, body: &[u8], bytes: &mut Vec<u8>) {
    bytes.extend(kind);
    bytes.extend((body.len() as u32 + 5).to_be_bytes());
    bytes.extend_from_slice(body);
    bytes.push(0);
}

/// The kinds and bodies of the whole messages at the start of `input`.
fn messages(mut input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let ([kind, length @ ..], rest) = input.split_first_chunk::<5>()?;
        let body;
        (body, input) =
            rest.split_at_checked(u32::from_be_bytes(*length).saturating_sub(4) as usize)?;
        Some((*kind, body))
    })
}

/// Of an error: `C` is its code, and `M` its message.
fn field(body: &[u8], name: u8) -> String {
    let mut fields = body.split(|byte| *byte == 0);
    let text = fields.find_map(|field| field.strip_prefix(&[name]));
    String::from_utf8_lossy(text.unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::super::dialogue::assert_whole_only_at_its_end;
    use super::*;

    #[test]
    fn replies() {
        for (kind, body, fault) in [
            (b'C', "UPDATE 1", None),
            (b'C', "INSERT 0 1", None),
            (b'C', "SELECT 0", Some("no such row")),
            (b'E', "SERROR\0C53100\0Mdisk full\0", Some("disk full")),
        ] {
            let mut reply = Vec::new();
            message(Some(kind), body.as_bytes(), &mut reply);
            reply.extend(b"Z\0\0\0\x05I");
            assert_whole_only_at_its_end::<Bank>(&reply, fault);
        }
    }
}
