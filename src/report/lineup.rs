//! Cards side by side: their sizes and speeds for each workload, and the notes that go with them.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::about::about;
use super::figure::{Figure, ranked};
use super::{Labels, words};
use crate::results::{Bound, Card, Cell, Probe, Shape, safe_on_all};
use crate::status::Status;
use crate::units::format_bytes;

/// The median over this many sizes keeps one disturbed probe from deciding a comparison.
const TIMED_SIZES: usize = 3;

pub struct Lineup<'a> {
    pub cards: Vec<&'a Card>,
    pub rows: Vec<WorkloadRow<'a>>,
}

pub struct WorkloadRow<'a> {
    pub shape: &'a Shape,
    pub name: String,
    pub about: String,
    /// The largest size of each card.
    pub sizes: Vec<Figure>,
    pub speeds: Speeds,
}

pub struct Speeds {
    /// The speed of each card.
    pub figures: Vec<Figure>,
    /// The sizes at which they were measured, as in "at 16 to 64 sequences".
    pub at: String,
}

impl<'a> Lineup<'a> {
    /// Leaves out the cards that have only rows of `bench`.
    pub fn new(cards: &'a [Card]) -> Self {
        let cards: Vec<_> = cards.iter().filter(|card| card.grown().next().is_some()).collect();
        let mut shapes: IndexSet<_> =
            cards.iter().flat_map(|card| card.grown()).map(|cell| &cell.capacity.shape).collect();
        shapes.sort_by_cached_key(|shape| shape.order());
        let labels = Labels::new(shapes.iter().copied());
        // Two searches of one workload along different axes have the same label.
        let name = |shape: &Shape| {
            let label = labels.label(shape);
            let is_twin = |other: &&Shape| other.axis != shape.axis && labels.label(other) == label;
            let seq = shape.seq.filter(|_| shapes.iter().any(is_twin));
            seq.map_or(label.clone(), |seq| format!("{label}, {}", words::counted(seq, "token")))
        };
        let row = |shape| WorkloadRow {
            shape,
            name: name(shape),
            about: about(shape),
            sizes: ranked(cards.iter().map(|card| Figure::size(card, shape)).collect(), rival_count(&cards)),
            speeds: Speeds::new(&cards, shape, u64::MAX),
        };
        Self { rows: shapes.iter().copied().map(row).collect(), cards }
    }

    /// Returns one lineup of the GPUs and one of the software adapters, if there are any of each.
    pub fn by_kind(cards: &'a [Card]) -> Vec<Self> {
        let kinds = cards.chunk_by(|a, b| a.is_software() == b.is_software());
        kinds.map(Self::new).filter(|lineup| !lineup.cards.is_empty()).collect()
    }

    pub fn kind(&self) -> &'static str {
        match (self.cards[0].is_software(), self.cards.len()) {
            (true, 1) => "a software adapter, which is not a GPU",
            (true, _) => "software adapters, which are not GPUs",
            (false, 1) => "the GPU",
            (false, _) => "each GPU",
        }
    }

    /// Returns, for each row, the size that is safe on every card.
    pub fn safe_sizes(&self) -> Vec<String> {
        let safe = safe_on_all(&self.cards);
        let size = |row: &WorkloadRow| match safe.iter().find(|least| least.shape == *row.shape) {
            Some(_) if row.sizes.iter().any(|size| size.value == Some(0.0)) => {
                words::size_with_unit(row.shape.axis, 0)
            }
            Some(least) => words::held(least),
            None => "unknown".into(),
        };
        self.rows.iter().map(size).collect()
    }

    /// Explains the marks that the sizes have, and lists what a reader must know of any of them.
    pub fn size_notes(&self) -> Vec<String> {
        let sizes = || self.rows.iter().flat_map(|row| &row.sizes);
        let marks =
            words::SIZE_MARKS.iter().filter(|(mark, _)| sizes().any(|size| size.text.starts_with(mark)));
        marks.map(|(_, meaning)| meaning.to_string()).chain(self.caveats()).collect()
    }

    pub fn speed_notes(&self) -> Vec<String> {
        speed_notes(self.rows.iter().flat_map(|row| &row.speeds.figures))
    }

    /// Gives each caveat once, with the cards and the workloads that it applies to.
    fn caveats(&self) -> Vec<String> {
        let mut places: IndexMap<String, IndexSet<String>> = IndexMap::new();
        for (card, row) in self.cards.iter().flat_map(|card| self.rows.iter().map(move |row| (card, row))) {
            let Some(cell) = card.cells.get(row.shape) else { continue };
            for caveat in caveats_of_card(cell) {
                places.entry(caveat.into()).or_default().insert(card.name.clone());
            }
            for caveat in caveats_of_size(cell) {
                places.entry(caveat).or_default().insert(format!("{} in {}", card.name, row.name));
            }
        }
        let note = |(caveat, places): (_, IndexSet<_>)| {
            format!("On {}, {caveat}.", Vec::from_iter(places).join(" and "))
        };
        places.into_iter().map(note).collect()
    }
}

/// How many of the first cards are ranked against each other. A software adapter is never ranked against a GPU.
fn rival_count(cards: &[&Card]) -> usize {
    cards.iter().take_while(|card| card.is_software() == cards[0].is_software()).count()
}

