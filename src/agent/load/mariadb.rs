//! Transactions after sysbench's `oltp_read_only` and `oltp_read_write`, on tables that sysbench
//! can use too. As there, the statements are prepared once for each connection.

use std::io;
use std::net::TcpStream;

use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use sha1_smol::Sha1;

use super::dialogue::{Dialect, Dice, Heard, Script, exchange};

/// The database and its user.
const NAME: &str = "sbtest";
/// CONNECT_WITH_DB, PROTOCOL_41, TRANSACTIONS, SECURE_CONNECTION and PLUGIN_AUTH, after the bit
/// that asks for none of MariaDB's extensions.
const CAPABILITIES: u32 = 1 | 8 | 1 << 9 | 1 << 13 | 1 << 15 | 1 << 19;
const UTF8: u8 = 33;

/// The first byte of a command.
const PREPARE: u8 = 0x16;
const EXECUTE: u8 = 0x17;
/// The first byte of a reply's packet.
const OK: u8 = 0;
const END: u8 = 0xfe;
const ERROR: u8 = 0xff;

/// Rows in a range.
const RANGE: u64 = 100;

/// `{}` is the table.
const STATEMENTS: [&str; 11] = [
    "BEGIN",
    "COMMIT",
    "SELECT c FROM {} WHERE id=?",
    "SELECT c FROM {} WHERE id BETWEEN ? AND ?",
    "SELECT SUM(k) FROM {} WHERE id BETWEEN ? AND ?",
    "SELECT c FROM {} WHERE id BETWEEN ? AND ? ORDER BY c",
    "SELECT DISTINCT c FROM {} WHERE id BETWEEN ? AND ? ORDER BY c",
    "UPDATE {} SET k=k+1 WHERE id=?",
    "UPDATE {} SET c=? WHERE id=?",
    "DELETE FROM {} WHERE id=?",
    "INSERT INTO {} (id, k, c, pad) VALUES (?, ?, ?, ?)",
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Oltp {
    pub tables: u64,
    pub rows: u64,
    pub writes: bool,
}

enum Argument {
    Number(u64),
    /// Of this many random digits, under 251.
    Digits(u8),
}

impl Oltp {
    /// The statements in each transaction.
    pub fn queries(&self) -> f64 {
        if self.writes { 20.0 } else { 16.0 }
    }

    /// The statements that make its tables, one on each line.
    pub fn create(&self) -> String {
        let rows = self.rows;
        let table = |number| {
            format!(
                "CREATE TABLE {NAME}{number} (id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, k INT NOT NULL DEFAULT 0, \
                 c CHAR(120) NOT NULL DEFAULT '', pad CHAR(60) NOT NULL DEFAULT '') ENGINE=InnoDB;\n\
                 INSERT INTO {NAME}{number} SELECT seq, 1 + CRC32(seq) % {rows}, RPAD('', 119, CRC32(seq)), \
                 RPAD('', 59, seq) FROM seq_1_to_{rows};\n\
                 CREATE INDEX k_{number} ON {NAME}{number} (k);\n"
            )
        };
        let tables = String::from_iter((1..=self.tables).map(table));
        format!("CREATE DATABASE {NAME};\nUSE {NAME};\n{tables}")
    }

    /// The statement that lets the client in.
    pub fn grant(password: &str) -> String {
        format!("GRANT ALL ON {NAME}.* TO {NAME} IDENTIFIED BY '{password}';\n")
    }
}

impl Dialect for Oltp {
    /// The server's numbers for the `STATEMENTS`, table after table.
    type Session = Vec<[u8; 4]>;

    fn log_in(&self, stream: &mut TcpStream, password: &str) -> io::Result<Option<Self::Session>> {
        let greeting = ask(stream, &[], |_| 1)?;
        let odd = || io::Error::other("it does not speak MariaDB's protocol");
        let proof = proof(password, &greeting).ok_or_else(odd)?;
        let mut login = Vec::new();
        packet(1, &mut login, |body| {
            body.extend([CAPABILITIES, 1 << 24].map(u32::to_le_bytes).as_flattened());
            body.push(UTF8);
            body.extend([0; 23]);
            body.extend(format!("{NAME}\0\x14").bytes().chain(proof));
            body.extend(format!("{NAME}\0mysql_native_password\0").bytes());
        });
        if ask(stream, &login, |_| 1)?.first() != Some(&OK) {
            return Err(io::Error::other("it asks for another kind of password"));
        }
        let mut numbers = Vec::new();
        for table in 1..=self.tables {
            for statement in STATEMENTS {
                let (text, mut request) = (
                    statement.replace("{}", &format!("{NAME}{table}")),
                    Vec::new(),
                );
                packet(0, &mut request, |body| {
                    body.extend([PREPARE].into_iter().chain(text.bytes()))
                });
                // The columns and the parameters are described in turn, where there are any.
                let described = |count: u8| usize::from(count) + usize::from(count > 0);
                let reply = ask(stream, &request, |first| match *first {
                    [OK, _, _, _, _, columns, _, parameters, ..] => {
                        1 + described(columns) + described(parameters)
                    }
                    _ => 1,
                })?;
                numbers.push(
                    *reply
                        .get(1..)
                        .and_then(<[u8]>::first_chunk)
                        .ok_or_else(odd)?,
                );
            }
        }
        Ok(Some(numbers))
    }

    fn transaction(
        &self,
        numbers: &Self::Session,
        _part: usize,
        dice: &mut Dice,
        script: &mut Script,
    ) {
        use Argument::{Digits, Number};
        let table = dice.random_range(0..self.tables) as usize * STATEMENTS.len();
        let mut rows = Dice::from_rng(dice);
        let mut row = || rows.random_range(1..=self.rows);
        let mut run = |statement: usize, arguments: &[Argument]| {
            packet(0, &mut script.bytes, |body| {
                execute(numbers[table + statement], arguments, dice, body)
            });
            script.end_step();
        };
        run(0, &[]);
        (0..10).for_each(|_| run(2, &[Number(row())]));
        for statement in 3..=6 {
            let first = row();
            run(statement, &[Number(first), Number(first + RANGE - 1)]);
        }
        if self.writes {
            run(7, &[Number(row())]);
            run(8, &[Digits(119), Number(row())]);
            let id = row();
            run(9, &[Number(id)]);
            run(10, &[Number(id), Number(row()), Digits(119), Digits(59)]);
        }
        run(1, &[]);
    }

    fn reply(input: &[u8]) -> Option<Heard> {
        // A result is its columns and then its rows, and each list has an end.
        let (mut length, mut ends) = (0, 0);
        for body in packets(input) {
            let (first, fault) = (length == 0, fault(body));
            length += 4 + body.len();
            ends += usize::from(body.first() == Some(&END));
            if fault.is_some() || ends == 2 || (first && body.first() == Some(&OK)) {
                return Some(Heard { length, fault });
            }
        }
        None
    }
}

fn execute(statement: [u8; 4], arguments: &[Argument], dice: &mut Dice, body: &mut Vec<u8>) {
    body.push(EXECUTE);
    body.extend(statement);
    // No cursor, and once.
    body.extend([0, 1, 0, 0, 0]);
    if arguments.is_empty() {
        return;
    }
    // None is null, and their types follow.
    body.extend([0, 1]);
    body.extend(arguments.iter().flat_map(|argument| match argument {
        Argument::Number(_) => [0x03, 0],
        Argument::Digits(_) => [0xfe, 0],
    }));
    for argument in arguments {
        match *argument {
            Argument::Number(number) => body.extend((number as u32).to_le_bytes()),
            Argument::Digits(count) => {
                body.push(count);
                body.extend((0..count).map(|_| dice.random_range(b'0'..=b'9')));
            }
        }
    }
}

/// Of `mysql_native_password`: the password's hash, masked by way of the salt in the greeting.
fn proof(password: &str, greeting: &[u8]) -> Option<[u8; 20]> {
    let after_version = &greeting[greeting.iter().position(|byte| *byte == 0)? + 1..];
    let salt = [after_version.get(4..12)?, after_version.get(31..43)?].concat();
    let hash = |bytes: &[u8]| Sha1::from(bytes).digest().bytes();
    let once = hash(password.as_bytes());
    let mask = hash(&[&salt[..], &hash(&once)].concat());
    Some(std::array::from_fn(|index| once[index] ^ mask[index]))
}

/// The first packet of the reply, which tells `count` how many there are.
fn ask(
    stream: &mut TcpStream,
    request: &[u8],
    count: impl Fn(&[u8]) -> usize,
) -> io::Result<Vec<u8>> {
    let whole = |input: &[u8]| Some(packets(input).nth(count(packets(input).next()?) - 1)?.len());
    let reply = exchange(stream, request, whole)?;
    let first = packets(&reply).next().unwrap_or_default();
    fault(first).map_or(Ok(first.to_vec()), |fault| Err(io::Error::other(fault)))
}

fn packet(sequence: u8, bytes: &mut Vec<u8>, write_body: impl FnOnce(&mut Vec<u8>)) {
    let start = bytes.len();
    bytes.extend([0, 0, 0, sequence]);
    write_body(bytes);
    let length = (bytes.len() - start - 4).to_le_bytes();
    bytes[start..start + 3].copy_from_slice(&length[..3]);
}

/// The bodies of the whole packets at the start of `input`.
fn packets(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&[low, middle, high, _], rest) = input.split_first_chunk()?;
        let body;
        (body, input) =
            rest.split_at_checked(u32::from_le_bytes([low, middle, high, 0]) as usize)?;
        Some(body)
    })
}

fn fault(body: &[u8]) -> Option<String> {
    match body {
        [ERROR, _, _, b'#', _, _, _, _, _, text @ ..] | [ERROR, _, _, text @ ..] => {
            Some(String::from_utf8_lossy(text).into_owned())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::dialogue::assert_whole_only_at_its_end;
    use super::*;

    #[test]
    fn replies() {
        let (end, row): (&[u8], &[u8]) = (b"\xfe\0\0\x02\0", b"\0\0\x01a");
        let deadlock = b"\xff\xbd\x04#40001Deadlock found";
        for (bodies, fault) in [
            (&[&b"\0\x01\0\x02\0\0\0"[..]][..], None),
            (&[b"\x01", b"\x03def", end, row, row, end], None),
            (&[deadlock], Some("Deadlock found")),
            (
                &[b"\x01", b"\x03def", end, row, deadlock],
                Some("Deadlock found"),
            ),
        ] {
            let mut reply = Vec::new();
            for body in bodies {
                packet(1, &mut reply, |bytes| bytes.extend(*body));
            }
            assert_whole_only_at_its_end::<Oltp>(&reply, fault);
        }
    }
}
