use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use super::*;

const GOOD: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

impl Http {
    fn run(&self) -> Result<Served> {
        let mut load = self.open()?;
        load.slice(Duration::from_millis(250), 0)?;
        load.report()
    }
}

/// A load on a server that gives each connection's nth request `reply(n)`, or hangs up.
fn against(reply: fn(usize) -> Option<&'static str>) -> Http {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let requests = lines.filter(String::is_empty).enumerate();
                for text in requests.map_while(|(nth, _)| reply(nth)) {
                    let _ = (&stream).write_all(text.as_bytes());
                }
            });
        }
    });
    Http {
        server,
        path: "/".to_owned(),
        length: Some(2),
        connections: 3,
        threads: 2,
        keep_alive: true,
        fixed: Some(FixedRate {
            rate: 200.0,
            overtime: Duration::from_secs(60),
        }),
        timeout: Duration::from_secs(60),
    }
}

#[test]
fn a_fixed_rate_sends_exactly_its_plan_even_if_kept_connections_are_closed() {
    for load in [
        against(|_| Some(GOOD)),
        against(|nth| (nth < 3).then_some(GOOD)),
    ] {
        let served = load.run().unwrap();
        assert_eq!((served.good, served.failed, served.unsent), (50, 0, 0));
    }
}

#[test]
fn requests_that_were_never_sent_count_against_the_server() {
    let slow = against(|_| {
        std::thread::sleep(Duration::from_millis(100));
        Some(GOOD)
    });
    let overtime = Duration::from_millis(250);
    let fixed = slow.fixed.map(|fixed| FixedRate { overtime, ..fixed });
    let served = Http { fixed, ..slow }.run().unwrap();
    assert_eq!(served.good + served.unsent, 50);
    assert!(served.unsent > 25 && served.p50 > 0.2, "{served:?}");
}

#[test]
fn wrong_replies_and_silence_give_no_rate() {
    let timeout = Duration::from_millis(100);
    for (load, cause) in [
        (
            against(|_| Some("HTTP/1.1 503 Busy\r\nContent-Length: 2\r\n\r\nno")),
            "status 503",
        ),
        (
            against(|_| Some("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nx")),
            "1 bytes, not 2",
        ),
        (against(|_| None), "ended early"),
        (
            Http {
                timeout,
                ..against(|_| Some(""))
            },
            "sent nothing for 100ms",
        ),
    ] {
        let error = load.run().unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}
