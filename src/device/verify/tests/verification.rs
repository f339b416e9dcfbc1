//! That verification fails when it should.

use std::rc::Rc;
use std::time::Duration;

use super::sessions;
use crate::base::status::{Fault, Status};
use crate::base::units::{KIB, MIB};
use crate::compute::ops::Function;
use crate::compute::ops::map::Map;
use crate::compute::tensor::Span;
use crate::device::exec::Runner;
use crate::device::verify::Coverage;
use crate::device::verify::cases::{self, load_with};
use crate::workload::{Attention, Block, Pass, Workload};

/// A step with the spot checks of a real probe, less the dispatch number `dropped`.
fn step_without(runner: &Runner, dropped: usize) -> Result<(), Fault> {
    let mut numbers = 0..;
    runner.begin_step(true);
    for (position, schedule) in runner.plan.schedules.iter().enumerate() {
        let pieces = schedule.pieces.iter().filter(|_| numbers.next() != Some(dropped));
        runner.run_checked(
            position,
            pieces,
            &runner.regions(position, Span::new(0, schedule.pieces.patch_count()), Coverage::Spots)?,
        )?;
    }
    Ok(())
}

#[test]
fn dropping_any_one_dispatch_fails_verification() {
    let attention =
        Workload { seq: 40, hidden: 20, heads: 2, causal: true, ..Workload::new(Block::Attention) };
    let workloads = [
        Workload { seq: 9, ffn: 100, ..Workload::new(Block::Gelu) },
        Workload { seq: 13, hidden: 21, ffn: 30, ..Workload::new(Block::Ffn) },
        Workload { seq: 21, attention: Attention::Naive, ..attention.clone() },
        Workload { seq: 5, hidden: 9, ffn: 14, pass: Pass::Train, ..Workload::new(Block::Ffn) },
        attention,
    ];
    let session = sessions().next().unwrap();
    for workload in workloads {
        let load = || load_with(&session, workload.request().graph(), &[], Some(KIB)).unwrap();
        let dispatches: usize =
            load().plan.schedules.iter().map(|schedule| schedule.pieces.iter().count()).sum();
        assert!(dispatches >= 3, "{workload:?}");
        step_without(&load(), dispatches).expect("nothing is dropped");
        for dropped in 0..dispatches {
            let fault =
                step_without(&load(), dropped).expect_err(&format!("dispatch {dropped} of {workload:?}"));
            assert_eq!(fault.status, Status::WrongResult);
        }
    }
}

#[test]
fn one_wrong_word_anywhere_fails_the_memory_check() {
    let workload = Workload { bytes: 3 * MIB + 48, ..Workload::new(Block::Memory) };
    for session in sessions() {
        for (buffer, offset) in [(0, 0), (1, MIB / 2 + 4), (2, MIB - 4), (3, 44)] {
            let runner = load_with(&session, workload.request().graph(), &[], Some(MIB)).unwrap();
            runner.time_steps(1).unwrap();
            session.device.write(&runner.memory.buffers[buffer], offset, &[0xff; 4]).unwrap();
            assert_eq!(runner.time_steps(1).unwrap_err().status, Status::WrongResult);
        }
    }
}

#[test]
fn a_sample_verifies_reductions_that_it_only_began() {
    let session = sessions().next().unwrap();
    for case in cases::all() {
        let runner = load_with(&session, case.graph, &[], Some(KIB)).unwrap();
        let seconds =
            runner.verify_sample(Duration::from_millis(20)).unwrap_or_else(|f| panic!("{}: {f}", case.name));
        assert!(seconds > 0.0 && seconds.is_finite());
    }
}

/// Each step is loaded as it should be, and then held to a reference or given a grid that is not its own.
#[test]
fn a_sampled_step_rejects_a_wrong_result() {
    let session = sessions().next().unwrap();
    let is_rejected = |workload: &Workload, spoil: &dyn Fn(&mut Runner)| {
        let mut runner = load_with(&session, workload.request().graph(), &[], None).unwrap();
        spoil(&mut runner);
        runner.verify_sample(Duration::from_millis(20)).map_err(|fault| fault.status)
            == Err(Status::WrongResult)
    };
    let gelu = Workload { seq: 300, ffn: 100, ..Workload::new(Block::Gelu) };
    assert!(!is_rejected(&gelu, &|_| ()));
    assert!(
        is_rejected(&gelu, &|runner| runner.plan.graph.nodes[0].op = Rc::new(Map::Activate(Function::Relu)))
    );

    let attention = Workload { seq: 300, hidden: 20, heads: 2, ..Workload::new(Block::Attention) };
    let naive = Workload { attention: Attention::Naive, ..attention.clone() };
    for workload in [Workload { block: Block::Ffn, ..gelu }, attention, naive] {
        assert!(!is_rejected(&workload, &|_| ()));
        for position in 0..workload.request().graph().nodes.len() {
            let halve_the_grid = |runner: &mut Runner| runner.plan.schedules[position].kernel.tile_rows *= 2;
            assert!(is_rejected(&workload, &halve_the_grid), "node {position} of {workload:?}");
        }
    }
}
