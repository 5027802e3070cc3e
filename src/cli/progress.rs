//! The progress bar. It has no thread of its own, so it is never drawn inside a timed stretch.

use std::cell::RefCell;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::output;
use crate::error::Result;
use crate::prose::printable_lines;
use crate::quantity::about;
use crate::run::{Cancel, Consent, Controller, Event};

const REDRAW_EVERY: Duration = Duration::from_millis(250);

/// Where stderr is a log, a long run writes a line this often.
const LOG_EVERY: Duration = Duration::from_secs(30);

const STEPS: u64 = 1000;

pub struct Progress {
    bar: Option<ProgressBar>,
    /// When it last showed, as time spent.
    shown: Option<Duration>,
}

impl Progress {
    /// A controller that shows its events here, and that signals cancel. The bar goes when it does.
    pub fn controller(consent: Consent) -> Result<Controller> {
        let progress = RefCell::new(Self::new());
        let show = move |event: &Event| progress.borrow_mut().show(event);
        Ok(Controller::new(consent, Cancel::on_signals()?, show))
    }

    fn new() -> Self {
        let bar = std::io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{bar:24} {prefix} {wide_msg}")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::with_draw_target(Some(STEPS), ProgressDrawTarget::stderr())
                .with_style(style)
        });
        Self { bar, shown: None }
    }

    fn show(&mut self, event: &Event) {
        match event {
            Event::Record(_) => {}
            Event::Notice(text) => self.log(text),
            Event::Progress { spent, left, doing } => self.progress(*spent, *left, doing),
            Event::Rebooting { machine, into } => {
                self.log(&format!("Rebooting {machine} into {into}."))
            }
        }
    }

    fn log(&mut self, line: &str) {
        let write = || output::log(&printable_lines(line));
        match &self.bar {
            Some(bar) if self.shown.is_some() => bar.suspend(write),
            _ => write(),
        }
    }

    fn progress(&mut self, spent: Duration, left: Duration, doing: &str) {
        let since = spent.saturating_sub(self.shown.unwrap_or_default());
        let time = || match left.is_zero() {
            // The estimate was wrong, so there is none until a round has ended.
            true => format!("{} so far,", about(spent)),
            false => format!("{} left,", about(left.max(Duration::from_secs(1)))),
        };
        match &self.bar {
            // A step that follows a long one may be long too, and should be named.
            Some(bar) if self.shown.is_none() || since >= REDRAW_EVERY => {
                bar.set_prefix(time());
                bar.set_message(printable_lines(doing));
                bar.set_position((STEPS as f64 * spent.div_duration_f64(spent + left)) as u64);
            }
            None if since >= LOG_EVERY => {
                output::log(&format!("{} {}", time(), printable_lines(doing)));
            }
            _ => return,
        }
        self.shown = Some(spent);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
