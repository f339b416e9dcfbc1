//! The search, on cards that exist only as functions.

use proptest::prelude::*;

use super::*;
use crate::adapter::tests::described;
use crate::adapter::{Adapter, AdapterKind, Backend, DriverMemory};
use crate::guard::Guard;
use crate::measure::{Measurement, ReadSpeed};
use crate::plan::{BufferLimits, Layout};
use crate::results::{Bound, Capacity, Finding, Row, Shape};
use crate::status::{Fault, Stage, Status};
use crate::survey::suite;
use crate::units::{GIB, MIB};
use crate::workload::{Attention, Axis, Block, Growth, Workload};

/// Given a probe's planned bytes, how fast the slowest of them reads.
type Behaviour<'a> = Box<dyn FnMut(u64) -> Result<f64, Fault> + 'a>;

struct Card<'a> {
    behaviour: Behaviour<'a>,
    axis: Axis,
    rows: Vec<Row>,
}

impl Subject for Card<'_> {
    type Stop = ();

    fn probe(
        &mut self,
        workload: &Workload,
        _: Option<f64>,
        _: bool,
    ) -> Result<Result<Measurement, Fault>, ()> {
        let layout = Layout::new(&workload.graph(), BufferLimits::new(&adapter(None), None)).unwrap();
        Ok((self.behaviour)(layout.planned_bytes()).map(|gbps| Measurement {
            kernels: String::new(),
            step_ns: 1e6,
            timing: None,
            ops: Vec::new(),
            read_speed: Some(ReadSpeed { median_gbps: gbps, slowest_gbps: gbps }),
        }))
    }

    fn record(&mut self, outcome: &Outcome) -> Result<(), ()> {
        let (shape, finding) =
            (Shape::new(&outcome.workload, Some(self.axis)), Finding::new(outcome, &Default::default()));
        self.rows.push(Row { shape, finding, ..Row::default() });
        if self.rows.len() < 200 { Ok(()) } else { Err(()) }
    }
}

fn adapter(heap_bytes: Option<u64>) -> Adapter {
    let memory = DriverMemory { heap_bytes, ..Default::default() };
    Adapter { memory, ..described("card", AdapterKind::Discrete, Backend::Vulkan) }
}

fn ladder(growth: &Growth, heap_bytes: Option<u64>, max_memory_bytes: Option<u64>) -> Ladder {
    let adapter = adapter(heap_bytes);
    Ladder::new(growth.clone(), &adapter, None, Guard::new(&adapter, max_memory_bytes))
}

fn memory() -> Growth {
    suite::searches(false).remove(0)
}

fn search_from(
    ladder: &Ladder,
    earlier: &[Row],
    behaviour: impl FnMut(u64) -> Result<f64, Fault>,
) -> Vec<Row> {
    let history = earlier.iter().filter_map(Row::attempt).collect();
    let mut card = Card { behaviour: Box::new(behaviour), axis: ladder.growth.axis, rows: earlier.to_vec() };
    find_ceiling(ladder, history, &mut card).expect("the search ends");
    card.rows
}

fn search(ladder: &Ladder, behaviour: impl FnMut(u64) -> Result<f64, Fault>) -> (Capacity, usize) {
    let rows = search_from(ladder, &[], behaviour);
    (Capacity::of_rows(&rows).remove(0), rows.iter().filter(|row| row.finding.status.is_failure()).count())
}

fn fails_past(bytes: u64, fault: Fault) -> impl FnMut(u64) -> Result<f64, Fault> {
    move |planned| if planned <= bytes { Ok(80.0) } else { Err(fault.clone()) }
}

fn refusal(granted_bytes: u64) -> Fault {
    Fault { granted_bytes: Some(granted_bytes), ..Fault::new(Status::DriverOom, "") }
}

fn assert_tight(ladder: &Ladder, capacity: &Capacity, bytes: u64) {
    let step = ladder.growth.step();
    let (ceiling, first_failed) = (capacity.ceiling.unwrap() / step, capacity.first_failed.unwrap() / step);
    assert!(ceiling == 0 || ladder.planned_bytes(ceiling).unwrap() <= bytes);
    assert!(ladder.planned_bytes(first_failed).unwrap() > bytes);
    assert!(first_failed - ceiling <= (ceiling / 200).max(1), "{capacity:?}");
    assert_eq!(capacity.bound, Some(Bound::Exact));
}

