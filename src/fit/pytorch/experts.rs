//! transformers' mixture of experts.

use super::autograd::{F32, Rule, TorchTensor};
use super::modules::{Matrix, TorchModel};

/// A loop over more experts than this is simulated in this many turns.
const MOST_TURNS: u64 = 4;
/// In training, the rows are weighted and added up in chunks of this size.
const CHUNK_BYTES: f64 = (1 << 28) as f64;

impl TorchModel<'_> {
    pub fn mixture(&mut self, x: &TorchTensor, experts: u64) -> TorchTensor {
        let (model, tokens) = (self.model, self.tokens());
        let router = self.weight((model.hidden + u64::from(model.router_bias)) as f64 * experts as f64);
        let logits = self.project(x, &router, tokens * experts as f64);
        let share_width = if self.behaviour.routes_in_f32 { F32 } else { x.width };
        let shares = self.tape.of_output(&logits, F32);
        let shares =
            self.tape.record(self.tape.empty(tokens, share_width), Rule::Compute(0.0), &[&shares], &[]);
        // Experts that are quantised or adapted are separate modules, which run one after another.
        let is_looped =
            self.setup.quantisation().is_some() || ["gate", "up", "down"].iter().any(|&m| self.adapts(m));
        let turns = if is_looped { experts.min(MOST_TURNS) } else { 1 };
        let mut sum: Option<TorchTensor> = None;
        for _ in 0..turns {
            let rows = tokens * model.active_experts as f64 / turns as f64;
            let outputs = self.through_experts(x, rows, experts as f64 / turns as f64, &shares);
            sum = Some(sum.map_or(outputs.clone(), |sum| {
                self.tape.record(sum.clone(), Rule::Pass, &[&sum, &outputs], &[])
            }));
        }
        sum.expect("there is at least one turn")
    }

    /// Takes `rows` copies of tokens through some experts, and adds up each token's results by their shares.
    fn through_experts(
        &mut self,
        x: &TorchTensor,
        rows: f64,
        experts: f64,
        shares: &TorchTensor,
    ) -> TorchTensor {
        let (model, hidden, ffn) = (self.model, self.model.hidden, self.model.ffn_width());
        let gathered = self.tape.gather(x, rows * hidden as f64);
        let matrix =
            |modules, shape| Matrix { experts: Some(experts), ..Matrix::new(modules, shape, model.ffn_bias) };
        // Each row gets a copy of its expert's bias.
        let biases = |network: &Self, cols| {
            network.tape.empty(rows * (cols * u64::from(model.ffn_bias)) as f64, x.width)
        };
        let mut _biases = biases(self, 2 * ffn);
        let mut inner = self.linear(matrix(&["gate", "up"], [hidden, 2 * ffn]), &gathered);
        inner = if model.clamps_gate { self.tape.clamped_gate(&inner) } else { self.gate_halves(&inner) };
        _biases = biases(self, hidden);
        inner = self.linear(matrix(&["down"], [ffn, hidden]), &inner);
        inner = self.tape.gather(&inner, inner.len);
        if inner.needs_gradient() && inner.len * shares.width > CHUNK_BYTES {
            let _chunks = [CHUNK_BYTES, x.bytes()].map(|bytes| self.tape.empty(bytes, 1.0));
            let temporaries = inner.bytes().max(3.0 * CHUNK_BYTES);
            return self.tape.record(
                self.tape.empty(x.len, x.width),
                Rule::Compute(temporaries),
                &[&inner, shares],
                &[&inner],
            );
        }
        let weighted = self.tape.multiply(&inner, shares);
        let sum =
            self.tape.record(self.tape.empty(x.len, weighted.width), Rule::Broadcast, &[&weighted], &[]);
        self.tape.cast(&sum, x.width)
    }
}
