//! Compares two sets of results, cell by cell.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::{Bound, Capacity, Card, Cell, Finding, Row, Shape};
use crate::stats::six_digits;
use crate::status::Status;

/// The relative error that is assumed for a rate with too few samples to give its spread.
const ASSUMED_NOISE: f64 = 0.25;
const MIN_SAMPLES: usize = 3;
/// Speeds are compared at this many of the largest sizes that both sides ran.
const SIZES: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Regressed,
    Improved,
    Same,
    #[default]
    Unclear,
    OnlyBase,
    OnlyNew,
}

/// How the true ratio of two ceilings relates to the ratio of the sizes that the searches reached.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RatioBound {
    Exact,
    AtLeast,
    AtMost,
    /// Both sides are lower bounds.
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    pub base_adapter: Option<String>,
    pub base_driver: Option<String>,
    pub new_adapter: Option<String>,
    pub new_driver: Option<String>,
    #[serde(flatten)]
    pub shape: Shape,
    pub base_ceiling: Option<u64>,
    pub new_ceiling: Option<u64>,
    pub ceiling_ratio: Option<f64>,
    pub ceiling_change: Option<Change>,
    pub speed_ratio: Option<f64>,
    pub speed_change: Option<Change>,
    pub ceiling_ratio_bound: Option<RatioBound>,
    /// The new side's search was interrupted.
    #[serde(skip)]
    pub is_unfinished: bool,
}

/// Two cards that are compared, or one that has no counterpart.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub base: Option<&'a Card>,
    pub new: Option<&'a Card>,
}

/// The least and the most that a figure may truly be.
type Range = (f64, f64);

impl Change {
    fn between(base: Range, new: Range, threshold: f64) -> Self {
        let (lower, higher) = (1.0 - threshold, 1.0 + threshold);
        match () {
            () if new.1 < base.0 * lower => Self::Regressed,
            () if new.0 > base.1 * higher => Self::Improved,
            () if new.0 >= base.1 * lower && new.1 <= base.0 * higher => Self::Same,
            () => Self::Unclear,
        }
    }
}

impl RatioBound {
    fn of(base: &Capacity, new: &Capacity) -> Self {
        // An unsupported workload has a ceiling of exactly 0, and not a lower bound.
        let is_open =
            |capacity: &Capacity| capacity.bound == Some(Bound::AtLeast) && !capacity.is_unsupported();
        match (is_open(base), is_open(new)) {
            (false, false) => Self::Exact,
            (false, true) => Self::AtLeast,
            (true, false) => Self::AtMost,
            (true, true) => Self::Unknown,
        }
    }
}

impl Comparison {
    /// Whether the base has the cell and the new side does not.
    pub fn is_missing(&self) -> bool {
        self.ceiling_change == Some(Change::OnlyBase)
    }

    pub fn has_regressed(&self) -> bool {
        [self.ceiling_change, self.speed_change].contains(&Some(Change::Regressed))
    }

    pub fn is_one_sided(&self) -> bool {
        matches!(self.ceiling_change, Some(Change::OnlyBase | Change::OnlyNew))
    }
}

impl<'a> Pair<'a> {
    /// Returns the base's cell and the new side's cell for `shape`. A row of method version 1 has no
    /// `config_hash`, so it matches any config of the same name.
    pub fn cells(&self, shape: &Shape) -> [Option<&'a Cell>; 2] {
        let cell = |card: &'a Card| card.cells.get(shape).or_else(|| card.cells.get(&shape.of_any_config()));
        [self.base, self.new].map(|card| cell(card?))
    }

    /// Returns the capacities of those cells, each in the light of its card's measured memory.
    pub fn capacities(&self, shape: &Shape) -> [Option<Capacity>; 2] {
        let [base, new] = self.cells(shape);
        [self.base.zip(base), self.new.zip(new)]
            .map(|side| side.map(|(card, cell)| cell.capacity.given_memory(card.exact_usable_bytes())))
    }

