//! What `ceiling` and `run` print.

use indexmap::IndexSet;

use super::about::about;
use super::{Sheet, headers, notes, words};
use crate::base::groups::grouped;
use crate::base::status::{Stage, Status};
use crate::base::units::format_bytes;
use crate::results::{Card, Ceiling, Cell, Shape};

/// The table of one card.
pub fn capacity_sheet(card: &Card) -> Sheet {
    let cells: Vec<_> = card.cells.values().collect();
    let mut sheet = Sheet {
        title: words::labelled(card.row.label.as_deref(), &card.row.device),
        header: headers(&["test", "ceiling", "memory", "speed", "peak", "stopped by"]),
        figures: vec![1, 2, 3, 4],
        rows: cells.iter().map(|cell| columns(cell)).collect(),
        captions: cells
            .iter()
            .map(|cell| {
                [Some(about(cell.shape())), timing(cell)].into_iter().flatten().collect::<Vec<_>>().join(" ")
            })
            .collect(),
        ..Sheet::default()
    };
    if let Some((flag, lengths)) = listed_lengths(&cells) {
        // As in a model's README, the table is laid out by length.
        let shape = cells[0].shape();
        sheet.title = format!("{}: {}", shape.title(), sheet.title);
        (sheet.header[0], sheet.header[1]) = (flag.into(), format!("largest {}", shape.axis_flag()));
        sheet.figures.push(0);
        sheet.rows.iter_mut().zip(lengths).for_each(|(row, length)| row[0] = length.to_string());
        sheet.captions = cells.iter().map(|cell| timing(cell).unwrap_or_default()).collect();
        sheet.notes.push(about(&Shape { batch: None, seq: None, ..shape.clone() }));
    } else if cells.len() > 1 {
        // A suite's table has no room for the column "stopped by", and the notes say the same.
        sheet.rows.iter_mut().chain([&mut sheet.header]).for_each(|row| row.truncate(5));
    }
    sheet.notes.extend(notes::of_ceilings(cells.iter().copied()));
    sheet.notes.extend(card.peaks().as_ref().and_then(words::roofline));
    sheet.notes.extend(notes::of_caveats(cells.iter().map(|&cell| ("", cell)), notes::BY_NAME));
    sheet.notes.extend(stop_notes(&cells));
    sheet
        .notes
        .extend(cells.iter().filter_map(|cell| Some(format!("{}: {}.", cell.test, words::bracket(cell)?))));
    sheet
}

/// If `cells` are several searches that differ only in their batch, or only in their sequence, returns that flag and
/// its values.
fn listed_lengths(cells: &[&Cell]) -> Option<(&'static str, Vec<u64>)> {
    let rest = |cell: &&Cell| Shape { batch: None, seq: None, ..cell.shape().clone() };
    let are_alike =
        cells.len() > 1 && cells.iter().all(|cell| cell.ceiling.is_some() && rest(cell) == rest(&cells[0]));
    let values = |length: fn(&Shape) -> Option<u64>| {
        cells.iter().filter_map(|cell| length(cell.shape())).collect::<IndexSet<_>>()
    };
    match (values(|shape| shape.batch), values(|shape| shape.seq)) {
        (batches, seqs) if are_alike && batches.len() < 2 => Some(("seq", Vec::from_iter(seqs))),
        (batches, seqs) if are_alike && seqs.len() < 2 => Some(("batch", Vec::from_iter(batches))),
        _ => None,
    }
}

fn columns(cell: &Cell) -> Vec<String> {
    let speed = cell.speed.as_ref().ok();
    let (held, needs) = match cell.ceiling {
        Some(ceiling) => (cell.capacity.at_full_speed.as_ref().map(|probe| &probe.finding), ceiling.needs()),
        None => {
            (speed.map(|speed| &speed.typical), cell.speed.as_ref().err().and_then(|reason| reason.needs()))
        }
    };
    vec![
        cell.test.clone(),
        words::ceiling_of(cell),
        held.and_then(|found| found.planned_bytes)
            .map(format_bytes)
            .or(words::needs(needs))
            .unwrap_or_default(),
        words::speed_or_reason(&cell.speed),
        words::percent(speed.and_then(|speed| speed.peak_share)),
        cell.stop()
            .map(|stop| stop.status.to_string())
            .or(cell.ceiling.map(|_| "unfinished".into()))
            .unwrap_or_default(),
    ]
}

/// Says at what size the speed was measured, and how well it is known.
fn timing(cell: &Cell) -> Option<String> {
    let at =
        cell.reference_size().map(|size| format!(" at {}", words::size_with_unit(cell.shape().axis, size)));
    let Ok(speed) = &cell.speed else {
        return at.filter(|_| cell.has_run()).map(|at| format!("Its speed is measured{at}."));
    };
    let interval = words::interval(speed.rate).map(|interval| format!(": {interval} {}", speed.unit));
    let first_token = words::first_token(cell).map(|time| format!(", with the {time}"));
    let [at, interval, first_token] = [at, interval, first_token].map(Option::unwrap_or_default);
    let sensed = words::sensed(speed).map(|sensed| format!(" Sensors: {sensed}.")).unwrap_or_default();
    Some(format!(
        "Timed{at} in {}{interval}{first_token}.{sensed}",
        words::counted(speed.rounds.into(), "round")
    ))
}

/// Returns one note for each reason that tests stopped. Each note names its tests, except the note for the most common
/// reason.
fn stop_notes(cells: &[&Cell]) -> Vec<String> {
    let stopped = grouped(cells.iter().filter_map(|cell| Some((stop_note(cell)?, cell.test.as_str()))));
    let usual = stopped.iter().rev().max_by_key(|(_, tests)| tests.len()).map(|(note, _)| note);
    let with_names = |(note, tests): (&String, &Vec<&str>)| match Some(note) == usual {
        true => note.clone(),
        false => format!("{note} ({})", tests.join("; ")),
    };
    stopped.iter().map(with_names).collect()
}

fn stop_note(cell: &Cell) -> Option<String> {
    let (stop, name) = (cell.stop()?, &cell.test);
    // The table says what such a test needs, and no limit of ours is what kept it from fitting.
    if cell.fits_no_size() && stop.status.is_our_limit() {
        return None;
    }
    if stop.status == Status::WrongResult && !cell.has_run() {
        return Some(format!("{name} is wrong at every size that was tried: {}", words::verdict(stop)));
    }
    if stop.status.is_failure() && stop.stage.is_some_and(Stage::is_preparation) {
        return Some(format!("{name} could not be tried: {}", words::verdict(stop)));
    }
    if matches!(stop.status, Status::ShapeLimit | Status::Unsupported) {
        return Some(format!("{}: {}.", stop.status, stop.detail.as_ref()?));
    }
    Some(format!("{}: {}", stop.status, words::advice(stop, cell.ceiling.and_then(Ceiling::bound))))
}
