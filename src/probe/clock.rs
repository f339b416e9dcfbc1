//! A clock that leaves out pauses: Ctrl-Z, a scheduler's suspend, a frozen container or a laptop's sleep.

use std::time::{Duration, Instant};

/// How often the parent looks at the clock, the host's memory and Ctrl-C.
pub const TICK: Duration = Duration::from_millis(25);
/// A gap between two ticks that is longer than this shows that the parent was not running.
const PAUSE: Duration = Duration::from_millis(500);

pub struct AwakeClock {
    last_tick: Instant,
    pub elapsed: Duration,
    pub was_paused: bool,
}

impl AwakeClock {
    pub fn start() -> Self {
        Self { last_tick: Instant::now(), elapsed: Duration::ZERO, was_paused: false }
    }

    pub fn tick(&mut self, now: Instant, worker_was_stopped: bool) {
        let gap = now - std::mem::replace(&mut self.last_tick, now);
        if worker_was_stopped || gap > PAUSE {
            self.was_paused = true;
        } else {
            self.elapsed += gap;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_which_the_parent_or_the_worker_was_stopped_does_not_count() {
        let mut clock = AwakeClock::start();
        clock.tick(clock.last_tick + TICK, false);
        assert_eq!((clock.elapsed, clock.was_paused), (TICK, false));
        clock.tick(clock.last_tick + Duration::from_secs(3600), false);
        clock.tick(clock.last_tick + TICK, true);
        clock.tick(clock.last_tick + TICK, false);
        assert_eq!((clock.elapsed, clock.was_paused), (2 * TICK, true));
    }
}
