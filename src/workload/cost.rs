//! What a step is rated by.

use super::{Block, Pass, Workload};

impl Workload {
    /// The useful floating-point operations of a step, for the workloads that are rated by them: those of
    /// its matmuls and its attention. Training counts three times the forward pass, and nothing that is
    /// computed again.
    pub fn flops(&self) -> Option<u128> {
        let product =
            |factors: &[u64]| factors.iter().fold(1, |product: u128, &f| product.saturating_mul(f.into()));
        let Self { batch, seq, hidden, heads, .. } = *self;
        let (head, kv_heads) = (self.head_dim(), self.kv_head_count());
        let ffn = product(&[if self.is_gated() { 6 } else { 4 }, batch, seq, hidden, self.ffn]);
        let attention = product(&[if self.causal { 2 } else { 4 }, batch, seq, seq, heads, head]);
        let projections = product(&[4, batch, seq, hidden, heads.saturating_add(kv_heads), head]);
        let layers =
            ffn.saturating_add(attention).saturating_add(projections).saturating_mul(self.layers.into());
        let ends = self.model.as_ref().map_or(0, |model| match (model.classifier, model.embedding_width) {
            (Some(_), _) => product(&[2, batch, hidden, hidden.saturating_add(model.labels)]),
            (None, None) => product(&[2, batch, seq, hidden, model.vocab]),
            (None, Some(width)) => {
                product(&[2, batch, seq, width, hidden.saturating_mul(2).saturating_add(model.vocab)])
            }
        });
        let forward = match self.block {
            Block::Memory | Block::Gelu => return None,
            Block::Ffn => ffn,
            Block::Attention => attention,
            Block::Layer | Block::Model => layers.saturating_add(ends),
        };
        Some(forward.saturating_mul(if self.pass == Pass::Train { 3 } else { 1 }))
    }

    /// The bytes that a step reads and writes, for the workloads that are rated by them.
    pub fn moved_bytes(&self) -> Option<u64> {
        // Backward reads the input and the output's gradient, and writes the input's.
        let tensors = if self.pass == Pass::Train { 5 } else { 2 };
        match self.block {
            Block::Memory => Some(self.bytes),
            Block::Gelu => Some(
                self.tokens()?.saturating_mul(self.ffn).saturating_mul(self.dtype.vec4_bytes() / 4 * tensors),
            ),
            _ => None,
        }
    }

    pub(crate) fn tokens(&self) -> Option<u64> {
        (self.block != Block::Memory).then(|| self.batch.saturating_mul(self.seq))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Op;
    use crate::model::PRESETS;
    use crate::workload::{Activation, Attention};

    #[test]
    fn costs_follow_the_documented_formulas() {
        let ffn = Workload { batch: 2, seq: 10, hidden: 3, heads: 1, ffn: 7, ..Workload::new(Block::Ffn) };
        assert_eq!(ffn.flops(), Some(4 * 2 * 10 * 3 * 7));
        assert_eq!(
            Workload { activation: Activation::Swiglu, ..ffn.clone() }.flops(),
            Some(6 * 2 * 10 * 3 * 7)
        );
        let attention = Workload { block: Block::Attention, ..ffn.clone() };
        assert_eq!(attention.flops(), Some(4 * 2 * 10 * 10 * 3));
        assert_eq!(Workload { causal: true, ..attention }.flops(), Some(2 * 2 * 10 * 10 * 3));
        assert_eq!(Workload { block: Block::Gelu, ..ffn }.moved_bytes(), Some(2 * 4 * 2 * 10 * 7));
    }

    #[test]
    fn a_training_steps_flops_are_those_of_its_matmuls() {
        for (preset, _) in PRESETS {
            let base = Workload::named(preset).unwrap();
            let workload =
                Workload { pass: Pass::Train, attention: Attention::Naive, causal: false, batch: 3, ..base };
            let matmuls = workload.graph().nodes.into_iter().filter(|node| matches!(node.op, Op::Matmul(_)));
            let flops: u128 = matmuls.map(|node| 2 * node.work(&node.space) as u128).sum();
            assert_eq!(workload.flops(), Some(flops), "{preset}");
        }
    }
}
