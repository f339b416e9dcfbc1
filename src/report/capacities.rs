//! What `ceiling` and `run` print.

use indexmap::IndexSet;

use super::{Labels, Sheet, headers, words};
use crate::results::{Bound, Capacity, Evidence, Finding};
use crate::status::{Stage, Status, word};
use crate::units::{format_bytes, three_digits};

/// One sheet for each adapter.
pub fn capacities(capacities: &[Capacity]) -> Vec<Sheet> {
    capacities.chunk_by(|a, b| a.device == b.device).map(capacity_sheet).collect()
}

fn capacity_sheet(searches: &[Capacity]) -> Sheet {
    let (first, labels) = (&searches[0], Labels::new(searches.iter().map(|search| &search.shape)));
    let mut sheet = Sheet {
        title: words::device(&first.device),
        header: headers(&["workload", "axis", "ceiling", "memory", "speed", "peak", "stopped by"]),
        figures: vec![2, 3, 4, 5],
        by_card: false,
        rows: searches.iter().map(|search| capacity_cells(search, &labels)).collect(),
        notes: labels.notes(),
    };
    // If the searches are one workload at several lengths, the table is laid out by length, as in a model's
    // README.
    let is_alike = |search: &Capacity| {
        search.shape.axis == first.shape.axis
            && words::workload(&search.shape) == words::workload(&first.shape)
    };
    if let ([(name, _)], true) = (&labels.varying(&first.shape)[..], searches.iter().all(is_alike)) {
        sheet.title = format!("{}: {}", words::workload(&first.shape), sheet.title);
        let largest = format!("largest {}", word(&first.shape.axis));
        sheet.header = headers(&[name, &largest, "tokens/s", "memory", "speed", "peak", "stopped by"]);
        sheet.figures = vec![0, 1, 2, 3, 4, 5];
        for (row, search) in sheet.rows.iter_mut().zip(searches) {
            let tokens_per_s = at_full_speed(search).and_then(|found| found.tokens_per_s);
            row[4] = at_full_speed(search).map(words::throughput).unwrap_or_default();
            let length = labels.varying(&search.shape).remove(0).1;
            row.splice(
                ..3,
                [length, words::ceiling(search), tokens_per_s.map(three_digits).unwrap_or_default()],
            );
        }
    } else if searches.len() > 1 && searches.iter().all(|search| search.stop.is_some()) {
        // The column "stopped by" is dropped, because the suite's table has no room for it and the notes say
        // the same.
        sheet.rows.iter_mut().chain([&mut sheet.header]).for_each(|row| row.truncate(6));
    }
    sheet.notes.extend(words::roofline(&first.roofline));
    sheet.notes.extend(matrix_units_note(searches.iter()));
    sheet.notes.extend(marks(searches.iter()));
    if searches.iter().any(|search| search.at_full_speed.is_none() && !search.is_unsupported()) {
        sheet.notes.push("( ) No size ran. The smallest that was tried would need this much.".into());
    }
    sheet.notes.extend(stop_notes(searches, &labels));
    let bracket =
        |search: &Capacity| Some(format!("{}: {}.", labels.label(&search.shape), words::bracket(search)?));
    sheet.notes.extend(searches.iter().filter_map(bracket));
    sheet
}

pub fn at_full_speed(capacity: &Capacity) -> Option<&Finding> {
    capacity.at_full_speed.as_ref().map(|probe| &probe.finding)
}

fn capacity_cells(capacity: &Capacity, labels: &Labels) -> Vec<String> {
    let probe = at_full_speed(capacity);
    vec![
        labels.label(&capacity.shape),
        word(&capacity.shape.axis),
        words::ceiling(capacity),
        match probe {
            Some(probe) => probe.planned_bytes.map(format_bytes).unwrap_or_default(),
            None if capacity.is_unsupported() => String::new(),
            None => {
                capacity.planned_bytes.map(|bytes| format!("({})", format_bytes(bytes))).unwrap_or_default()
            }
        },
        probe.map(|probe| words::speed(&capacity.shape, probe)).unwrap_or_default(),
        probe.map(|probe| words::peak(&capacity.shape, probe)).unwrap_or_default(),
        capacity.stopped_by.map_or("unfinished".into(), |status| word(&status)),
    ]
}

/// Returns the legend of the dagger, if any of these speeds has one.
pub fn matrix_units_note<'a>(mut searches: impl Iterator<Item = &'a Capacity>) -> Option<String> {
    let lacks = |search: &Capacity| {
        at_full_speed(search).is_some_and(|found| words::lacks_matrix_units(&search.shape, found))
    };
    searches.any(lacks).then(|| words::WITHOUT_MATRIX_UNITS.into())
}

/// Returns a legend line for each mark that appears on any of these ceilings.
pub fn marks<'a>(searches: impl Iterator<Item = &'a Capacity> + Clone) -> impl Iterator<Item = String> {
    type Has = fn(&Capacity) -> bool;
    let meanings: [(Has, &str); 5] = [
        (
            |search| search.bound == Some(Bound::AtLeast) && search.full_speed_ceiling > Some(0),
            "≥ The search stopped before the adapter did, so it may hold more.",
        ),
        (
            |search| at_full_speed(search).is_some_and(|found| found.evidence == Some(Evidence::Sampled)),
            "~ Sampled: all memory was checked, and part of the step was verified and timed.",
        ),
        (Capacity::is_untried, "untried: the search stopped before it could run the smallest size."),
        (Capacity::is_unsupported, "n/a: the adapter cannot run the workload."),
        (Capacity::is_broken, "wrong: the adapter computes wrongly at every size."),
    ];
    meanings.into_iter().filter(move |(has, _)| searches.clone().any(has)).map(|(_, meaning)| meaning.into())
}

/// Returns one note for each reason that searches stopped. Each note names its searches, except the note for
/// the most common reason.
fn stop_notes(searches: &[Capacity], labels: &Labels) -> Vec<String> {
    let notes: Vec<_> = searches.iter().map(stop_note).collect();
    let stopped = |note: &String| -> Vec<_> {
        let those = searches.iter().zip(&notes).filter(|(_, own)| own.as_ref() == Some(note));
        those.map(|(search, _)| labels.label(&search.shape)).collect()
    };
    let distinct: IndexSet<_> = notes.iter().flatten().collect();
    let usual = distinct.iter().rev().max_by_key(|note| stopped(note).len());
    let with_names = |note: &&String| match Some(note) == usual {
        true => note.to_string(),
        false => format!("{note} ({})", stopped(note).join("; ")),
    };
    distinct.iter().map(with_names).collect()
}

fn stop_note(search: &Capacity) -> Option<String> {
    let (stop, name) = (search.stop.as_ref()?, words::workload(&search.shape));
    if search.is_broken() {
        return Some(format!("{name} is wrong even at its smallest size: {}", words::verdict(stop)));
    }
    if stop.status.is_failure() && stop.stage.is_some_and(Stage::is_preparation) {
        return Some(format!("{name} could not be tried: {}", words::verdict(stop)));
    }
    if matches!(stop.status, Status::ShapeLimit | Status::Unsupported) {
        return Some(format!("{}: {}.", word(&stop.status), stop.detail.as_ref()?));
    }
    Some(format!("{}: {}", word(&stop.status), words::advice(stop, search.bound)))
}
