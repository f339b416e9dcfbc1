//! What `verify` prints.

use serde::Serialize;

use super::{Sheet, words};
use crate::results::Device;
use crate::status::{Status, word};

/// One kernel on one case.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub device: Device,
    pub kernel: String,
    pub case: &'static str,
    pub status: Status,
    /// As a share of the tolerance.
    pub worst_error: Option<f64>,
    pub detail: Option<String>,
}

/// One sheet for each adapter, with a row for each kernel and a note for each failure.
pub fn verdicts(verdicts: &[Verdict]) -> Vec<Sheet> {
    let failed = |verdict: &&Verdict| verdict.status != Status::Ok;
    let cells = |cases: &[Verdict]| {
        let worst = cases.iter().filter_map(|case| case.worst_error).reduce(f64::max);
        vec![
            cases[0].kernel.clone(),
            cases.len().to_string(),
            worst.map(|error| format!("{:.0}%", 100.0 * error)).unwrap_or_default(),
            word(&cases.iter().find(failed).map_or(Status::Ok, |case| case.status)),
        ]
    };
    let failure =
        |v: &Verdict| format!("{} on {}: {}", v.kernel, v.case, v.detail.as_deref().unwrap_or_default());
    let sheet = |verdicts: &[Verdict]| Sheet {
        title: words::device(&verdicts[0].device),
        header: vec!["kernel", "cases", "worst error", "status"],
        figures: vec![1, 2],
        rows: verdicts.chunk_by(|a, b| a.kernel == b.kernel).map(cells).collect(),
        notes: ["Errors are against f64, as a share of what is allowed.".into()]
            .into_iter()
            .chain(verdicts.iter().filter(failed).map(failure))
            .collect(),
    };
    verdicts.chunk_by(|a, b| a.device == b.device).map(sheet).collect()
}
