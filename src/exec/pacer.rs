//! Grouping dispatches into submits of about `SUBMIT_TIME`.

use std::cell::Cell;
use std::time::Duration;

use super::Session;
use crate::gpu::{Command, MAX_COMMANDS};
use crate::plan::SUBMIT_TIME;
use crate::status::Fault;

/// Learns from each submit how far the estimates are off.
pub struct Pacer {
    real_per_estimated: Cell<f64>,
}

impl Pacer {
    pub fn new() -> Self {
        Self { real_per_estimated: Cell::new(1.0) }
    }

    /// Runs commands, each given with its estimated seconds. The result is the time that the submits
    /// took, without the time spent building them.
    pub fn run<'a>(
        &self,
        session: &Session,
        commands: impl Iterator<Item = (Command<'a>, f64)>,
    ) -> Result<Duration, Fault> {
        let mut commands = commands.peekable();
        let mut total = Duration::ZERO;
        while let Some((first, mut estimated)) = commands.next() {
            let room = SUBMIT_TIME.as_secs_f64() / self.real_per_estimated.get();
            let mut submit = vec![first];
            while submit.len() < MAX_COMMANDS
                && let Some((command, seconds)) = commands.next_if(|(_, seconds)| estimated + seconds <= room)
            {
                submit.push(command);
                estimated += seconds;
            }
            let elapsed = session.run(&submit)?;
            total += elapsed;
            // Slow down at once but speed up by steps: a submit that is too long can trip a watchdog.
            self.real_per_estimated.update(|known| (elapsed.as_secs_f64() / estimated).max(known / 4.0));
        }
        Ok(total)
    }
}
