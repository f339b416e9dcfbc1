//! Short descriptions of rows, for tables and for progress lines.

use crate::base::stats::{Estimate, six_digits};
use crate::base::status::Status;
use crate::base::units::{MIB, format_bytes, format_count, format_ns, three_digits};
use crate::compute::adapter::AdapterKind;
use crate::results::{
    Bound, Card, Caveat, Ceiling, Cell, DeviceInfo, Evidence, Finding, Limits, NoSpeed, Peaks, RatioBound,
    Row, Sensed, Shape, Speed, SpeedUnit, Sustained,
};
use crate::workload::Axis;

pub fn device(device: &DeviceInfo) -> String {
    let kind = match device.adapter_kind {
        AdapterKind::Software => "software, not a GPU".into(),
        kind => kind.to_string(),
    };
    format!("{} ({kind})", device.label())
}

pub fn marked_name(card: &Card) -> String {
    format!("{}{}", card.name, if card.is_software() { " (software)" } else { "" })
}

/// The days on which the rows' runs began, as in " on 2 January 2027". It is empty if none is known.
pub fn when<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    let dates = std::collections::BTreeSet::from_iter(rows.filter_map(|row| row.stamp.date()));
    let [first, last] = [dates.first(), dates.last()].map(|date| date.map(|date| date.strftime("%-d %B %Y")));
    match (first.zip(last), dates.len()) {
        (None, _) => String::new(),
        (Some((day, _)), 1) => format!(" on {day}"),
        (Some((first, last)), _) => format!(" between {first} and {last}"),
    }
}

/// Names the card of a row for the title of its own table.
pub fn labelled(label: Option<&str>, device: &DeviceInfo) -> String {
    label.map(|label| format!("{label}: ")).unwrap_or_default() + &self::device(device)
}

pub fn subgroup(limits: &Limits) -> String {
    match limits.min_subgroup_lanes.zip(limits.max_subgroup_lanes) {
        None => "none".into(),
        Some((min, max)) if min == max => min.to_string(),
        Some((min, max)) => format!("{min}-{max}"),
    }
}

/// The size that a card holds, marked if it may hold more.
pub fn ceiling(axis: Option<Axis>, ceiling: Ceiling) -> String {
    let mark = if matches!(ceiling, Ceiling::AtLeast(_)) { "≥ " } else { "" };
    format!("{mark}{}", held(axis, ceiling))
}

/// The ceiling of a search. It is empty for a bench.
pub fn ceiling_of(cell: &Cell) -> String {
    cell.ceiling.map(|found| ceiling(cell.shape().axis, found)).unwrap_or_default()
}

/// The size that a card holds, or the word for why there is none.
pub fn held(axis: Option<Axis>, ceiling: Ceiling) -> String {
    match ceiling {
        Ceiling::Wrong => "wrong".into(),
        Ceiling::Unsupported => "n/a".into(),
        Ceiling::Untried { .. } => "untried".into(),
        _ => size_with_unit(axis, ceiling.size().unwrap_or(0)),
    }
}

/// Explains a size that is not a ceiling.
pub fn ceiling_note(ceiling: Ceiling) -> Option<&'static str> {
    match ceiling {
        Ceiling::AtLeast(_) => Some("≥ The search stopped before the card did, so the card may hold more."),
        Ceiling::Untried { .. } => Some("untried: the search stopped before it could run the smallest size."),
        _ => None,
    }
}

pub fn needs(bytes: Option<u64>) -> Option<String> {
    bytes.map(|bytes| format!("needs {}", format_bytes(bytes)))
}

/// Describes the size at which the card spilled or failed, if the ceiling alone does not make that clear.
pub fn bracket(cell: &Cell) -> Option<String> {
    let (capacity, is_open) = (&cell.capacity, cell.ceiling?.is_open());
    let (size, held) = (|at| size_with_unit(cell.shape().axis, at), capacity.full_speed_ceiling?);
    let between = |beyond| format!("the ceiling lies between {} and {}", size(held), size(beyond));
    Some(match (capacity.first_spilled, capacity.first_failed) {
        (Some(spilled), _) if is_open => {
            format!("the search ended early, after a spill, and {}", between(spilled))
        }
        (Some(_), _) => return None,
        (_, Some(failed)) if capacity.ends_in_reset() => {
            format!("a size of {} hung or reset the card, so no nearer size was tried", size(failed))
        }
        (_, Some(failed)) if capacity.first_beyond.is_none() => {
            format!("a size of {} failed, but that was not confirmed", size(failed))
        }
        _ if is_open => format!("the search ended early, and {}", between(capacity.first_beyond?)),
        _ => return None,
    })
}

pub fn size(axis: Option<Axis>, size: u64) -> String {
    match axis {
        Some(Axis::Bytes) => mebibytes(size),
        _ => format_count(size),
    }
}

