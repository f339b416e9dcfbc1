//! What `compare` prints.

use super::lineup::description;
use super::{Labels, Sheet, headers, words};
use crate::results::{Card, Change, Comparison, Pair, RatioBound};
use crate::stats::six_digits;
use crate::status::word;

pub fn comparison(pair: &Pair, comparisons: &[Comparison], threshold: f64) -> Sheet {
    let labels = Labels::new(comparisons.iter().map(|comparison| &comparison.shape));
    let change = |ratio: Option<f64>, bound: Option<RatioBound>, change: Option<Change>| {
        let said = match change {
            Some(Change::Regressed) => "REGRESSED".into(),
            other => word(&other).replace('_', " "),
        };
        // A lower bound is rounded down and an upper bound up, so that the printed bound still holds.
        match (ratio, bound) {
            (None, _) | (_, Some(RatioBound::Unknown)) => said,
            (Some(ratio), Some(RatioBound::AtLeast)) => {
                format!("≥ {:.2} {said}", hundredths(ratio).floor() / 100.0)
            }
            (Some(ratio), Some(RatioBound::AtMost)) => {
                format!("≤ {:.2} {said}", hundredths(ratio).ceil() / 100.0)
            }
            (Some(ratio), _) => format!("{ratio:.2} {said}"),
        }
    };
    let cells = |row: &Comparison| {
        let [base, new] = pair.capacities(&row.shape).map(|capacity| match capacity {
            None => "–".into(),
            Some(bench) if row.shape.axis.is_none() => {
                bench.stopped_by.map_or("ok".into(), |stop| word(&stop))
            }
            Some(capacity) => words::ceiling(&capacity),
        });
        let ratios = [
            change(row.ceiling_ratio, row.ceiling_ratio_bound, row.ceiling_change),
            change(row.speed_ratio, None, row.speed_change),
        ];
        [labels.label(&row.shape), base, new].into_iter().chain(ratios).collect()
    };
    let name = |card: Option<&Card>| {
        card.map_or("nothing".into(), |card| {
            card.row.label.clone().unwrap_or_else(|| words::device(&card.row.device))
        })
    };
    let sides = [("base", pair.base), ("new", pair.new)].into_iter();
    let mut notes: Vec<_> =
        sides.filter_map(|(side, card)| Some(format!("{side}: {}.", description(card?)))).collect();
    notes.extend(labels.notes());
    notes.push(format!(
        "Ratios are new over base. same: within {}%. unclear: the brackets or the noise allow both a change and none.",
        (1e4 * threshold).round() / 100.0
    ));
    notes.push(summary(comparisons));
    Sheet {
        title: match (name(pair.base), name(pair.new)) {
            (base, new) if base == new => base,
            (base, new) => format!("{base} against {new}"),
        },
        header: headers(&["workload", "base", "new", "ceiling", "speed"]),
        figures: vec![1, 2],
        rows: comparisons.iter().map(cells).collect(),
        notes,
        ..Sheet::default()
    }
}

fn hundredths(ratio: f64) -> f64 {
    six_digits(100.0 * ratio)
}

fn summary(comparisons: &[Comparison]) -> String {
    let count = |has: fn(&Comparison) -> bool| comparisons.iter().filter(|row| has(row)).count();
    let regressed = format!("{} of {} regressed.", count(Comparison::has_regressed), comparisons.len());
    let gaps = [(count(Comparison::is_missing), "missing"), (count(|row| row.is_unfinished), "unfinished")];
    let gaps: Vec<_> =
        gaps.iter().filter(|gap| gap.0 > 0).map(|(count, how)| format!("{count} {how}")).collect();
    if gaps.is_empty() {
        return regressed;
    }
    format!("{regressed} The new side has {}, which --fail-on-missing counts as failing.", gaps.join(" and "))
}