proptest! {
    /// A refusal's figure is low by up to an allocator block, and a worker's own memory varies.
    #[test]
    fn clean_refusals_give_a_tight_ceiling_in_four_failures(
        which in 0..5_usize, bytes in 700 * MIB..80 * GIB, errors in prop::array::uniform8(0..8 * MIB),
    ) {
        let ladder = ladder(&suite::searches(false)[which], None, None);
        let mut errors = errors.into_iter().cycle();
        let behaviour = |planned| fails_past(bytes, refusal(bytes + 2 * MIB - errors.next().unwrap()))(planned);
        let (capacity, failures) = search(&ladder, behaviour);
        assert_tight(&ladder, &capacity, bytes);
        prop_assert!(failures <= 4, "{} failures", failures);
    }

    #[test]
    fn misleading_refusals_and_kills_still_give_a_tight_ceiling(
        which in 0..5_usize, bytes in 0..4 * GIB, claimed in prop::option::of(0..8 * GIB),
    ) {
        let ladder = ladder(&suite::searches(false)[which], None, None);
        let fault = claimed.map_or(Fault::new(Status::Killed, ""), refusal);
        assert_tight(&ladder, &search(&ladder, fails_past(bytes, fault)).0, bytes);
    }

    #[test]
    fn a_spill_is_placed_to_a_tenth_and_ends_the_growth(bytes in 64 * MIB..40 * GIB) {
        let behaviour = |planned| Ok(if planned <= bytes { 80.0 } else { 10.0 });
        let (capacity, _) = search(&ladder(&memory(), None, None), behaviour);
        let full_speed = capacity.full_speed_ceiling.unwrap();
        prop_assert_eq!(capacity.stopped_by, Some(Status::Spill));
        prop_assert!(full_speed <= bytes && bytes <= full_speed + full_speed / 10);
        prop_assert!(capacity.ceiling.unwrap() <= 2 * bytes);
    }

    #[test]
    fn a_search_resumed_after_any_row_ends_as_it_would_have(which in 0..5_usize, bytes in 0..4 * GIB, cut: usize) {
        let ladder = ladder(&suite::searches(false)[which], None, None);
        let whole = search_from(&ladder, &[], fails_past(bytes, refusal(bytes)));
        let resumed = search_from(&ladder, &whole[..cut % (whole.len() + 1)], fails_past(bytes, refusal(bytes)));
        prop_assert_eq!(resumed, whole);
    }
}

#[test]
fn a_hang_or_a_reset_is_never_provoked_twice() {
    for status in [Status::Hung, Status::DeviceLost] {
        let fault = Fault::new(status, "").at(Stage::Fill);
        let (capacity, failures) =
            search(&ladder(&memory(), Some(6000 * MIB), None), fails_past(6000 * MIB, fault));
        assert_eq!((capacity.stopped_by, failures), (Some(status), 1));
        assert_eq!(capacity.ceiling, Some(5400 * MIB), "the climb paused below the heap");
    }
}

#[test]
fn a_machine_that_turns_slow_is_no_spill() {
    let mut probes = 0;
    let behaviour = |_| {
        probes += 1;
        Ok(if probes < 4 { 80.0 } else { 10.0 })
    };
    let (capacity, _) = search(&ladder(&memory(), None, Some(GIB)), behaviour);
    assert_eq!((capacity.stopped_by, capacity.full_speed_ceiling), (Some(Status::MaxMemory), Some(GIB)));
}

#[test]
fn our_own_limits_give_at_least() {
    let stop = |ladder: Ladder| {
        let (capacity, failures) = search(&ladder, |_| Ok(80.0));
        assert_eq!((capacity.bound, capacity.first_failed, failures), (Some(Bound::AtLeast), None, 0));
        (capacity.stopped_by.unwrap(), capacity.ceiling.unwrap())
    };
    assert_eq!(stop(ladder(&memory(), Some(4 * GIB), None)), (Status::Budget, 5 * GIB));
    assert_eq!(stop(ladder(&memory(), None, Some(300 * MIB))), (Status::MaxMemory, 300 * MIB));
    assert_eq!(stop(ladder(&memory(), None, Some(MIB - 1))), (Status::MaxMemory, 0));
    let fused = Workload { attention: Attention::Fused, ..Workload::new(Block::Attention) };
    assert_eq!(
        stop(ladder(&Growth::new(fused, Axis::Hidden).unwrap(), None, None)),
        (Status::ShapeLimit, 12 * 256)
    );
}

#[test]
fn a_result_that_is_wrong_at_every_size_is_no_ceiling() {
    let (capacity, failures) =
        search(&ladder(&memory(), None, None), fails_past(0, Fault::new(Status::WrongResult, "")));
    assert!(capacity.is_broken());
    assert_eq!(failures, 2);
}