/// A ceiling is shown in whole mebibytes, which a search steps by. Rounded to a larger unit, it could be more
/// than was measured.
pub fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", format_count(bytes / MIB))
}

pub fn size_with_unit(axis: Option<Axis>, length: u64) -> String {
    match axis {
        Some(Axis::Batch) => counted(length, "sequence"),
        Some(Axis::Seq) => counted(length, "token"),
        Some(Axis::Layers) => counted(length, "layer"),
        Some(Axis::Hidden | Axis::Ffn) => format!("{} wide", format_count(length)),
        Some(Axis::Bytes) | None => size(axis, length),
    }
}

pub fn counted(count: u64, unit: &str) -> String {
    format!("{} {unit}{}", format_count(count), if count == 1 { "" } else { "s" })
}

/// The sign that a speed carries for a caveat, if it has one.
pub fn mark(caveat: Caveat) -> Option<&'static str> {
    match caveat {
        Caveat::Sampled => Some("~"),
        Caveat::NoMatrixUnits => Some("†"),
        _ => None,
    }
}

pub fn speed(speed: &Speed) -> String {
    let sign = |caveat| mark(caveat).filter(|_| speed.caveats.contains(&caveat)).unwrap_or_default();
    format!(
        "{}{}{}",
        sign(Caveat::Sampled),
        in_unit(speed.rate.median, speed.unit),
        sign(Caveat::NoMatrixUnits)
    )
}

pub fn in_unit(rate: f64, unit: SpeedUnit) -> String {
    format!("{} {unit}", three_digits(rate))
}

/// The speed of a test, or the reason that it has none.
pub fn speed_or_reason(found: &Result<Speed, NoSpeed>) -> String {
    match found {
        Ok(found) => speed(found),
        Err(NoSpeed::CannotHold { .. }) => "does not fit".into(),
        Err(NoSpeed::Untimed { .. }) => "not timed".into(),
        Err(NoSpeed::Unsupported) => "n/a".into(),
        Err(NoSpeed::Wrong) => "wrong".into(),
        Err(NoSpeed::Failed(status)) => status.to_string(),
    }
}

pub fn interval(estimate: Estimate) -> Option<String> {
    estimate.interval.map(range)
}

pub fn range((low, high): (f64, f64)) -> String {
    format!("{}–{}", three_digits(low), three_digits(high))
}

pub fn first_token(cell: &Cell) -> Option<String> {
    let ms = cell.speed.as_ref().ok()?.first_token_ms(cell.shape())?;
    Some(format!("first token in {}", format_ns((ms * 1e6) as u64)))
}

/// The speed of one row, with a tilde if it comes from a sample of the step.
pub fn row_speed(shape: &Shape, finding: &Finding) -> String {
    let tilde = if finding.evidence == Some(Evidence::Sampled) { "~" } else { "" };
    finding.speed(shape).map(|(rate, unit)| format!("{tilde}{}", in_unit(rate, unit))).unwrap_or_default()
}

/// Formats a ratio to two decimals, or to two digits if it is small. A lower bound is rounded down and an upper bound
/// up, so that the printed bound still holds. Two lower bounds have no ratio.
pub fn ratio(ratio: f64, bound: RatioBound) -> Option<String> {
    let (sign, round): (_, fn(f64) -> f64) = match bound {
        RatioBound::Exact => ("", f64::round),
        RatioBound::AtLeast => ("≥ ", f64::floor),
        RatioBound::AtMost => ("≤ ", f64::ceil),
        RatioBound::Unknown => return None,
    };
    let decimals = if ratio > 0.0 { (1.0 - ratio.log10().floor()).clamp(2.0, 6.0) as i32 } else { 2 };
    let scale = 10_f64.powi(decimals);
    Some(format!("{sign}{:.*}", decimals as usize, round(six_digits(ratio * scale)) / scale))
}

pub fn rate(gflops: Option<f64>, gbps: Option<f64>) -> String {
    match (gflops, gbps) {
        (Some(gflops @ 999.5..), _) => format!("{} TFLOP/s", three_digits(gflops / 1e3)),
        (Some(gflops), _) => format!("{} GFLOP/s", three_digits(gflops)),
        (None, Some(gbps)) => format!("{} GB/s", three_digits(gbps)),
        (None, None) => String::new(),
    }
}

pub fn percent(share: Option<f64>) -> String {
    let text = |share: f64| format!("{:.*}%", usize::from(share < 0.0095), 100.0 * share);
    share.map(text).unwrap_or_default()
}

/// One of an adapter's own limits, with its interval.
pub fn peak(limit: Estimate, unit: SpeedUnit) -> String {
    in_unit(limit.median, unit)
        + &interval(limit).map(|interval| format!(" ({interval})")).unwrap_or_default()
}

