//! What `compare` prints.

use super::lineup::description;
use super::{Sheet, headers, notes, words};
use crate::results::{Card, Cell, Change, Comparison, Pair, RatioBound};

pub fn comparison(pair: &Pair, comparisons: &[Comparison], threshold: f64) -> Sheet {
    let change = |ratio: Option<(f64, RatioBound)>, change: Option<Change>| {
        let said = match change {
            Some(Change::Regressed) => "REGRESSED".into(),
            other => other.map(|other| other.to_string().replace('_', " ")).unwrap_or_default(),
        };
        ratio
            .and_then(|(ratio, bound)| words::ratio(ratio, bound))
            .map_or(said.clone(), |ratio| format!("{ratio} {said}"))
    };
    let columns = |row: &Comparison| {
        let [base, new] = pair.cells(&row.shape).map(|cell| match cell {
            None => "–".into(),
            Some(search) if search.ceiling.is_some() => words::ceiling_of(search),
            Some(bench) if bench.speed.is_ok() => "ok".into(),
            Some(bench) => words::speed_or_reason(&bench.speed),
        });
        let ratios = [
            change(row.ceiling_ratio.zip(row.ceiling_ratio_bound), row.ceiling_change),
            change(row.speed_ratio.zip(Some(RatioBound::Exact)), row.speed_change),
        ];
        [row.test.clone(), base, new].into_iter().chain(ratios).collect()
    };
    let name = |card: Option<&Card>| {
        card.map_or("nothing".into(), |card| {
            card.row.label.clone().unwrap_or_else(|| words::device(&card.row.device))
        })
    };
    let sides = [("base", pair.base), ("new", pair.new)].into_iter();
    let mut notes: Vec<_> =
        sides.filter_map(|(side, card)| Some(format!("{side}: {}.", description(card?)))).collect();
    let cells = comparisons.iter().flat_map(|row| ["base", "new"].into_iter().zip(pair.cells(&row.shape)));
    notes.extend(notes::of_caveats(cells.filter_map(|(side, cell)| Some((side, cell?))), notes::BY_NAME));
    notes.push(format!(
        "Ratios are new over base. same: within {}%. unclear: what was measured allows both a change and none. A speed needs an \
         interval on both sides, at one size.",
        (1e4 * threshold).round() / 100.0
    ));
    notes.push(summary(comparisons));
    Sheet {
        title: match (name(pair.base), name(pair.new)) {
            (base, new) if base == new => base,
            (base, new) => format!("{base} against {new}"),
        },
        header: headers(&["test", "base", "new", "ceiling", "speed"]),
        figures: vec![1, 2],
        rows: comparisons.iter().map(columns).collect(),
        captions: comparisons.iter().map(|row| speeds(pair.cells(&row.shape))).collect(),
        notes,
        ..Sheet::default()
    }
}

/// The speeds of the two sides, if either has one.
fn speeds(cells: [Option<&Cell>; 2]) -> String {
    let [Some(base), Some(new)] = cells else { return String::new() };
    if base.speed.is_err() && new.speed.is_err() {
        return String::new();
    }
    let at = |cell: &Cell| {
        cell.reference_size().map(|size| format!(" at {}", words::size_with_unit(cell.shape().axis, size)))
    };
    let side = |cell: &Cell| {
        let interval = cell.speed.as_ref().ok().and_then(|speed| words::interval(speed.rate));
        words::speed_or_reason(&cell.speed)
            + &interval.map(|interval| format!(" ({interval})")).unwrap_or_default()
    };
    let base_at = at(base).filter(|_| at(base) != at(new));
    format!(
        "{}{}, then {}{}.",
        side(base),
        base_at.unwrap_or_default(),
        side(new),
        at(new).unwrap_or_default()
    )
}

fn summary(comparisons: &[Comparison]) -> String {
    let count = |has: fn(&Comparison) -> bool| comparisons.iter().filter(|row| has(row)).count();
    let (total, unclear) = (comparisons.len(), count(Comparison::is_unclear));
    let mut text = format!(
        "{} of {total} regressed. In {unclear} of {total}, a figure could not be judged",
        count(Comparison::has_regressed)
    );
    text += if unclear > 0 { ", which --fail-on-unclear counts as failing." } else { "." };
    let is_judged = |row: &Comparison| row.speed_change.is_some_and(|change| change != Change::Unclear);
    if count(|row| row.speed_change.is_some()) > 0 && count(is_judged) == 0 {
        text += " No speed could be judged.";
    }
    let only_new = count(|row| row.ceiling_change == Some(Change::OnlyNew));
    if only_new > 0 {
        text += &format!(" The base lacks {only_new}.");
    }
    let gaps = [(count(Comparison::is_missing), "missing"), (count(|row| row.is_unfinished), "unfinished")];
    let gaps: Vec<_> =
        gaps.iter().filter(|gap| gap.0 > 0).map(|(count, how)| format!("{count} {how}")).collect();
    if !gaps.is_empty() {
        text +=
            &format!(" The new side has {}, which --fail-on-missing counts as failing.", gaps.join(" and "));
    }
    text
}
