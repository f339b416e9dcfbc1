//! Finds one of our weights among the tensors of a checkpoint from transformers.

use super::designs::rearranged;
use super::file::{File, Stored};
use crate::compute::tensor::Tensor;
use crate::model::{Family, Model};

/// Modules whose weight has a row for each id, both in the file and in our layout.
const TABLES: [&str; 5] = ["tokens", "layer_tokens", "positions", "token_types", "head"];

pub struct Checkpoint<'a> {
    pub model: &'a Model,
    pub family: &'static Family,
    pub file: &'a File,
    /// What the names in the file start with.
    pub prefix: &'static str,
    /// Whether our matrices are `[out, in]`, and not `[in, out]`.
    pub outputs_first: bool,
}

impl Checkpoint<'_> {
    /// Returns the name of the file's tensor that holds `weight`, and the weight's values in our layout.
    pub fn values_of(&self, weight: &Tensor) -> Result<(String, Vec<f32>), String> {
        let mut parts = weight.name.rsplit('.');
        let [kind, modules, layer] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        let joined = modules.split('+').map(|module| self.of_module(weight, [layer, module, kind]));
        let (names, values): (Vec<_>, Vec<_>) = joined.collect::<Result<_, _>>()?;
        Ok((names.join(" and "), values.concat()))
    }

    fn of_module(
        &self,
        weight: &Tensor,
        [layer, module, kind]: [&str; 3],
    ) -> Result<(String, Vec<f32>), String> {
        let patterns = self.family.tensors.get(module).ok_or(format!("the family has no {module}"))?;
        let experts = if weight.shape.len() == 3 { weight.shape[0] } else { 1 };
        let (mut name, mut values) = (String::new(), Vec::new());
        let mixer = layer.parse().ok().map(|number: usize| &self.model.layers[number].mixer);
        for expert in 0..experts {
            // A parameter that is not a module's has no ending, or has it after an underscore.
            let endings = [format!(".{kind}"), format!("_{kind}"), String::new()];
            let spelled = |pattern: &str| {
                let start = pattern.replace("{}", layer).replace("{e}", &expert.to_string());
                endings.clone().map(|ending| format!("{}{start}{ending}", self.prefix))
            };
            let mut names: Vec<_> = patterns.split(' ').flat_map(spelled).collect();
            // So a multimodal model names its text half.
            names
                .extend(names.clone().iter().map(|name| name.replacen("model.", "model.language_model.", 1)));
            name =
                names.iter().find(|&name| self.file.tensors.contains_key(name)).unwrap_or(&names[0]).clone();
            let stored = self.file.get(&name)?;
            if let Some(own) = mixer.and_then(|mixer| rearranged(mixer, self.family, module, expert, stored))
            {
                values.extend(own);
                continue;
            }
            let is_stacked = weight.shape.len() == 3 && !name.ends_with(&endings[0]);
            let stored = if is_stacked {
                &stored.part(expert, experts).ok_or(format!("{name} lacks an expert"))?
            } else {
                stored
            };
            let inputs_first = (is_stacked && self.family.stacks_experts)
                || self.family.stores_inputs_first
                || kind != "weight";
            values.extend(self.our_part(module, stored, [inputs_first, is_stacked]));
        }
        Ok((name, values))
    }

    /// Takes a module's outputs from a matrix that may hold those of other modules too.
    fn our_part(&self, module: &str, stored: &Stored, [inputs_first, is_stacked]: [bool; 2]) -> Vec<f32> {
        if TABLES.contains(&module) || module.ends_with("norm") {
            return stored.values.clone();
        }
        let by_output = if inputs_first { &stored.flipped() } else { stored };
        let rows = by_output.values.chunks(by_output.cols() as usize);
        let own = (0..).zip(rows).filter(|&(output, _)| self.owner_of(module, output, is_stacked) == module);
        let values: Vec<f32> = own.flat_map(|(_, row)| row).copied().collect();
        let part = Stored { shape: vec![by_output.cols()], values };
        if self.outputs_first { part.values } else { part.transposed() }
    }

    /// The module that has output number `output` of the matrix that `module` is in.
    fn owner_of<'m>(&self, module: &'m str, output: u64, is_stacked: bool) -> &'m str {
        let (model, family, head) = (self.model, self.family, self.model.head_len());
        let (modules, number): (&[&str], _) = match module {
            "q" | "k" | "v" if family.fuses_by_head && family.fuses("q", "k") => {
                (&["q", "k", "v"], output / head % 3)
            }
            "q" | "k" | "v" if family.fuses("q", "k") => {
                let past_queries = (output / head).checked_sub(model.heads());
                (&["q", "k", "v"], past_queries.map_or(0, |heads| 1 + heads / model.kv_heads()))
            }
            "gate" | "up" if family.stacks_experts => (&["gate", "up"], output % 2),
            "gate" | "up" if is_stacked || family.fuses("gate", "up") => {
                (&["gate", "up"], output / model.ffn().width)
            }
            _ => return module,
        };
        // A matrix that is too large gives the last module too many values, which is then reported.
        modules[(number as usize).min(modules.len() - 1)]
    }
}
