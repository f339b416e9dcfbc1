//! One test on one card as a row that needs no manual beside it. The fields are the columns, in order.

use serde::Serialize;

use super::settings::reproduce;
use super::{
    Bound, Capacity, Card, Caveat, Ceiling, Cell, DeviceInfo, Peaks, Sensed, Shape, SpeedUnit, System,
};
use crate::base::stats::six_digits;
use crate::workload::Axis;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CapacityRow {
    pub card: String,
    pub test: String,
    pub ceiling: Option<u64>,
    pub unit: Option<&'static str>,
    pub bound: Option<Bound>,
    pub speed: Option<f64>,
    pub speed_unit: Option<SpeedUnit>,
    pub speed_at: Option<u64>,
    pub speed_low: Option<f64>,
    pub speed_high: Option<f64>,
    pub rounds: Option<u32>,
    pub caveats: Option<String>,
    pub reproduce: String,
    pub first_token_ms: Option<f64>,
    pub peak_share: Option<f64>,
    #[serde(flatten)]
    pub device: DeviceInfo,
    pub label: Option<String>,
    #[serde(flatten)]
    pub shape: Shape,
    #[serde(flatten)]
    pub capacity: Capacity,
    #[serde(flatten)]
    pub peaks: Peaks,
    pub heap_bytes: Option<u64>,
    pub budget_bytes: Option<u64>,
    pub run_id: String,
    pub speed_run_id: Option<String>,
    pub tool_version: String,
    pub wgpu_version: String,
    pub method_version: u32,
    pub shader_hash: String,
    pub date: Option<String>,
    pub os: String,
    #[serde(flatten)]
    pub system: System,
    #[serde(flatten)]
    pub sensed: Sensed,
    pub sustained_s: Option<f64>,
    pub sustained_share: Option<f64>,
}

impl CapacityRow {
    pub fn all(cards: &[Card]) -> Vec<Self> {
        cards.iter().flat_map(|card| card.cells.values().map(move |cell| Self::new(card, cell))).collect()
    }

    pub fn new(card: &Card, cell: &Cell) -> Self {
        let (first, source, speed) = (&cell.search.first, cell.source(), cell.speed.as_ref().ok());
        Self {
            card: card.name.clone(),
            test: cell.test.clone(),
            ceiling: cell.capacity.ceiling.or(cell.ceiling.and_then(Ceiling::size)),
            unit: cell.shape().axis.map(Axis::unit),
            bound: cell.ceiling.and_then(Ceiling::bound),
            speed: speed.map(|speed| speed.rate.median),
            speed_unit: speed.map(|speed| speed.unit),
            speed_at: speed.and_then(|speed| speed.at),
            speed_low: speed.and_then(|speed| speed.rate.low()),
            speed_high: speed.and_then(|speed| speed.rate.high()),
            rounds: speed.map(|speed| speed.rounds),
            caveats: Caveat::joined(&cell.caveats),
            reproduce: reproduce(source, cell.reference_size()),
            first_token_ms: speed.and_then(|speed| speed.first_token_ms(cell.shape())),
            peak_share: speed.and_then(|speed| speed.peak_share),
            device: first.device.clone(),
            label: first.label.clone(),
            shape: cell.shape().clone(),
            capacity: if cell.ceiling.is_some() { cell.capacity.clone() } else { of_bench(cell) },
            peaks: speed.map(|speed| speed.peaks).unwrap_or_default(),
            heap_bytes: first.memory.heap_bytes,
            budget_bytes: first.memory.budget_bytes,
            run_id: first.stamp.run_id.clone(),
            speed_run_id: speed.map(|_| source.stamp.run_id.clone()),
            tool_version: source.conditions.tool_version.clone(),
            wgpu_version: source.conditions.wgpu_version.clone(),
            method_version: source.conditions.method_version,
            shader_hash: source.conditions.shader_hash.clone(),
            date: source.stamp.date().map(|date| date.to_string()),
            os: source.conditions.os.clone(),
            system: source.system.clone(),
            sensed: speed.map(|speed| speed.sensed.clone()).unwrap_or_default(),
            sustained_s: cell.sustained.sustained_s,
            sustained_share: cell.sustained.sustained_share,
        }
    }
}

/// A bench has no ceiling, so the columns that describe the size at the ceiling describe its one size.
fn of_bench(cell: &Cell) -> Capacity {
    let Ok(speed) = &cell.speed else {
        let found = cell.stop().or(cell.search.rounds.first().map(|round| &round.finding));
        let (stopped_by, planned_bytes) =
            (cell.stop().map(|stop| stop.status), found.and_then(|found| found.planned_bytes));
        return Capacity { stopped_by, planned_bytes, ..Capacity::default() };
    };
    let found = &speed.typical;
    let to_median = found.speed(cell.shape()).map_or(1.0, |(rate, _)| speed.rate.median / rate);
    let [gflops, gbps, tokens_per_s] =
        [found.gflops, found.gbps, found.tokens_per_s].map(|rate| Some(six_digits(rate? * to_median)));
    let (planned_bytes, evidence, roofline_share) = (found.planned_bytes, found.evidence, speed.peak_share);
    Capacity { planned_bytes, evidence, gflops, gbps, tokens_per_s, roofline_share, ..Capacity::default() }
}
