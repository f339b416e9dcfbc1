//! A folder with a model's config, its weights, and its logits, gradients and losses on one batch.

use std::collections::HashSet;
use std::path::Path;

use super::Run;
use super::checkpoint::Checkpoint;
use super::file::File;
use crate::compute::ops::map::{AdamW, Update};
use crate::compute::tensor::Span;
use crate::model::{self, Family, Format, Model};
use crate::workload::{Attention, Network, Pass, Request, Tokens};

/// Serving takes each sequence's first tokens in this many chunks, and decodes the others.
const CHUNKS: u64 = 2;
/// The most tokens that are decoded.
const MAX_DECODED: u64 = 5;

struct Folder {
    model: Model,
    family: &'static Family,
    weights: File,
    expected: File,
}

pub fn runs(path: &Path) -> Result<Vec<Run>, String> {
    let file = model::from_path(path).map_err(|error| error.to_string())?;
    if file.scales_rotary {
        return Err("the config has RoPE scaling, which is not modelled".into());
    }
    let family = file.family().ok_or("the family is unknown")?;
    let (weights, expected) =
        (File::read(&path.join("model.safetensors"))?, File::read(&path.join("expected.safetensors"))?);
    let [batch, seq] = expected.shape("input_ids")?;
    let base = Request { batch, seq, ..Request::of_file(file).map_err(|error| error.to_string())? };
    let folder = Folder { model: base.model(), family, weights, expected };
    let mut runs = vec![folder.run(&base)?];
    let chunk = (seq - MAX_DECODED.min(seq / 2)).div_ceil(CHUNKS);
    let serving = Request {
        pass: Pass::Decode,
        kv_dtype: Some(Format::F32),
        chunk: Some(chunk),
        weights: Some(Format::F32),
        ..base.clone()
    };
    if serving.validate().is_ok() {
        runs.push(folder.served(&serving)?);
    }
    if folder.expected.tensors.contains_key("loss") {
        let training = Request { pass: Pass::Train, ..base };
        let naive = Request { attention: Attention::Naive, ..training.clone() };
        for workload in [naive, Request { checkpoint: true, ..training.clone() }, training] {
            runs.push(folder.run(&workload)?);
        }
    }
    Ok(runs)
}

impl Folder {
    fn run(&self, workload: &Request) -> Result<Run, String> {
        workload.validate().map_err(|error| error.to_string())?;
        let trains = workload.pass == Pass::Train;
        let mut run =
            Run::new(if trains { workload.graph_with(self.optimizer()?) } else { workload.graph() });
        run.give("input_ids", "input_ids", self.ids("input_ids", self.model.embedding.vocab)?)?;
        let logits = &self.expected.get("logits")?.values;
        run.expect("logits", "logits", logits.clone(), logits)?;
        self.give_weights(&mut run, workload)?;
        if trains {
            self.add_gradients(&mut run)?;
            self.add_losses(&mut run)?;
        }
        Ok(run)
    }

    /// Prefill and then decoding, through one cache. Each step must give the logits of its last position.
    fn served(&self, workload: &Request) -> Result<Run, String> {
        let (batch, seq, chunk) = (workload.batch, workload.seq, workload.chunk());
        let (prompt, all) = (Span::new(0, seq.min(CHUNKS * chunk)), Span::new(0, batch));
        let prefill = all.split_every(1).flat_map(|sequences| {
            prompt.split_every(chunk).map(move |positions| Tokens { sequences, positions })
        });
        let decoding =
            (prompt.end..seq).map(|position| Tokens { sequences: all, positions: Span::single(position) });
        let model = workload.model();
        let mut network = Network::new(&model, workload.step_shape());
        let mut steps = Vec::new();
        for tokens in prefill.chain(decoding) {
            network.turn_to(tokens);
            steps.push((tokens, network.logits()));
        }

        let mut run = Run::new(network.graph);
        let (ids, logits) =
            (self.ids("input_ids", model.embedding.vocab)?, &self.expected.get("logits")?.values);
        let rows_of = |values: &[f32], Tokens { sequences, positions }| -> Vec<f32> {
            let numbered = (0..).zip(values.chunks(values.len().div_ceil((batch * seq) as usize)));
            let own = numbered
                .filter(|&(token, _)| sequences.contains(token / seq) && positions.contains(token % seq));
            own.flat_map(|(_, row)| row).copied().collect()
        };
        let inputs: Vec<_> = run.graph.ids().filter(|&id| run.graph[id].name == "input_ids").collect();
        for ((tokens, output), input) in steps.into_iter().zip(inputs) {
            run.give_to(input, "input_ids", rows_of(&ids, tokens))?;
            let last = Tokens { positions: Span::single(tokens.positions.end - 1), ..tokens };
            run.expect_in(output, "logits in serving", rows_of(logits, last), logits)?;
        }
        self.give_weights(&mut run, workload).map(|()| run)
    }

    fn optimizer(&self) -> Result<Update, String> {
        let option = |name| self.expected.option::<f64>(name);
        Ok(Update::AdamW(AdamW {
            rate: option("lr")?,
            betas: [option("beta1")?, option("beta2")?],
            eps: option("eps")?,
            weight_decay: option("weight_decay")?,
        }))
    }

    fn give_weights(&self, run: &mut Run, workload: &Request) -> Result<(), String> {
        let (model, family, outputs_first) = (&self.model, self.family, workload.storage().is_some());
        let checkpoint = Checkpoint { model, family, file: &self.weights, prefix: "", outputs_first };
        run.graph.weights().into_iter().try_for_each(|id| {
            let (name, values) = checkpoint.values_of(&run.graph[id])?;
            run.give_to(id, &name, values)
        })
    }

    fn add_gradients(&self, run: &mut Run) -> Result<(), String> {
        let (model, family, file) = (&self.model, self.family, &self.expected);
        let gradients = Checkpoint { model, family, file, prefix: "grad.", outputs_first: false };
        let mut unused: HashSet<&String> =
            file.tensors.keys().filter(|name| name.starts_with("grad.")).collect();
        for id in run.graph.weights() {
            if let Some(gradient) = run.graph.find(&format!("grad.{}", run.graph[id].name)) {
                let (name, values) = gradients.values_of(&run.graph[id])?;
                run.expect_in(gradient, &name, values, &file.get(&name)?.values)?;
                unused.remove(&name);
            }
        }
        unused
            .into_iter()
            .min()
            .map_or(Ok(()), |name| Err(format!("{name} belongs to no weight of this model")))
    }

    fn add_losses(&self, run: &mut Run) -> Result<(), String> {
        let mut labels = self.ids("labels", self.expected.get("logits")?.cols())?;
        if self.model.is_decoder() {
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
}
