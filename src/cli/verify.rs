//! `verify`: every kernel against f64, or reference files against what the adapter computes.

use std::path::PathBuf;

use super::args::{Kernels, Target};
use super::progress::Progress;
use super::setup::{self, PROBE_TIMEOUT};
use super::{Answer, print};
use crate::adapter::Adapter;
use crate::golden;
use crate::graph::Graph;
use crate::guard::Guard;
use crate::interrupt::Interrupted;
use crate::kernels::{Variant, variant};
use crate::measure::{Policy, cases};
use crate::probe::{Listener, Prober};
use crate::report::{self, Format, Verdict};
use crate::results::Device;
use crate::status::{Fault, Status};
use crate::survey::Halt;

pub fn verify(paths: &[PathBuf], target: &Target, kernels: &Kernels, format: Format) -> Result<Answer, Halt> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(golden::find(path)?);
    }
    files.iter().try_for_each(|file| golden::load(file).map(drop))?;
    let every_op = Graph {
        nodes: cases::all().into_iter().flat_map(|case| case.graph.nodes).collect(),
        ..Graph::default()
    };
    let mut targets = Vec::new();
    for adapter in target.adapters()? {
        targets.push((
            Policy::variants_named(kernels.kernel.iter().map(String::as_str), &every_op, &adapter)?,
            adapter,
        ));
    }

    let (program, progress, mut verdicts) = (setup::program()?, Progress::new(), Vec::new());
    let result = targets.iter().try_for_each(|(named, adapter)| {
        progress.say(&format!("Verifying {}", adapter.label()));
        let silence = target.probe_timeout.unwrap_or(PROBE_TIMEOUT);
        let prober = Prober::new(&program, adapter, silence, Guard::new(adapter).host_floor_bytes, &progress);
        let mut examiner = Examiner { adapter, prober, progress: &progress, verdicts: &mut verdicts };
        if files.is_empty() { examiner.kernels(named) } else { examiner.files(&files, named) }
    });
    drop(progress);
    print(&report::render(format, &verdicts, &report::verdicts(&verdicts)))?;
    result?;
    Ok(Answer::of(verdicts.iter().all(|verdict| verdict.status == Status::Ok)))
}

struct Examiner<'a> {
    adapter: &'a Adapter,
    prober: Prober<'a>,
    progress: &'a Progress,
    verdicts: &'a mut Vec<Verdict>,
}

impl Examiner<'_> {
    fn kernels(&mut self, named: &[Variant]) -> Result<(), Interrupted> {
        let cases = cases::all();
        for &variant in
            if named.is_empty() { variant::ALL } else { named }.iter().filter(|v| v.runs_on(self.adapter))
        {
            self.progress.say(&format!("  {variant}"));
            for (index, case) in
                cases.iter().enumerate().filter(|(_, case)| case.exercises(variant, self.adapter))
            {
                self.progress.begin(case.name.into());
                let verdict = self.verdict(Some(variant.to_string()), case.name);
                match self.prober.verify(index, variant)? {
                    Ok(error) => self.verdicts.push(Verdict { worst_error: Some(error), ..verdict }),
                    Err(fault) if self.failed_for_good(verdict, &fault) => return Ok(()),
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    fn files(&mut self, files: &[PathBuf], named: &[Variant]) -> Result<(), Interrupted> {
        let kernel =
            (!named.is_empty()).then(|| named.iter().map(Variant::to_string).collect::<Vec<_>>().join("+"));
        for file in files {
            let name = file.file_name().unwrap_or(file.as_os_str()).to_string_lossy();
            let verdict = self.verdict(kernel.clone(), name.trim_end_matches(".safetensors"));
            self.progress.say(&format!("  {}", verdict.case));
            self.progress.begin(verdict.case.clone());
            match self.prober.compare(file, named)? {
                Ok(deviations) => self.verdicts.extend(deviations.into_iter().map(|deviation| Verdict {
                    tensor: Some(deviation.tensor),
                    status: if deviation.worst_error <= 1.0 { Status::Ok } else { Status::WrongResult },
                    relative_error: Some(deviation.relative_error),
                    worst_error: Some(deviation.worst_error),
                    ..verdict.clone()
                })),
                Err(fault) if self.failed_for_good(verdict, &fault) => return Ok(()),
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn verdict(&self, kernel: Option<String>, case: &str) -> Verdict {
        Verdict { device: Device::new(self.adapter), kernel, case: case.into(), ..Verdict::default() }
    }

    /// Records a fault, and says whether the adapter should be left alone now.
    fn failed_for_good(&mut self, verdict: Verdict, fault: &Fault) -> bool {
        self.verdicts.push(Verdict { status: fault.status, detail: Some(fault.to_string()), ..verdict });
        let was_reset = fault.may_be_reset();
        if was_reset {
            self.progress.warn("the other cases are not tried, as repeated resets can take a system down");
        }
        was_reset
    }
}
