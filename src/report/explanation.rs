//! What `explain` prints.

use super::{Sheet, advice, headers};
use crate::base::units::format_bytes;
use crate::estimate::explain::Explanation;

pub fn explanation(explanation: &Explanation) -> Vec<Sheet> {
    let dtype = explanation.dtype.as_deref().unwrap_or_default();
    let facts = [
        ("framework", explanation.framework.title().map(String::from)),
        ("memory", explanation.memory.map(|memory| memory.to_string())),
        ("requested", explanation.requested_bytes.map(format_bytes)),
        ("capacity", explanation.capacity_bytes.map(format_bytes)),
        ("buffer limit", explanation.buffer_limit_bytes.map(format_bytes)),
        ("shape", explanation.shape.as_ref().map(|shape| format!("{shape:?} {dtype}"))),
        ("tensor", explanation.tensor.as_ref().map(|tensor| format!("probably {tensor}"))),
    ];
    let rows: Vec<_> =
        facts.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?])).collect();
    let sheet = Sheet {
        title: explanation.summary.clone(),
        header: if rows.is_empty() { Vec::new() } else { headers(&["from the log", ""]) },
        notes: explanation.notes.clone(),
        rows,
        ..Sheet::default()
    };
    [sheet].into_iter().chain(explanation.fit.iter().flat_map(advice::fit)).collect()
}