/// Returns the note that says what the column `peak` is a share of.
pub fn roofline(peaks: &Peaks) -> Option<String> {
    let units = peaks
        .matrix_gflops()
        .map(|gflops| format!(", of the matrix units' {} where they ran", peak(gflops, SpeedUnit::Gflops)));
    let copy = match peaks.copy_gbps() {
        Some(gbps) => format!(", or of a copy's {}", peak(gbps, SpeedUnit::Gbps)),
        None => ". There was too little memory to time a copy, so a speed in bytes has no share".into(),
    };
    let fma = peak(peaks.fma_gflops()?, SpeedUnit::Gflops);
    Some(format!("peak: the speed as a share of an FMA shader's {fma}{}{copy}.", units.unwrap_or_default(),))
}

/// The work for each joule, such as "1.25 tokens/J".
pub fn per_joule(work: f64, unit: SpeedUnit) -> String {
    in_unit(work, unit).replace("/s", "/J")
}

/// Each figure that the sensors gave, with its unit, and why the clock was held down.
pub fn sensors(sensed: &Sensed) -> impl Iterator<Item = String> {
    let figures = [(sensed.power_w, "W"), (sensed.temperature_c, "°C"), (sensed.clock_mhz, "MHz")];
    let figures = figures.into_iter().filter_map(|(figure, unit)| Some(sensor(figure?, unit)));
    figures.chain(sensed.throttle_reasons.as_deref().map(throttling))
}

/// No sensor is good to a tenth of its unit, except at the few watts of an idle or a tiny GPU.
pub fn sensor(figure: f64, unit: &str) -> String {
    match figure {
        ..10.0 => format!("{figure:.1} {unit}"),
        _ => format!("{} {unit}", format_count(figure.round() as u64)),
    }
}

pub fn throttling(reasons: &str) -> String {
    format!("throttled ({})", reasons.replace('_', " ").replace('+', ", "))
}

/// What the sensors showed while a speed was timed, with the work for each joule.
pub fn sensed(speed: &Speed) -> Option<String> {
    let work = speed.sensed.per_joule.map(|work| per_joule(work, speed.unit));
    work.into_iter().chain(sensors(&speed.sensed)).reduce(|all, next| format!("{all}, {next}"))
}

/// Says how much of its speed a sustained step kept.
pub fn lasting(sustained: &Sustained) -> Option<String> {
    let (seconds, share) = sustained.sustained_s.zip(sustained.sustained_share)?;
    let reasons = sustained.sustained_throttle_reasons.as_deref();
    Some(format!(
        "In the last tenth of {} s, the speed was {} of that in the first{}.",
        format_count(seconds as u64),
        percent(Some(share)),
        reasons.map(|reasons| format!(", and the card was {}", throttling(reasons))).unwrap_or_default()
    ))
}

/// The status, with the stage and cause of a failure.
pub fn verdict(finding: &Finding) -> String {
    let stage = finding.stage.map(|stage| format!(" in stage {stage}"));
    let detail = finding.detail.as_ref().map(|detail| format!(": {detail}"));
    format!("{}{}{}", finding.status, stage.unwrap_or_default(), detail.unwrap_or_default())
}

/// Explains the status that stopped a search, and what to do about it.
pub fn advice(stop: &Finding, bound: Option<Bound>) -> &'static str {
    match stop.status {
        Status::Budget if bound == Some(Bound::Exact) => {
            "more is beyond the working set that Metal recommends."
        }
        Status::DeviceLost if !stop.may_be_reset() => {
            "the driver gave up the device when its memory ran out."
        }
        Status::Ok => "it ran and was verified.",
        Status::Unsupported => "this adapter cannot run the workload.",
        Status::DriverOom => "the driver refused more memory.",
        Status::DeviceLost => "the driver lost the device. Keep well below this size.",
        Status::Killed => "the worker was killed, most likely for want of host memory.",
        Status::Crashed => "the driver crashed instead of refusing. Keep below this size.",
        Status::Hung => "the driver stopped answering. If the machine was only slow, raise --probe-timeout.",
        Status::WrongResult => "larger sizes gave wrong results, with no error from the driver.",
        Status::Spill => "the driver grants larger sizes, but keeps part of them in slower memory.",
        Status::Budget => "a larger size would pass the card's memory, or the size at which it was reset.",
        Status::HostGuard => {
            "more would have put the host at risk. Free some host memory, or raise --host-share."
        }
        Status::MaxMemory => "the cap was reached. Raise --max-memory to go further.",
        Status::TimeLimit => "the search ran out of time. Raise --time-limit to go further.",
        Status::ShapeLimit => "no larger shape is supported along this axis.",
    }
}
