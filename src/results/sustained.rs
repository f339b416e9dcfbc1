//! How a speed and the sensors changed while a step was kept running.

use serde::{Deserialize, Serialize};

use super::Sensed;
use crate::base::stats::six_digits;
use crate::base::text::abridged;
use crate::probe::{Reading, Recording};

/// The equal parts of the time that a trace has a figure for.
const TRACE_PARTS: u32 = 40;
/// With fewer samples than this, one of them would be more than the first tenth or the last.
pub const LEAST_SUSTAINED_STEPS: usize = 10;
/// A speed that ends below this share of its start has not lasted.
const LASTING_SHARE: f64 = 0.95;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sustained {
    pub sustained_s: Option<f64>,
    /// The speed in the last tenth of the time over the speed in the first.
    pub sustained_share: Option<f64>,
    /// The driver's reasons for holding the clock down in the last tenth.
    pub sustained_throttle_reasons: Option<String>,
    pub speed_trace: Option<Trace>,
    pub power_trace: Option<Trace>,
    pub temperature_trace: Option<Trace>,
    pub clock_trace: Option<Trace>,
}

/// A figure for each equal part of the time. A cell holds them between bars, so that no spreadsheet takes it for a number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Trace(pub Vec<Option<f64>>);

impl Sustained {
    /// `per_step` is the work of one step, in the unit of the row's speed.
    pub fn new(recording: &Recording, per_step: f64) -> Option<Self> {
        let part = |number| {
            f64::from(number) / f64::from(TRACE_PARTS)..f64::from(number + 1) / f64::from(TRACE_PARTS)
        };
        let readings = Vec::from_iter((0..TRACE_PARTS).map(|number| recording.sensors(part(number))));
        let trace = |figure: fn(&Reading) -> Option<f64>| Trace::new(readings.iter().map(figure));
        (recording.sample_count() >= LEAST_SUSTAINED_STEPS).then(|| Self {
            sustained_s: Some(six_digits(recording.seconds())),
            sustained_share: Some(six_digits(
                recording.steps_per_s(0.9..1.0) / recording.steps_per_s(0.0..0.1),
            )),
            sustained_throttle_reasons: Sensed::new(&recording.sensors(0.9..1.0)).throttle_reasons,
            speed_trace: Trace::new(
                (0..TRACE_PARTS).map(|number| Some(per_step * recording.steps_per_s(part(number)))),
            ),
            power_trace: trace(|reading| reading.power_w),
            temperature_trace: trace(|reading| reading.temperature_c),
            clock_trace: trace(|reading| reading.clock_mhz),
        })
    }

    pub fn has_slowed(&self) -> bool {
        self.sustained_share.is_some_and(|share| share < LASTING_SHARE)
    }
}

impl Trace {
    fn new(figures: impl Iterator<Item = Option<f64>>) -> Option<Self> {
        let figures = Vec::from_iter(figures.map(|figure| figure.map(six_digits)));
        figures.iter().any(Option::is_some).then_some(Self(figures))
    }

    /// The mean in part `number` of `count` equal ones.
    pub fn mean(&self, number: usize, count: usize) -> Option<f64> {
        let [from, to] = [number, number + 1].map(|edge| edge * self.0.len() / count);
        let known = Vec::from_iter(self.0[from..to].iter().flatten());
        (!known.is_empty()).then(|| known.iter().copied().sum::<f64>() / known.len() as f64)
    }
}

impl From<Trace> for String {
    fn from(Trace(figures): Trace) -> Self {
        Vec::from_iter(
            figures.iter().map(|figure| figure.map(|figure| figure.to_string()).unwrap_or_default()),
        )
        .join("|")
    }
}

impl TryFrom<String> for Trace {
    type Error = String;

    fn try_from(cell: String) -> Result<Self, String> {
        let figure = |text: &str| match text.trim() {
            "" => Some(None),
            text => text.parse().ok().filter(|figure: &f64| figure.is_finite()).map(Some),
        };
        let figures: Option<_> = cell.split('|').map(figure).collect();
        figures.map(Self).ok_or_else(|| format!("`{}` is not numbers between bars", abridged(&cell)))
    }
}
