//! What `compare` prints.

use super::matrix::description;
use super::{Labels, Sheet, heads, words};
use crate::results::{Card, Change, Comparison, Pair};
use crate::status::word;

pub fn comparison(pair: &Pair, comparisons: &[Comparison], threshold: f64) -> Sheet {
    let labels = Labels::new(comparisons.iter().map(|comparison| &comparison.shape));
    let change = |ratio: Option<f64>, change: Option<Change>| {
        let said = match change {
            Some(Change::Regressed) => "REGRESSED".into(),
            other => word(&other).replace('_', " "),
        };
        ratio.map(|ratio| format!("{ratio:.2} ")).unwrap_or_default() + &said
    };
    let cells = |row: &Comparison| {
        let [base, new] = pair.cells(&row.shape).map(|cell| match cell.map(|cell| &cell.capacity) {
            None => "–".into(),
            Some(bench) if row.shape.axis.is_none() => {
                bench.stopped_by.map_or("ok".into(), |stop| word(&stop))
            }
            Some(capacity) => words::ceiling(capacity),
        });
        let ratios =
            [change(row.ceiling_ratio, row.ceiling_change), change(row.speed_ratio, row.speed_change)];
        let axis = row.shape.axis.filter(|_| is_repeated(row, comparisons));
        let by = axis.map(|axis| format!(" by {}", word(&axis))).unwrap_or_default();
        [labels.label(&row.shape) + &by, base, new].into_iter().chain(ratios).collect()
    };
    let name = |card: Option<&Card>| card.map_or("nothing".into(), |card| words::device(&card.row.device));
    let sides = [("base", pair.base), ("new", pair.new)].into_iter();
    let mut notes: Vec<_> =
        sides.filter_map(|(side, card)| Some(format!("{side}: {}.", description(card?)))).collect();
    notes.extend(labels.notes());
    notes.push(format!(
        "Ratios are new over base. same: within {}%. unclear: the brackets or the noise allow both a change and none.",
        (1e4 * threshold).round() / 100.0
    ));
    let regressed = comparisons.iter().filter(|row| row.has_regressed()).count();
    notes.push(format!("{regressed} of {} regressed.", comparisons.len()));
    Sheet {
        title: match (name(pair.base), name(pair.new)) {
            (base, new) if base == new => base,
            (base, new) => format!("{base} against {new}"),
        },
        header: heads(&["workload", "base", "new", "ceiling", "speed"]),
        figures: vec![1, 2],
        by_card: false,
        rows: comparisons.iter().map(cells).collect(),
        notes,
    }
}

/// Whether the same workload was also grown along another axis.
fn is_repeated(row: &Comparison, all: &[Comparison]) -> bool {
    let name = words::workload(&row.shape);
    all.iter().any(|other| other.shape.axis != row.shape.axis && words::workload(&other.shape) == name)
}