pub fn speed_notes<'a>(speeds: impl Iterator<Item = &'a Figure> + Clone) -> Vec<String> {
    let marks = [('~', words::SAMPLED), ('†', words::WITHOUT_MATRIX_UNITS)].into_iter();
    marks
        .filter(|&(mark, _)| speeds.clone().any(|speed| speed.text.contains(mark)))
        .map(|(_, note)| note.into())
        .collect()
}

fn caveats_of_card(Cell { capacity, search, .. }: &Cell) -> impl Iterator<Item = &'static str> {
    let ending = match capacity.stopped_by.filter(|_| capacity.bound == Some(Bound::Exact)) {
        Some(Status::Spill) => Some("the driver grants larger sizes, but spills them to slower memory"),
        Some(Status::WrongResult) => Some("larger sizes give wrong results, with no error from the driver"),
        Some(Status::Crashed) => Some("larger sizes crash the driver"),
        _ => None,
    };
    search
        .first
        .conditions
        .shared_adapter
        .then_some("another run was using the adapter")
        .into_iter()
        .chain(ending)
}

fn caveats_of_size(Cell { capacity, most, reset_at, .. }: &Cell) -> impl Iterator<Item = String> {
    let size = |size| words::size_with_unit(capacity.shape.axis, size);
    let caveats = [
        capacity
            .full_speed_ceiling
            .filter(|held| most > held)
            .map(|_| format!("another run held {}", size(*most))),
        (reset_at.filter(|_| !capacity.ends_in_reset()))
            .map(|at| format!("another run hung or was reset at {}", size(at))),
        words::bracket(capacity),
    ];
    caveats.into_iter().flatten()
}

impl Speeds {
    /// Takes each card's median speed over the largest sizes, up to `most`, that ran on every ranked card that
    /// ran the workload at all. Speed depends on size, so the cards must be timed on the same work.
    pub fn new(cards: &[&Card], shape: &Shape, most: u64) -> Self {
        let timed: Vec<Vec<&Probe>> =
            cards.iter().map(|card| card.cells.get(shape).map(timed).unwrap_or_default()).collect();
        let rivals = rival_count(cards);
        let ran = || timed[..rivals].iter().filter(|probes| !probes.is_empty());
        let is_common = |size: &u64| ran().all(|probes| probes.iter().any(|probe| probe.size == *size));
        let common: BTreeSet<_> =
            ran().next().into_iter().flatten().map(|probe| probe.size).filter(is_common).collect();
        let mut sizes: Vec<_> = common.range(..=most).rev().take(TIMED_SIZES).copied().collect();
        sizes.extend(common.first().filter(|_| sizes.is_empty()));

        let at = |size| words::size_with_unit(shape.axis, size);
        let figure = |probes: &Vec<&Probe>| {
            let at_size = |size: &u64| {
                probes.iter().filter(|probe| probe.size == *size).max_by_key(|probe| probe.finding.attempt)
            };
            let mut found: Vec<_> = sizes.iter().map(at_size).collect::<Option<_>>().unwrap_or_default();
            let rate = |probe: &Probe| words::rating(shape, &probe.finding).map_or(0.0, |(rate, _)| rate);
            found.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
            match (found.get(found.len() / 2), probes.iter().max_by_key(|probe| probe.size)) {
                (Some(median), _) => Figure::speed(shape, &median.finding),
                (None, Some(own)) => {
                    Figure { remark: format!("at {}", at(own.size)), ..Figure::speed(shape, &own.finding) }
                }
                (None, None) => Figure::default(),
            }
        };
        let figures = ranked(timed.iter().map(figure).collect(), rivals);
        let at = match sizes[..] {
            [] => "at each card's largest size".into(),
            [only] => format!("at {}", at(only)),
            [largest, .., least] => format!("at {} to {}", words::size(shape.axis, least), at(largest)),
        };
        Self { figures, at }
    }

    pub fn exist(&self) -> bool {
        self.figures.iter().any(|figure| figure.value.is_some())
    }
}

/// Returns the probes that ran at full speed, up to the ceiling.
fn timed(cell: &Cell) -> Vec<&Probe> {
    let has_speed = |probe: &&Probe| probe.finding.status == Status::Ok && probe.finding.rate().is_some();
    let is_held = |probe: &&Probe| Some(probe.size) <= cell.capacity.full_speed_ceiling;
    cell.search.probes.iter().filter(has_speed).filter(is_held).collect()
}

/// Describes the card in full, with the limits that its searches ran under.
pub fn description(card: &Card) -> String {
    let (device, conditions) =
        (&card.row.device, || card.cells.values().map(|cell| &cell.search.first.conditions));
    let mut parts = vec![device.label(), format!("driver {}", device.driver)];
    // The heap size that a software adapter reports is made up, so it is not shown.
    let memory = card.memory_bytes().filter(|_| !card.is_software());
    let kind = if card.row.memory.heap_bytes.is_some() { "heap" } else { "working set" };
    parts.extend(memory.map(|bytes| format!("{kind} {}", format_bytes(bytes))));
    let caps: BTreeSet<_> = conditions().filter_map(|conditions| conditions.max_memory_bytes).collect();
    let caps: Vec<_> = caps.into_iter().map(format_bytes).collect();
    parts.extend((!caps.is_empty()).then(|| format!("capped at {}", caps.join(" or "))));
    parts.extend(
        card.row.conditions.process_limit_bytes.map(|bytes| format!("ulimit {}", format_bytes(bytes))),
    );
    parts.extend(conditions().any(|conditions| !conditions.tuned).then(|| "not tuned".into()));
    parts.join("; ")
}
