//! Short descriptions of rows, for tables and for progress lines.

use crate::adapter::AdapterKind;
use crate::measure::Roofline;
use crate::results::{Bound, Capacity, DeviceInfo, Evidence, Finding, Limits, Shape};
use crate::status::{Status, word};
use crate::units::{MIB, format_bytes, format_count, three_digits};
use crate::workload::{Activation, Attention, Axis, KvDtype, Optimizer};

const TOKENS_PER_S: &str = "tokens/s";

pub fn device(device: &DeviceInfo) -> String {
    let kind = match device.adapter_kind {
        AdapterKind::Software => "software, not a GPU".into(),
        kind => word(&kind),
    };
    format!("{} ({kind})", device.label())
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

/// Names the workload, with the settings in which it differs from the default.
pub fn workload(shape: &Shape) -> String {
    // A model's mask and activation are part of the model, so they are named only for a block.
    let (is_block, is_attention) = (shape.family.is_none(), shape.workload == "attention");
    let said = |applies: bool, text: &str| applies.then(|| text.to_string());
    let words = [
        shape.attention.filter(|&attention| is_attention || attention == Attention::Naive).map(|a| word(&a)),
        said(is_block && shape.causal == Some(true) && shape.kv_dtype.is_none(), "causal"),
        Some(shape.workload.clone()),
        shape
            .activation
            .filter(|&activation| is_block && activation != Activation::Gelu)
            .map(|a| format!("({})", word(&a))),
        said(shape.dtype != "f32", &shape.dtype),
        shape
            .weights
            .clone()
            .filter(|weights| *weights != shape.dtype && !shape.workload.to_lowercase().ends_with(weights)),
        shape.kv_dtype.filter(|&dtype| dtype != KvDtype::F16).map(|dtype| format!("kv-{}", word(&dtype))),
        said(shape.pass != "infer", &shape.pass),
        said(shape.optimizer == Some(Optimizer::Sgd), "sgd"),
        said(shape.checkpoint == Some(true), "checkpoint"),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Returns each dimension that is set, under the name of its flag.
pub fn lengths(shape: &Shape) -> impl Iterator<Item = (&'static str, String)> + use<> {
    let named = [
        ("batch", shape.batch),
        ("seq", shape.seq),
        ("hidden", shape.hidden),
        ("ffn", shape.ffn),
        ("heads", shape.heads),
        ("kv-heads", shape.kv_heads),
        ("layers", shape.layers),
    ];
    let lengths = named.into_iter().filter_map(|(name, length)| Some((name, length?.to_string())));
    lengths.chain(shape.bytes.map(|bytes| ("bytes", format_bytes(bytes))))
}

/// The size that a card holds, marked if it may hold more.
pub fn ceiling(capacity: &Capacity) -> String {
    let is_open = capacity.bound == Some(Bound::AtLeast) && capacity.full_speed_ceiling > Some(0);
    format!("{}{}", if is_open { "≥ " } else { "" }, held(capacity))
}

/// The size that a card holds, or the word for why there is none.
pub fn held(capacity: &Capacity) -> String {
    match capacity.full_speed_ceiling {
        None => "wrong".into(),
        Some(_) if capacity.is_unsupported() => "n/a".into(),
        Some(_) if capacity.is_untried() => "untried".into(),
        Some(held) => size_with_unit(capacity.shape.axis, held),
    }
}

/// Describes the size at which the card spilled or failed, if the ceiling alone does not make that clear.
pub fn bracket(capacity: &Capacity) -> Option<String> {
    let (size, held) = (|at| size_with_unit(capacity.shape.axis, at), capacity.full_speed_ceiling?);
    let is_open = capacity.bound == Some(Bound::AtLeast);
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

/// The speed that a workload is rated by, and its unit.
pub fn rating(shape: &Shape, finding: &Finding) -> Option<(f64, &'static str)> {
    let in_tokens = finding.tokens_per_s.filter(|_| shape.is_rated_in_tokens());
    let rates = [(in_tokens, TOKENS_PER_S), (finding.gflops, "GFLOP/s"), (finding.gbps, "GB/s")];
    rates.into_iter().find_map(|(rate, unit)| Some((rate?, unit)))
}

/// Formats the speed that a workload is rated by, with a tilde if it comes from a sample of the step.
pub fn speed(shape: &Shape, finding: &Finding) -> String {
    match rating(shape, finding) {
        Some((rate, TOKENS_PER_S)) => marked(finding, format!("{} {TOKENS_PER_S}", three_digits(rate))),
        _ => throughput(finding),
    }
}

/// Like `speed`, but never in tokens.
pub fn throughput(finding: &Finding) -> String {
    marked(finding, rate(finding.gflops, finding.gbps))
}

fn marked(finding: &Finding, rate: String) -> String {
    if finding.evidence == Some(Evidence::Sampled) && !rate.is_empty() { format!("~{rate}") } else { rate }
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

/// Returns the note that says what the column `peak` is a share of.
pub fn roofline(roofline: &Roofline) -> Option<String> {
    let units = roofline
        .matrix_gflops
        .map(|gflops| format!(", of the matrix units' {} where they ran", rate(Some(gflops), None)));
    let copy = match roofline.copy_gbps {
        Some(gbps) => format!(", or of a copy's {}", rate(None, Some(gbps))),
        None => ". There was too little memory to time a copy, so a speed in bytes has no share".into(),
    };
    let fma = rate(Some(roofline.fma_gflops?), None);
    Some(format!("peak: the speed as a share of an FMA shader's {fma}{}{copy}.", units.unwrap_or_default(),))
}

/// How a size that is not a ceiling begins, and what that means.
pub const SIZE_MARKS: [(&str, &str); 4] = [
    ("≥", "≥ The search stopped before the card did, so the card may hold more."),
    ("untried", "untried: the search stopped before it could run the smallest size."),
    ("n/a", "n/a: the card cannot run the workload."),
    ("wrong", "wrong: the card computes wrongly at every size."),
];
pub const SAMPLED: &str = "~ The speed is that of a sample of the step, as the whole step takes too long.";
pub const WITHOUT_MATRIX_UNITS: &str = "† It ran in 16 bits or fewer without matrix units: wgpu offers none for its type here, or another kernel was chosen.";

/// Whether a reader might expect matrix units behind a speed that came from ordinary shader cores.
pub fn lacks_matrix_units(shape: &Shape, finding: &Finding) -> bool {
    shape.weights.as_ref().unwrap_or(&shape.dtype) != "f32" && finding.matrix_units == Some(false)
}

/// Formats the speed as a share of the adapter's peak, with a dagger if it lacks matrix units.
pub fn peak(shape: &Shape, finding: &Finding) -> String {
    percent(finding.roofline_share) + if lacks_matrix_units(shape, finding) { "†" } else { "" }
}

/// The status, with the stage and cause of a failure.
pub fn verdict(finding: &Finding) -> String {
    let stage = finding.stage.map(|stage| format!(" in stage {}", word(&stage)));
    let detail = finding.detail.as_ref().map(|detail| format!(": {detail}"));
    format!("{}{}{}", word(&finding.status), stage.unwrap_or_default(), detail.unwrap_or_default())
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
        Status::Budget => "more is beyond the memory that the card has, or that it has safely held.",
        Status::HostGuard => {
            "more would have put the host at risk. Free some host memory, or raise --host-share."
        }
        Status::MaxMemory => "the cap was reached. Raise --max-memory to go further.",
        Status::TimeLimit => "the search ran out of time. Raise --time-limit to go further.",
        Status::ShapeLimit => "no larger shape is supported along this axis.",
    }
}
