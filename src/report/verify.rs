//! What `verify` prints.

use serde::Serialize;

use super::{Sheet, headers, words};
use crate::base::status::Status;
use crate::results::DeviceInfo;

/// One kernel on one of the built-in cases, or one tensor of a reference file.
#[derive(Clone, Debug, Default, Serialize)]
pub struct VerifyRow {
    #[serde(flatten)]
    pub device: DeviceInfo,
    pub kernel: Option<String>,
    pub case: String,
    pub tensor: Option<String>,
    pub status: Status,
    /// The largest error, divided by the tensor's largest reference value.
    pub relative_error: Option<f64>,
    /// The largest error, as a share of what is allowed.
    pub worst_error: Option<f64>,
    pub detail: Option<String>,
}

/// One sheet for each adapter, or for each reference file on each adapter.
pub fn verdicts(verdicts: &[VerifyRow]) -> Vec<Sheet> {
    if verdicts.iter().any(|verdict| verdict.tensor.is_some() || verdict.kernel.is_none()) {
        return verdicts.chunk_by(|a, b| a.device == b.device && a.case == b.case).map(by_tensor).collect();
    }
    verdicts.chunk_by(|a, b| a.device == b.device).map(by_kernel).collect()
}

fn share(error: Option<f64>) -> String {
    error
        .map(|error| if error < 100.0 { format!("{:.0}%", 100.0 * error) } else { format!("{error:.0e}x") })
        .unwrap_or_default()
}

fn failures(verdicts: &[VerifyRow]) -> impl Iterator<Item = String> {
    verdicts.iter().filter_map(|verdict| {
        let kernel = verdict.kernel.as_ref().map(|kernel| format!(" with {kernel}")).unwrap_or_default();
        Some(format!("{}{kernel}: {}", verdict.case, verdict.detail.as_ref()?))
    })
}

fn by_kernel(verdicts: &[VerifyRow]) -> Sheet {
    let cells = |cases: &[VerifyRow]| {
        vec![
            cases[0].kernel.clone().unwrap_or_default(),
            cases.len().to_string(),
            share(cases.iter().filter_map(|case| case.worst_error).reduce(f64::max)),
            cases
                .iter()
                .map(|case| case.status)
                .find(|&status| status != Status::Ok)
                .unwrap_or_default()
                .to_string(),
        ]
    };
    let legend = "Errors are against f64, as a share of what is allowed.".to_string();
    Sheet {
        title: words::device(&verdicts[0].device),
        header: headers(&["kernel", "cases", "worst error", "status"]),
        figures: vec![1, 2],
        rows: verdicts.chunk_by(|a, b| a.kernel == b.kernel).map(cells).collect(),
        notes: [legend].into_iter().chain(failures(verdicts)).collect(),
        ..Sheet::default()
    }
}

fn by_tensor(verdicts: &[VerifyRow]) -> Sheet {
    let cells = |verdict: &VerifyRow| {
        vec![
            verdict.tensor.clone().unwrap_or_default(),
            verdict.relative_error.map(|error| format!("{error:.1e}")).unwrap_or_default(),
            share(verdict.worst_error),
            verdict.status.to_string(),
        ]
    };
    Sheet {
        title: format!("{}, {}", verdicts[0].case, verdicts[0].device.label()),
        header: headers(&["tensor", "error", "of allowed", "status"]),
        figures: vec![1, 2],
        rows: verdicts.iter().map(cells).collect(),
        notes: failures(verdicts).collect(),
        ..Sheet::default()
    }
}
