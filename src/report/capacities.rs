//! What `ceiling` and `run` print.

use indexmap::IndexSet;

use super::about::about;
use super::{Labels, Sheet, headers, words};
use crate::results::{Bound, Capacity, Evidence, Finding};
use crate::status::{Stage, Status, word};
use crate::units::{format_bytes, three_digits};
use crate::workload::Axis;

/// One sheet for each adapter.
pub fn capacities(capacities: &[Capacity]) -> Vec<Sheet> {
    capacities.chunk_by(|a, b| a.device == b.device).map(capacity_sheet).collect()
}

/// There must be at least one search.
pub fn capacity_sheet(searches: &[Capacity]) -> Sheet {
    let is_memory =
        |search: &&Capacity| (search.shape.axis, search.bound) == (Some(Axis::Bytes), Some(Bound::Exact));
    let usable_bytes = searches.iter().find(is_memory).and_then(|memory| memory.full_speed_ceiling);
    let searches = &searches.iter().map(|search| search.given_memory(usable_bytes)).collect::<Vec<_>>()[..];
    let (first, labels) = (&searches[0], Labels::new(searches.iter().map(|search| &search.shape)));
    let mut sheet = Sheet {
        title: words::labelled(first.label.as_deref(), &first.device),
        header: headers(&["workload", "ceiling", "memory", "speed", "peak", "stopped by"]),
        figures: vec![1, 2, 3, 4],
        rows: searches.iter().map(|search| capacity_cells(search, &labels)).collect(),
        captions: searches.iter().map(|search| about(&search.shape)).collect(),
        ..Sheet::default()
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
        (sheet.captions, sheet.notes) = (Vec::new(), labels.notes());
        for (row, search) in sheet.rows.iter_mut().zip(searches) {
            let tokens_per_s = at_full_speed(search).and_then(|found| found.tokens_per_s);
            row[0] = labels.varying(&search.shape).remove(0).1;
            row[3] = at_full_speed(search).map(words::throughput).unwrap_or_default();
            row.insert(2, tokens_per_s.map(three_digits).unwrap_or_default());
        }
    } else if searches.len() > 1 && searches.iter().all(|search| search.stop.is_some()) {
        // The column "stopped by" is dropped, because the suite's table has no room for it and the notes say
        // the same.
        sheet.rows.iter_mut().chain([&mut sheet.header]).for_each(|row| row.truncate(5));
    }
    sheet.notes.extend(marks(searches));
    sheet.notes.extend(stop_notes(searches, &labels));
    let bracket =
        |search: &Capacity| Some(format!("{}: {}.", labels.label(&search.shape), words::bracket(search)?));
    sheet.notes.extend(searches.iter().filter_map(bracket));
    sheet
}

fn at_full_speed(capacity: &Capacity) -> Option<&Finding> {
    capacity.at_full_speed.as_ref().map(|probe| &probe.finding)
}

fn capacity_cells(capacity: &Capacity, labels: &Labels) -> Vec<String> {
    let probe = at_full_speed(capacity);
    let needed = || capacity.needed_bytes().map(|bytes| format!("needs {}", format_bytes(bytes)));
    vec![
        labels.label(&capacity.shape),
        words::ceiling(capacity),
        probe.and_then(|probe| probe.planned_bytes).map(format_bytes).or_else(needed).unwrap_or_default(),
        probe.map(|probe| words::speed(&capacity.shape, probe)).unwrap_or_default(),
        probe.map(|probe| words::peak(&capacity.shape, probe)).unwrap_or_default(),
        capacity.stopped_by.map_or("unfinished".into(), |status| word(&status)),
    ]
}

/// Explains each mark that the ceilings or the speeds have.
fn marks(searches: &[Capacity]) -> Vec<String> {
    let timed = || searches.iter().filter_map(|search| Some((search, at_full_speed(search)?)));
    let is_used = |mark: &str| searches.iter().any(|search| words::ceiling(search).starts_with(mark));
    let of_sizes =
        words::SIZE_MARKS.iter().filter(|(mark, _)| is_used(mark)).map(|(_, meaning)| meaning.to_string());
    let of_speeds = [
        timed().any(|(_, found)| found.evidence == Some(Evidence::Sampled)).then(|| words::SAMPLED.into()),
        timed().next().and_then(|(search, _)| words::roofline(&search.roofline)),
        (timed().any(|(search, found)| words::lacks_matrix_units(&search.shape, found)))
            .then(|| words::WITHOUT_MATRIX_UNITS.into()),
    ];
    of_sizes.chain(of_speeds.into_iter().flatten()).collect()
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
    // The table says what such a search needs, and no limit of ours is what kept it from fitting.
    if search.fits_no_size(None) && stop.status.is_our_limit() {
        return None;
    }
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
