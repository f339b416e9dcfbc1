//! transformers' mixture of experts.

use super::autograd::{F32, Rule, TorchTensor};
use super::modules::TorchModel;
use crate::model::{Dense, Experts};

/// A loop over more experts than this is simulated in this many turns.
const MOST_TURNS: u64 = 4;
/// In training, the rows are weighted and added up in chunks of this size.
const CHUNK_BYTES: f64 = (1 << 28) as f64;

impl TorchModel<'_> {
    pub fn mixture(&mut self, own: &Experts, x: &TorchTensor) -> TorchTensor {
        let (router, experts, tokens) = (own.router_projection(self.model.hidden), own.count, self.tokens());
        let router = self.weight((router.inputs + u64::from(router.has_bias)) as f64 * router.outputs as f64);
        let logits = self.project(x, &router, tokens * experts as f64);
        let share_width = if self.behaviour.routes_in_f32 { F32 } else { x.width };
        let shares = self.tape.of_output(&logits, F32);
        let shares =
            self.tape.record(self.tape.empty(tokens, share_width), Rule::Compute(0.0), &[&shares], &[]);
        // Experts that are quantised or adapted are separate modules, which run one after another.
        let is_looped = super::method_of(self.setup, true).is_some()
            || ["gate", "up", "down"].iter().any(|&m| self.adapts(m));
        let turns = if is_looped { experts.min(MOST_TURNS) } else { 1 };
        let mut sum: Option<TorchTensor> = None;
        for _ in 0..turns {
            let rows = tokens * own.active as f64 / turns as f64;
            let outputs = self.through_experts(&own.each, x, rows, experts as f64 / turns as f64, &shares);
            sum = Some(sum.map_or(outputs.clone(), |sum| {
                self.tape.record(sum.clone(), Rule::Pass, &[&sum, &outputs], &[])
            }));
        }
        sum.expect("there is at least one turn")
    }

    /// Takes `rows` copies of tokens through some experts, and adds up each token's results by their shares.
    fn through_experts(
        &mut self,
        ffn: &Dense,
        x: &TorchTensor,
        rows: f64,
        experts: f64,
        shares: &TorchTensor,
    ) -> TorchTensor {
        // transformers gives every expert a gate.
        let (hidden, [gate, up, down]) =
            (self.model.hidden, Dense { is_gated: true, ..*ffn }.projections(self.model.hidden));
        let gathered = self.tape.gather(x, rows * hidden as f64);
        // Each row gets a copy of its expert's bias.
        let biases = |network: &Self, cols| {
            network.tape.empty(rows * (cols * u64::from(ffn.has_bias)) as f64, x.width)
        };
        let mut _biases = biases(self, 2 * ffn.width);
        let mut inner = self.fused_linear(&[gate, up], Some(experts), &gathered);
        inner = if ffn.clamps_gate { self.tape.clamped_gate(&inner) } else { self.gate_halves(ffn, &inner) };
        _biases = biases(self, hidden);
        inner = self.fused_linear(&[down], Some(experts), &inner);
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
