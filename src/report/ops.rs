//! What `bench --per-op` prints.

use serde::Serialize;

use super::{Sheet, headers, words};
use crate::base::units::format_ns;
use crate::device::measure::OpTime;
use crate::results::DeviceInfo;

#[derive(Clone, Debug, Default, Serialize)]
pub struct OpRow {
    #[serde(flatten)]
    pub device: DeviceInfo,
    #[serde(flatten)]
    pub time: OpTime,
}

/// The ops of one adapter's step.
pub fn ops(rows: &[OpRow]) -> Sheet {
    let step_ns: u64 = rows.iter().map(|row| row.time.total_ns).sum();
    let cells = |OpRow { time, .. }: &OpRow| {
        let lengths = [time.matrices, time.rows, time.cols, time.depth];
        let shown = &lengths[usize::from(time.matrices == 1)..4 - usize::from(time.depth == 1)];
        vec![
            time.op.clone(),
            shown.iter().map(u64::to_string).collect::<Vec<_>>().join("x"),
            time.count.to_string(),
            format_ns(time.total_ns),
            words::percent(Some(time.total_ns as f64 / step_ns as f64)),
            words::rate(time.gflops, time.gbps),
        ]
    };
    Sheet {
        title: format!("By op, {}", rows[0].device.label()),
        header: headers(&["op", "shape", "count", "time", "share", "speed"]),
        figures: vec![2, 3, 4, 5],
        rows: rows.iter().map(cells).collect(),
        notes: vec![
            "A shape is matrices x rows x columns x depth, without the matrices or the depth if that is 1."
                .into(),
            "A speed counts all that the op computes, such as the rows that fill up an expert's block."
                .into(),
            format!("Each op was timed alone, and together they take {}.", format_ns(step_ns)),
        ],
        ..Sheet::default()
    }
}
