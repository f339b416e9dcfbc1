//! Compares two sets of results, cell by cell.

use std::collections::HashSet;

use serde::Serialize;

use super::names::name_tests;
use super::{Card, Caveat, Ceiling, Cell, NoSpeed, RatioBound, Row, Shape, Speed, SpeedUnit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Regressed,
    Improved,
    Same,
    #[default]
    Unclear,
    OnlyBase,
    OnlyNew,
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
    pub test: String,
    pub base_card: Option<String>,
    pub new_card: Option<String>,
    pub speed_unit: Option<SpeedUnit>,
    pub base_speed: Option<f64>,
    pub base_speed_low: Option<f64>,
    pub base_speed_high: Option<f64>,
    pub base_speed_at: Option<u64>,
    pub base_caveats: Option<String>,
    pub new_speed: Option<f64>,
    pub new_speed_low: Option<f64>,
    pub new_speed_high: Option<f64>,
    pub new_speed_at: Option<u64>,
    pub new_caveats: Option<String>,
    /// The new side's run ended before this test did, or did not get as far with it as the base's.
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

impl Comparison {
    /// Whether the base has the cell and the new side does not.
    pub fn is_missing(&self) -> bool {
        self.ceiling_change == Some(Change::OnlyBase)
    }

    pub fn has_regressed(&self) -> bool {
        [self.ceiling_change, self.speed_change].contains(&Some(Change::Regressed))
    }

    /// Whether the ceiling or the speed could not be judged.
    pub fn is_unclear(&self) -> bool {
        [self.ceiling_change, self.speed_change].contains(&Some(Change::Unclear))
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
        let shapes = self.shapes();
        let given = |shape: &&'a Shape| {
            let shape = *shape;
            self.cells(shape).into_iter().flatten().map(move |cell| (shape, cell.given_name().1))
        };
        let names = name_tests(shapes.iter().flat_map(given));
        let compare = |shape: &Shape| {
            let cells = self.cells(shape);
            let [base_ceiling, new_ceiling] = cells.map(|cell| cell?.ceiling);
            let [base_speed, new_speed] = cells.map(|cell| cell?.speed.as_ref().ok());
            let [base_caveats, new_caveats] = cells.map(|cell| Caveat::joined(&cell?.caveats));
            let ratio = new_ceiling.zip(base_ceiling).and_then(|(new, base)| new.ratio_to(base));
            let (ceiling_change, speed_change) = match cells {
                [Some(base), Some(new)] => changes(base, new, threshold),
                [Some(_), None] => (Some(Change::OnlyBase), None),
                [None, _] => (Some(Change::OnlyNew), None),
            };
            Comparison {
                base_adapter: base_device.map(|device| device.label()),
                base_driver: base_device.map(|device| device.driver.clone()),
                new_adapter: new_device.map(|device| device.label()),
                new_driver: new_device.map(|device| device.driver.clone()),
                shape: shape.clone(),
                base_ceiling: base_ceiling.and_then(Ceiling::size),
                new_ceiling: new_ceiling.and_then(Ceiling::size),
                ceiling_ratio: ratio.map(|(ratio, _)| ratio),
                ceiling_change,
                speed_ratio: new_speed.zip(base_speed).and_then(|(new, base)| new.ratio_to(base)),
                speed_change,
                ceiling_ratio_bound: ratio.map(|(_, bound)| bound),
                test: names[shape].clone(),
                base_card: self.base.map(|card| card.name.clone()),
                new_card: self.new.map(|card| card.name.clone()),
                speed_unit: base_speed.or(new_speed).map(|speed| speed.unit),
                base_speed: base_speed.map(|speed| speed.rate.median),
                base_speed_low: base_speed.and_then(|speed| speed.rate.low()),
                base_speed_high: base_speed.and_then(|speed| speed.rate.high()),
                base_speed_at: base_speed.and_then(|speed| speed.at),
                base_caveats,
                new_speed: new_speed.map(|speed| speed.rate.median),
                new_speed_low: new_speed.and_then(|speed| speed.rate.low()),
                new_speed_high: new_speed.and_then(|speed| speed.rate.high()),
                new_speed_at: new_speed.and_then(|speed| speed.at),
                new_caveats,
                is_unfinished: cells[1].is_some_and(|new| is_unfinished(cells[0], new)),
            }
        };
        shapes.iter().copied().map(compare).collect()
    }

    /// Lists the conditions other than the card that differ between the sides, in any cell that both have.
    pub fn differences(&self) -> Vec<&'static str> {
        fn differ<T: PartialEq>(shared: &[(&Cell, &Cell)], of: fn(&Row) -> T) -> bool {
            shared
                .iter()
                .any(|(a, b)| of(&a.search.first) != of(&b.search.first) || of(a.source()) != of(b.source()))
        }
        let both = |shape| self.cells(shape)[0].zip(self.cells(shape)[1]);
        let shared: &[_] = &Vec::from_iter(self.shapes().into_iter().filter_map(both));
        let limits = |row: &Row| (row.conditions.time_limit_s, row.conditions.step_limit_s);
        let is_crowded = |row: &Row| Caveat::of_disturbance(row).contains(&Caveat::Crowded);
        let kernel = |cell: &'a Cell| cell.speed.as_ref().ok()?.typical.kernel.as_ref();
        let chose_others = shared.iter().any(|(a, b)| kernel(a).zip(kernel(b)).is_some_and(|(a, b)| a != b));
        let cpu = |cell: &'a Cell| cell.source().system.cpu.as_ref();
        let has_other_cpu = shared.iter().any(|(a, b)| cpu(a).zip(cpu(b)).is_some_and(|(a, b)| a != b));
        let is_throttled = |cell: &Cell| cell.caveats.contains(&Caveat::Throttled);
        let checks = [
            ("the method (method_version)", differ(shared, |row| row.conditions.method_version)),
            ("the kernels (shader_hash)", differ(shared, |row| row.conditions.shader_hash.clone())),
            ("tuning (--no-tune or --kernel)", differ(shared, |row| row.conditions.tuned)),
            ("the cap (--max-memory)", differ(shared, |row| row.conditions.max_memory_bytes)),
            ("the process limit (ulimit)", differ(shared, |row| row.conditions.process_limit_bytes)),
            ("--time-limit or --step-limit", differ(shared, limits)),
            ("the buffers' size (--shard-size)", differ(shared, |row| row.conditions.shard_bytes)),
            ("sharing the adapter with another run", differ(shared, |row| row.conditions.shared_adapter)),
            ("the memory that other programs held (crowded)", differ(shared, is_crowded)),
            ("the kernels that were chosen (kernel)", chose_others),
            ("the processor (cpu)", has_other_cpu),
            ("throttling (throttled)", shared.iter().any(|(a, b)| is_throttled(a) != is_throttled(b))),
        ];
        checks.into_iter().filter_map(|(what, differs)| differs.then_some(what)).collect()
    }
}