    fn shapes(&self) -> Vec<&'a Shape> {
        let mut shapes: Vec<_> =
            self.base.into_iter().chain(self.new).flat_map(|card| card.cells.keys()).collect();
        let hashed = shapes.iter().filter(|shape| shape.config_hash.is_some());
        let stand_ins: HashSet<_> = hashed.map(|shape| shape.of_any_config()).collect();
        let is_on_both = |shape: &Shape| self.cells(shape).iter().all(Option::is_some);
        shapes.retain(|shape| !stand_ins.contains(shape) || is_on_both(shape));
        shapes.sort_by_cached_key(|shape| shape.order());
        shapes.dedup();
        shapes
    }

    /// Compares every cell. `threshold` is the share by which a figure may fall without counting as a
    /// regression.
    pub fn compare(&self, threshold: f64) -> Vec<Comparison> {
        let [base_device, new_device] = [self.base, self.new].map(|card| card.map(|card| &card.row.device));
        let compare = |shape: &Shape| {
            let cells = self.cells(shape);
            let [base_ceiling, new_ceiling] =
                cells.map(|cell| shape.axis.and(cell?.capacity.full_speed_ceiling));
            let (ceiling_change, ratio_bound) = match &self.capacities(shape) {
                [Some(base), Some(new)] => {
                    (Change::between(bracket(base), bracket(new), threshold), Some(RatioBound::of(base, new)))
                }
                [Some(_), None] => (Change::OnlyBase, None),
                [None, _] => (Change::OnlyNew, None),
            };
            let speed = cells[0].zip(cells[1]).and_then(|(base, new)| compare_speeds(base, new, threshold));
            let ratio = base_ceiling.filter(|&base| base > 0).zip(new_ceiling);
            Comparison {
                base_adapter: base_device.map(|device| device.label()),
                base_driver: base_device.map(|device| device.driver.clone()),
                new_adapter: new_device.map(|device| device.label()),
                new_driver: new_device.map(|device| device.driver.clone()),
                shape: shape.clone(),
                base_ceiling,
                new_ceiling,
                ceiling_ratio: ratio.map(|(base, new)| six_digits(new as f64 / base as f64)),
                // A bench has no ceiling. It gets a change here only if there are no speeds to compare, as
                // when it no longer runs.
                ceiling_change: (shape.axis.is_some() || speed.is_none()).then_some(ceiling_change),
                speed_ratio: speed.map(|(ratio, _)| six_digits(ratio)),
                speed_change: speed.map(|(_, change)| change),
                ceiling_ratio_bound: ratio.and(ratio_bound),
                is_unfinished: shape.axis.and(cells[1]).is_some_and(|new| new.capacity.stopped_by.is_none()),
            }
        };
        self.shapes().into_iter().map(compare).collect()
    }

    /// Lists the conditions other than the card that differ between the sides, in any cell that both have.
    pub fn differences(&self) -> Vec<&'static str> {
        type Differs = fn(&Row, &Row) -> bool;
        let checks: [(&str, Differs); 8] = [
            ("the method (method_version)", |a, b| {
                a.conditions.method_version != b.conditions.method_version
            }),
            ("the kernels (shader_hash)", |a, b| a.conditions.shader_hash != b.conditions.shader_hash),
            ("tuning (--no-tune or --kernel)", |a, b| a.conditions.tuned != b.conditions.tuned),
            ("the cap (--max-memory)", |a, b| a.conditions.max_memory_bytes != b.conditions.max_memory_bytes),
            ("the process limit (ulimit)", |a, b| {
                a.conditions.process_limit_bytes != b.conditions.process_limit_bytes
            }),
            ("--time-limit or --step-limit", |a, b| {
                let limits = |row: &Row| (row.conditions.time_limit_s, row.conditions.step_limit_s);
                limits(a) != limits(b)
            }),
            ("the buffers' size (--shard-size)", |a, b| a.conditions.shard_bytes != b.conditions.shard_bytes),
            ("sharing the adapter with another run", |a, b| {
                a.conditions.shared_adapter != b.conditions.shared_adapter
            }),
        ];
        let both = |shape| self.cells(shape)[0].zip(self.cells(shape)[1]);
        let shared: Vec<_> = self.shapes().into_iter().filter_map(both).collect();
        let differs = |check: Differs| shared.iter().any(|(a, b)| check(&a.search.first, &b.search.first));
        let mut found: Vec<_> =
            checks.into_iter().filter(|&(_, check)| differs(check)).map(|(what, _)| what).collect();
        let kernel = |cell: &'a Cell| cell.capacity.at_full_speed.as_ref()?.finding.kernel.as_ref();
        if shared.iter().any(|(a, b)| kernel(a).zip(kernel(b)).is_some_and(|(a, b)| a != b)) {
            found.push("the kernels that were chosen (kernel)");
        }
        found
    }
}

fn bracket(capacity: &Capacity) -> Range {
    let held = capacity.full_speed_ceiling.unwrap_or(0);
    let cannot_run =
        held == 0 && capacity.stopped_by.is_some_and(|stop| stop.is_failure() || stop == Status::Unsupported);
    let most = match capacity.first_beyond {
        _ if cannot_run || capacity.fits_no_size(None) => 0.0,
        Some(beyond) => beyond.saturating_sub(capacity.shape.step()).max(held) as f64,
        None => f64::INFINITY,
    };
    (held as f64, most)
}

struct Speed {
    rate: f64,
    range: Range,
    /// Whether the range comes from the timing's quartiles, and not from `ASSUMED_NOISE`.
    is_measured: bool,
}

fn speed(finding: &Finding) -> Option<Speed> {
    let rate = finding.rate().filter(|&rate| rate > 0.0 && finding.status == Status::Ok)?;
    Some(match (finding.p25_ns, finding.median_ns, finding.p75_ns) {
        (Some(fast @ 1..), Some(median), Some(slow @ 1..)) if finding.samples >= Some(MIN_SAMPLES) => {
            let range = (rate * median as f64 / slow as f64, rate * median as f64 / fast as f64);
            Speed { rate, range, is_measured: true }
        }
        _ => Speed {
            rate,
            range: (rate * (1.0 - ASSUMED_NOISE), rate * (1.0 + ASSUMED_NOISE)),
            is_measured: false,
        },
    })
}

/// Returns the geometric mean of the speed ratios, and the change. A change counts only if every compared
/// size shows it.
fn compare_speeds(base: &Cell, new: &Cell, threshold: f64) -> Option<(f64, Change)> {
    let [base, new] = [base, new].map(|cell| -> BTreeMap<_, _> {
        cell.search.probes.iter().filter_map(|probe| Some((probe.size, speed(&probe.finding)?))).collect()
    });
    let mut shared: Vec<_> =
        base.iter().rev().filter_map(|(size, base)| Some((base, new.get(size)?))).collect();
    let is_measured = |(base, new): &(&Speed, &Speed)| base.is_measured && new.is_measured;
    if shared.iter().filter(|pair| is_measured(pair)).count() >= SIZES {
        shared.retain(is_measured);
    }
    shared.truncate(SIZES);
    let changes = shared.iter().map(|(base, new)| Change::between(base.range, new.range, threshold));
    let change = changes.reduce(|a, b| if a == b { a } else { Change::Unclear })?;
    let mean_log =
        shared.iter().map(|(base, new)| (new.rate / base.rate).ln()).sum::<f64>() / shared.len() as f64;
    Some((mean_log.exp(), change))
}
