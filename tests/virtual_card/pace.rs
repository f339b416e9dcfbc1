//! The virtual card's speed, which gives timing a truth to be checked against.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `VIRTUAL_CARD_WORKGROUP_NS` | what each workgroup costs; without it, the card is as fast as its driver |
//! | `VIRTUAL_CARD_DISPATCH_NS` | what each dispatch costs besides |
//! | `VIRTUAL_CARD_RAMP_MS` | whenever it has been idle, it runs at half speed for this long |
//! | `VIRTUAL_CARD_THROTTLE_MS` | once it has been busy for this long, it falls to `THROTTLED` of its speed |
//! | `VIRTUAL_CARD_JITTER_PERCENT` | each process gets a speed that is off by up to this much |
//!
//! The driver still does the work, so on the host's clock the pace holds only if it is the slower of the two. On
//! [the injected clock](crate::clock) it always holds.

use std::collections::BTreeMap;
use std::time::Duration;

const RAMPING: f64 = 0.5;
const THROTTLED: f64 = 0.7;
/// After a rest this long, the card's clock has fallen and the card has cooled.
const IDLE: Duration = Duration::from_millis(100);

/// The work in a command buffer.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub dispatches: u64,
    pub workgroups: u64,
    pub largest_grid: u64,
}

pub struct Pace {
    workgroup_ns: f64,
    dispatch_ns: f64,
    /// The share of its speed that the card has, each with the busy time at which it ends.
    phases: [(f64, Duration); 3],
    busy_since: Duration,
    busy_until: Duration,
    /// When each value of the queue's timeline is reached.
    ends: BTreeMap<u64, Duration>,
}

impl Pace {
    pub fn from_environment() -> Option<Self> {
        let setting = |name| std::env::var(name).ok().map(|value| value.parse::<f64>().expect(name));
        let millis = |name| setting(name).map(|ms| Duration::from_secs_f64(ms / 1e3));
        let jitter = setting("VIRTUAL_CARD_JITTER_PERCENT").unwrap_or(0.0) / 100.0;
        let scale = 1.0 + jitter * (2.0 * fastrand::f64() - 1.0);
        Some(Self {
            workgroup_ns: scale * setting("VIRTUAL_CARD_WORKGROUP_NS")?,
            dispatch_ns: scale * setting("VIRTUAL_CARD_DISPATCH_NS").unwrap_or(0.0),
            phases: [
                (RAMPING, millis("VIRTUAL_CARD_RAMP_MS").unwrap_or_default()),
                (1.0, millis("VIRTUAL_CARD_THROTTLE_MS").unwrap_or(Duration::MAX)),
                (THROTTLED, Duration::MAX),
            ],
            busy_since: Duration::ZERO,
            busy_until: Duration::ZERO,
            ends: BTreeMap::new(),
        })
    }

    pub fn cost(&self, work: Work) -> Duration {
        let ns = work.workgroups as f64 * self.workgroup_ns + work.dispatches as f64 * self.dispatch_ns;
        Duration::from_nanos(ns as u64)
    }

    /// Queues work that takes `cost` at full speed, and that brings the timeline to `value`.
    pub fn submit(&mut self, now: Duration, mut cost: Duration, value: u64) {
        if now > self.busy_until + IDLE {
            self.busy_since = now;
        }
        let mut busy_for = now.max(self.busy_until) - self.busy_since;
        for (speed, end) in self.phases {
            let spent = cost.div_f64(speed).min(end.saturating_sub(busy_for));
            (busy_for, cost) = (busy_for + spent, cost.saturating_sub(spent.mul_f64(speed)));
        }
        self.busy_until = self.busy_since + busy_for;
        self.ends.insert(value, self.busy_until);
    }

    /// When the timeline reaches `value`, unless that has been waited for already.
    pub fn end_of(&mut self, value: u64) -> Option<Duration> {
        let later = self.ends.split_off(&(value + 1));
        std::mem::replace(&mut self.ends, later).into_values().next_back()
    }
}
