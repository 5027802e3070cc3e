//! Follows one HTTP/1.1 reply through however many reads it comes in.

use httparse::Status;

/// A head, a chunk's size line or a trailer may be this long.
const LONGEST_LINE: usize = 64 << 10;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Awaiting {
    #[default]
    Head,
    Body(u64),
    ChunkSize,
    Chunk(u64),
    Trailer,
    Close,
    Nothing,
}

#[derive(Default)]
pub struct HttpReply {
    awaiting: Awaiting,
    /// The start of a head or a line whose end has not come yet.
    partial: Vec<u8>,
    pub status: u16,
    /// Of the body.
    pub length: u64,
    /// The server will close the connection after it.
    pub closes: bool,
}

type Fault = &'static str;

impl HttpReply {
    pub fn reset(&mut self) {
        self.awaiting = Awaiting::Head;
        self.partial.clear();
        self.length = 0;
    }

    pub fn has_begun(&self) -> bool {
        self.awaiting != Awaiting::Head || !self.partial.is_empty()
    }

    pub fn ends_at_close(&self) -> bool {
        self.awaiting == Awaiting::Close
    }

    /// Whether these bytes complete it.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<bool, Fault> {
        let mut joined = std::mem::take(&mut self.partial);
        let mut rest = if joined.is_empty() {
            bytes
        } else {
            joined.extend_from_slice(bytes);
            &joined
        };
        while !rest.is_empty() {
            match self.step(rest)? {
                Some(used) => rest = &rest[used..],
                None if rest.len() > LONGEST_LINE => return Err("a reply's head is over 64 KiB"),
                None => {
                    self.partial = rest.to_vec();
                    break;
                }
            }
        }
        Ok(self.awaiting == Awaiting::Nothing)
    }

    /// The number of bytes used, or none if it takes more.
    fn step(&mut self, bytes: &[u8]) -> Result<Option<usize>, Fault> {
        let up_to = |left: u64| left.min(bytes.len() as u64);
        let (used, next) = match self.awaiting {
            Awaiting::Head => return self.head(bytes),
            Awaiting::Body(left) => match up_to(left) {
                used if used == left => (used as usize, Awaiting::Nothing),
                used => (used as usize, Awaiting::Body(left - used)),
            },
            Awaiting::Chunk(left) => match up_to(left) {
                used if used == left => (used as usize, Awaiting::ChunkSize),
                used => (used as usize, Awaiting::Chunk(left - used)),
            },
            Awaiting::ChunkSize => match httparse::parse_chunk_size(bytes) {
                Ok(Status::Partial) => return Ok(None),
                Ok(Status::Complete((used, 0))) => (used, Awaiting::Trailer),
                Ok(Status::Complete((used, size))) => {
                    self.length = self.length.saturating_add(size);
                    // A line end follows the data.
                    (used, Awaiting::Chunk(size.saturating_add(2)))
                }
                Err(_) => return Err("a reply has a malformed chunk"),
            },
            Awaiting::Trailer => match bytes.iter().position(|byte| *byte == b'\n') {
                None => return Ok(None),
                Some(end @ ..=1) => (end + 1, Awaiting::Nothing),
                Some(end) => (end + 1, Awaiting::Trailer),
            },
            Awaiting::Close => {
                self.length += bytes.len() as u64;
                (bytes.len(), Awaiting::Close)
            }
            Awaiting::Nothing => return Err("a reply is longer than it says"),
        };
        self.awaiting = next;
        Ok(Some(used))
    }

    fn head(&mut self, bytes: &[u8]) -> Result<Option<usize>, Fault> {
        let mut headers = [const { std::mem::MaybeUninit::uninit() }; 100];
        let mut head = httparse::Response::new(&mut []);
        let parsed = httparse::ParserConfig::default()
            .parse_response_with_uninit_headers(&mut head, bytes, &mut headers)
            .map_err(|_| "a reply is not HTTP")?;
        let Status::Complete(used) = parsed else {
            return Ok(None);
        };
        self.status = head.code.unwrap_or(0);
        self.closes = head.version == Some(0);
        let (mut length, mut chunked) = (None, false);
        for header in head.headers.iter() {
            if header.name.eq_ignore_ascii_case("content-length") {
                let number = str::from_utf8(header.value).ok();
                let number = number.and_then(|number| number.parse::<u64>().ok());
                length = Some(number.ok_or("a reply's length is not a number")?);
            } else if header.name.eq_ignore_ascii_case("transfer-encoding") {
                chunked = true;
            } else if header.name.eq_ignore_ascii_case("connection") {
                self.closes = header.value.eq_ignore_ascii_case(b"close");
            }
        }
        self.awaiting = match (self.status, length) {
            (100..200, _) => Awaiting::Head,
            (204 | 304, _) => Awaiting::Nothing,
            _ if chunked => Awaiting::ChunkSize,
            (_, Some(0)) => Awaiting::Nothing,
            (_, Some(length)) => {
                self.length = length;
                Awaiting::Body(length)
            }
            (_, None) => Awaiting::Close,
        };
        Ok(Some(used))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_reads_the_same_wherever_it_is_cut() {
        for (text, status, length, closes) in [
            (
                "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
                200,
                5,
                false,
            ),
            ("HTTP/1.0 404 No\r\ncontent-length: 0\r\n\r\n", 404, 0, true),
            (
                "HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 OK\r\nConnection: Close\r\n\r\n",
                204,
                0,
                true,
            ),
            (
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\na;x\r\n0123456789\r\n0\r\nA: b\r\n\r\n",
                200,
                12,
                false,
            ),
        ] {
            for piece in 1..=text.len() {
                let mut reply = HttpReply::default();
                let pieces = text.as_bytes().chunks(piece);
                let done: Vec<bool> = pieces.map(|bytes| reply.feed(bytes).unwrap()).collect();
                assert_eq!(done.iter().position(|done| *done), Some(done.len() - 1));
                assert_eq!(
                    (reply.status, reply.length, reply.closes),
                    (status, length, closes)
                );
            }
        }
    }

    #[test]
    fn what_is_not_one_reply_is_a_fault() {
        let endless = format!("HTTP/1.1 200 OK\r\nA: {}", "b".repeat(LONGEST_LINE));
        for text in [
            "-ERR unknown command\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nabc",
            "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n",
            &endless,
        ] {
            assert!(
                HttpReply::default().feed(text.as_bytes()).is_err(),
                "{text}"
            );
        }
    }
}
