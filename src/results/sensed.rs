//! What the card's sensors showed while a speed was measured.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::stats::{Quartiles, six_digits};
use crate::probe::Reading;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sensed {
    pub power_w: Option<f64>,
    pub temperature_c: Option<f64>,
    pub clock_mhz: Option<f64>,
    /// The speed over the power, such as tokens for each joule.
    pub per_joule: Option<f64>,
    /// The driver's reasons for holding the clock down, joined by `+`.
    pub throttle_reasons: Option<String>,
    pub pcie_generation: Option<u32>,
    pub pcie_lanes: Option<u32>,
}

impl Sensed {
    pub fn new(reading: &Reading) -> Self {
        let (pcie_generation, pcie_lanes) = reading.link.unzip();
        Self {
            power_w: reading.power_w.map(six_digits),
            temperature_c: reading.temperature_c,
            clock_mhz: reading.clock_mhz,
            per_joule: None,
            throttle_reasons: joined(reading.throttles.iter().map(ToString::to_string)),
            pcie_generation,
            pcie_lanes,
        }
    }

    /// Sums up rounds that together gave `speed`: the median power and clock, the highest temperature, and every reason.
    pub fn of_rounds<'a>(rounds: impl Iterator<Item = &'a Self> + Clone, speed: Option<f64>) -> Self {
        let median = |figure: fn(&Self) -> Option<f64>| {
            let all = Vec::from_iter(rounds.clone().filter_map(figure));
            (!all.is_empty()).then(|| six_digits(Quartiles::of(&all).median))
        };
        let power_w = median(|round| round.power_w).filter(|&watts| watts > 0.0);
        let (pcie_generation, pcie_lanes) = rounds.clone().filter_map(Self::link).max().unzip();
        Self {
            power_w,
            temperature_c: rounds.clone().filter_map(|round| round.temperature_c).reduce(f64::max),
            clock_mhz: median(|round| round.clock_mhz),
            per_joule: speed.zip(power_w).map(|(speed, watts)| six_digits(speed / watts)),
            throttle_reasons: joined(rounds.flat_map(Self::reasons).map(String::from)),
            pcie_generation,
            pcie_lanes,
        }
    }

    pub fn link(&self) -> Option<(u32, u32)> {
        self.pcie_generation.zip(self.pcie_lanes)
    }

    pub fn reasons(&self) -> impl Iterator<Item = &str> {
        self.throttle_reasons.iter().flat_map(|reasons| reasons.split('+'))
    }
}

fn joined(reasons: impl Iterator<Item = String>) -> Option<String> {
    BTreeSet::from_iter(reasons).into_iter().reduce(|all, next| format!("{all}+{next}"))
}
