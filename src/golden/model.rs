//! A folder with a model's config, its weights, and its logits, gradients and losses on one batch.

use std::collections::HashSet;
use std::path::Path;

use super::Run;
use super::file::{File, Stored};
use crate::model::{self, Family, Model};
use crate::ops::map::{AdamW, Update};
use crate::tensor::Tensor;
use crate::workload::{Attention, Pass, Workload};

/// Modules whose weight has a row for each id, both in the file and in our layout.
const TABLES: [&str; 4] = ["tokens", "positions", "token_types", "head"];

struct Folder {
    model: Model,
    family: &'static Family,
    weights: File,
    expected: File,
}

pub fn runs(path: &Path) -> Result<Vec<Run>, String> {
    let model = model::from_path(path).map_err(|error| error.to_string())?;
    if model.scales_rotary {
        return Err("the config has RoPE scaling, which is not modelled".into());
    }
    let family = Family::named(&model.family).ok_or("the family is unknown")?;
    let (weights, expected) =
        (File::read(&path.join("model.safetensors"))?, File::read(&path.join("expected.safetensors"))?);
    let [batch, seq] = expected.shape("input_ids")?;
    let base =
        Workload { batch, seq, ..Workload::of_model(model.clone()).map_err(|error| error.to_string())? };
    let training = Workload { pass: Pass::Train, ..base.clone() };
    let ways = [
        base,
        Workload { attention: Attention::Naive, ..training.clone() },
        Workload { checkpoint: true, ..training.clone() },
        training,
    ];
    let folder = Folder { model, family, weights, expected };
    ways.iter().map(|workload| folder.run(workload)).collect()
}

impl Folder {
    fn run(&self, workload: &Workload) -> Result<Run, String> {
        workload.validate().map_err(|error| error.to_string())?;
        let option = |name| self.expected.option::<f64>(name);
        let adamw = AdamW {
            rate: option("lr")?,
            betas: [option("beta1")?, option("beta2")?],
            eps: option("eps")?,
            weight_decay: option("weight_decay")?,
        };
        let mut run = Run::new(workload.graph_with(Update::AdamW(adamw)));
        run.give("input_ids", "input_ids", self.ids("input_ids", self.model.vocab)?)?;
        let logits = &self.expected.get("logits")?.values;
        run.expect("logits", "logits", logits.clone(), logits)?;

        let mut unused: HashSet<&String> =
            self.expected.tensors.keys().filter(|name| name.starts_with("grad.")).collect();
        for id in run.graph.weights() {
            let weight = run.graph[id].clone();
            let (name, stored) = self.counterpart(&self.weights, "", &weight)?;
            run.give(&weight.name, &name, self.our_part(&weight, &name, stored)?)?;
            let gradient = format!("grad.{}", weight.name);
            if run.graph.find(&gradient).is_some() {
                let (name, stored) = self.counterpart(&self.expected, "grad.", &weight)?;
                run.expect(&gradient, &name, self.our_part(&weight, &name, stored)?, &stored.values)?;
                unused.remove(&name);
            }
        }
        if workload.pass == Pass::Train {
            if let Some(name) = unused.into_iter().min() {
                return Err(format!("{name} belongs to no weight of this model"));
            }
            self.add_losses(&mut run)?;
        }
        Ok(run)
    }

    fn add_losses(&self, run: &mut Run) -> Result<(), String> {
        let mut labels = self.ids("labels", self.expected.get("logits")?.cols())?;
        if self.model.classifier.is_none() {
            // Each token predicts the next one. The label that rotates to the end of a sequence is skipped.
            labels.rotate_left(1);
        }
        run.give("labels", "labels", labels)?;
        let before_updates = self.expected.get("adamw_losses")?.values.len() as u32;
        for (name, first_step) in [("loss", 1), ("adamw_losses", 1), ("adamw_final_loss", before_updates + 1)]
        {
            let losses = &self.expected.get(name)?.values;
            for (step, &loss) in (first_step..).zip(losses) {
                run.expect("loss", name, vec![loss], losses)?.step = step;
            }
        }
        Ok(())
    }

    fn ids(&self, name: &str, count: u64) -> Result<Vec<f32>, String> {
        let ids = &self.expected.get(name)?.values;
        let in_range = ids.iter().all(|id| (0.0..count as f32).contains(id));
        if in_range { Ok(ids.clone()) } else { Err(format!("{name} must be from 0 to {}", count - 1)) }
    }

    /// Returns the name and the contents of the file's tensor that corresponds to one of our weights.
    fn counterpart<'a>(
        &self,
        file: &'a File,
        prefix: &str,
        weight: &Tensor,
    ) -> Result<(String, &'a Stored), String> {
        let (layer, module, kind) = parts(&weight.name);
        let patterns = self.family.tensors.get(module).ok_or(format!("the family has no {module}"))?;
        let names: Vec<_> =
            patterns.split(' ').map(|name| format!("{prefix}{}.{kind}", name.replace("{}", layer))).collect();
        let name = names.iter().find(|&name| file.tensors.contains_key(name)).unwrap_or(&names[0]);
        Ok((name.clone(), file.get(name)?))
    }

    /// Extracts a weight's values in our layout, `[in, out]`, from a tensor that may hold q, k and v
    /// together.
    fn our_part(&self, weight: &Tensor, name: &str, stored: &Stored) -> Result<Vec<f32>, String> {
        let (_, module, _) = parts(&weight.name);
        let as_stored = TABLES.contains(&module) || self.family.stores_inputs_first;
        let values = if as_stored { stored.values.clone() } else { stored.transposed() };
        let is_fused = self.family.tensors.get("q") == self.family.tensors.get("k");
        let Some(part) = ["q", "k", "v"].iter().position(|&name| is_fused && name == module) else {
            return Ok(values);
        };

        let run = (weight.cols() / if self.family.fuses_by_head { self.model.heads } else { 1 }) as usize;
        if !values.len().is_multiple_of(3 * run) {
            return Err(format!("{name} does not hold q, k and v"));
        }
        Ok(values.chunks(run).skip(part).step_by(3).flatten().copied().collect())
    }
}

/// Splits the name of one of our weights into its layer, module and kind. The layer may be empty.
fn parts(name: &str) -> (&str, &str, &str) {
    let mut parts = name.rsplit('.');
    let [kind, module, layer] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    (layer, module, kind)
}