/// A driver that is too slow to finish must not pass a gate for want of figures.
fn is_unfinished(base: Option<&Cell>, new: &Cell) -> bool {
    let lags = |base: &Cell| {
        (new.caveats.contains(&Caveat::OutOfTime) && !base.caveats.contains(&Caveat::OutOfTime))
            || (new.caveats.contains(&Caveat::Untimed) && base.speed.is_ok())
    };
    new.caveats.contains(&Caveat::Unfinished) || base.is_some_and(lags)
}

/// Judges the ceiling and the speed. A bench has no ceiling, and gets a change for one only if there are not two
/// speeds to compare, as when it no longer runs.
fn changes(base: &Cell, new: &Cell, threshold: f64) -> (Option<Change>, Option<Change>) {
    let sizes = |cell| undisturbed(cell, bracket(cell), &[Caveat::Shared, Caveat::Crowded]);
    let of_size = Change::between(sizes(base), sizes(new), threshold);
    let of_speed = match (&base.speed, &new.speed) {
        (Ok(base_speed), Ok(new_speed)) => Some(match intervals(base_speed, new_speed) {
            Some([before, after]) => {
                let speeds = |cell, interval| undisturbed(cell, interval, &[Caveat::Shared]);
                Change::between(speeds(base, before), speeds(new, after), threshold)
            }
            None => Change::Unclear,
        }),
        _ if base.ceiling.is_none() => None,
        (Ok(_), Err(NoSpeed::Wrong)) => Some(Change::Regressed),
        (Err(base), Err(new)) if base.is_conclusive() && new.is_conclusive() => None,
        _ => Some(Change::Unclear),
    };
    ((base.ceiling.is_some() || of_speed.is_none()).then_some(of_size), of_speed)
}

/// Only two intervals at one size support a verdict.
fn intervals(base: &Speed, new: &Speed) -> Option<[Range; 2]> {
    new.ratio_to(base).and(Some([base.rate.interval?, new.rate.interval?]))
}

/// What the card might do if left alone. A figure that was measured under one of `disturbances` is a lower bound.
fn undisturbed(cell: &Cell, measured: Range, disturbances: &[Caveat]) -> Range {
    let is_disturbed = disturbances.iter().any(|caveat| cell.caveats.contains(caveat));
    (measured.0, if is_disturbed { f64::INFINITY } else { measured.1 })
}

/// The sizes between which the true ceiling lies. A bench has one size, so it holds 1 or 0.
fn bracket(cell: &Cell) -> Range {
    let Some(ceiling) = cell.ceiling else {
        return cell
            .speed
            .as_ref()
            .map_or_else(|reason| (0.0, f64::from(!reason.is_conclusive())), |_| (1.0, 1.0));
    };
    let held = ceiling.size().unwrap_or(0);
    let most = match (ceiling, cell.capacity.first_beyond) {
        (Ceiling::Untried { .. }, _) if cell.stop().is_some_and(|stop| stop.status.is_failure()) => 0.0,
        (Ceiling::Exact(_) | Ceiling::AtLeast(_) | Ceiling::Untried { .. }, Some(beyond)) => {
            beyond.saturating_sub(cell.shape().step()).max(held) as f64
        }
        _ if ceiling.is_open() => f64::INFINITY,
        _ => held as f64,
    };
    (held as f64, most)
}
