//! Progress and warnings, on standard error.

use std::cell::RefCell;
use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::base::status::{Stage, Status};
use crate::base::text::{printable, wrapped};
use crate::base::units::format_bytes;
use crate::probe::Listener;
use crate::report::words;
use crate::results::{Row, Shape};
use crate::survey::{Activity, Moment, Observer};

/// Prints a line for each finished probe and, on a terminal, shows a spinner for the running one.
pub struct Progress {
    spinner: ProgressBar,
    activity: RefCell<String>,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {prefix}{wide_msg}")
            .expect("the template is valid");
        let spinner = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(Duration::from_millis(200));
        Self { spinner, activity: RefCell::default() }
    }

    pub fn say(&self, message: &str) {
        self.spinner.suspend(|| say(message));
    }

    pub fn show(&self, activity: String) {
        let activity = printable(&activity);
        self.spinner.set_message(activity.clone());
        self.activity.replace(activity);
    }
}

/// Prints to standard error. A failed write is ignored, because measuring should go on even if nothing reads
/// the messages.
pub fn say(message: &str) {
    let width = terminal_size::terminal_size_of(std::io::stderr()).map(|(width, _)| width.0.into());
    let _ = writeln!(std::io::stderr(), "{}", fitted(message, width));
}

/// Prints a line that ends in a command. The line is never wrapped, so that the command can be pasted.
pub fn say_command(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", fitted(line, None));
}

/// Wraps lines between words if there is a terminal's `width`. Without one, as in a log, they stay whole.
fn fitted(message: &str, width: Option<usize>) -> String {
    let fit = |line: String| match width {
        Some(width) => wrapped(&line, width),
        None => line,
    };
    message.lines().map(printable).map(fit).collect::<Vec<_>>().join("\n")
}

fn probe_name(shape: &Shape) -> String {
    match shape.split().1 {
        Some(size) => {
            format!("{}, {} {}", shape.title(), shape.axis_flag(), words::size(shape.axis, size))
        }
        None => shape.test_name(),
    }
}

impl Observer for Progress {
    fn next_test(&self, number: usize, count: usize, name: &str) {
        if count > 1 {
            self.spinner.set_prefix(format!("[{number}/{count}] "));
            self.say(&format!("[{number}/{count}] {name}"));
        }
    }

    fn begin(&self, activity: Activity) {
        if matches!(activity, Activity::Round(_, 2.., _)) {
            self.spinner.set_prefix("");
        }
        self.show(match activity {
            Activity::Tuning(shape) => format!("choosing the kernels for {}", shape.title()),
            Activity::Roofline => "measuring the adapter's own limits".into(),
            Activity::Probe(shape) => probe_name(shape),
            Activity::Round(shape, number, count) => {
                format!("round {number} of {count}, {}", probe_name(shape))
            }
            Activity::Sustaining(shape, length) => {
                format!("sustaining {} for {} s", probe_name(shape), length.as_secs_f64())
            }
        });
    }

    fn sustained(&self, &Moment { seconds, length, speed: (rate, unit), ref sensed }: &Moment) {
        let figures = [words::in_unit(rate, unit)].into_iter().chain(words::sensors(sensed));
        let decimals = usize::from(length.as_secs() < 10);
        self.say(&format!(
            "  {seconds:>5.decimals$} of {} s: {}",
            length.as_secs_f64(),
            Vec::from_iter(figures).join(", ")
        ));
    }

    fn found(&self, row: &Row) {
        let (found, timed) = (&row.finding, &row.timed);
        // `bench` has only one row and is about to print it, so it needs no progress line.
        if row.shape.axis.is_none() && timed.round.is_none() {
            return;
        }
        let result = match found.status {
            Status::Ok => words::row_speed(&row.shape, found),
            status if status.is_our_limit() => status.to_string(),
            _ => words::verdict(found),
        };
        let again = found.attempt.filter(|&number| number > 1).map(|number| format!("try {number}: "));
        let round = timed
            .round
            .zip(row.conditions.planned_rounds)
            .map(|(number, count)| format!("round {number}/{count}: "));
        let result = again.or(round).unwrap_or_default() + &result;
        let name = timed
            .test_name
            .clone()
            .filter(|_| row.shape.axis.is_none())
            .unwrap_or_else(|| probe_name(&row.shape));
        let memory = found.planned_bytes.map(format_bytes).unwrap_or_default();
        self.say(&format!("  {:<36} {memory:>9}  {result}", name));
    }
}

impl Listener for Progress {
    fn stage(&self, stage: Stage) {
        self.spinner.set_message(format!("{}: {}", self.activity.borrow(), stage));
    }

    fn warn(&self, message: &str) {
        self.say(&format!("warning: {message}"));
    }
}

#[cfg(test)]
mod tests {
    use super::fitted;

    #[test]
    fn only_a_terminal_gets_broken_lines_and_never_in_a_flag_or_a_command() {
        let message = "error: it is too large\n  try --max-memory 2GiB";
        assert_eq!(fitted(message, None), message);
        assert_eq!(fitted(message, Some(16)), "error: it is too\n  large\n  try\n  --max-memory\n  2GiB");
    }
}
