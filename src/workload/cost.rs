//! The FLOPs and the bytes by which a step's speed is rated.

use super::{Block, Pass, Request};

impl Request {
    pub fn flops(&self) -> Option<u128> {
        let forward = match self.pass {
            Pass::Decode => return None,
            Pass::Train => Self { pass: Pass::Infer, ..self.clone() },
            Pass::Infer | Pass::Prefill => self.clone(),
        };
        forward.validate_structure().ok()?;
        let flops = Some(forward.graph().flops()).filter(|&flops| flops > 0)?;
        Some(flops.saturating_mul(if self.pass == Pass::Train { 3 } else { 1 }))
    }

    pub fn moved_bytes(&self) -> Option<u64> {
        // The backward pass adds three tensors: it reads the input and the output's gradient, and writes the
        // input's gradient.
        let tensors = if self.pass == Pass::Train { 5 } else { 2 };
        match self.block {
            _ if self.pass == Pass::Decode => {
                self.validate_structure().ok().map(|()| self.graph().streamed_bytes())
            }
            Block::Memory => Some(self.bytes),
            Block::Gelu => Some(
                self.dtype()
                    .bytes_of(self.tokens()?.saturating_mul(self.model().ffn().width))
                    .saturating_mul(tensors),
            ),
            _ => None,
        }
    }

    pub fn tokens(&self) -> Option<u64> {
        (self.block != Block::Memory).then(|| match self.pass {
            Pass::Infer | Pass::Train => self.batch.saturating_mul(self.seq),
            Pass::Decode => self.batch,
            Pass::Prefill => self.cache_shape().chunk,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::{Activation, Attention, MAX_LENGTH, Workload};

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
    fn a_training_step_has_three_times_the_flops_of_its_forward_pass() {
        for preset in crate::workload::Request::built_presets() {
            let base = Workload { pass: Pass::Train, batch: 3, ..Workload::named(preset).unwrap() };
            if base.request().validate_structure().is_err() {
                continue;
            }
            let unmasked = Workload { causal: false, window: Some(MAX_LENGTH), ..base.clone() };
            for workload in [Workload { attention: Attention::Naive, ..unmasked }, base] {
                assert_eq!(workload.flops(), Some(workload.request().graph().flops()), "{preset}");
            }
        }
    }

    #[test]
    fn any_shape_gives_its_flops_or_none_without_a_panic() {
        let layer = Workload::new(Block::Layer);
        assert_eq!(Workload { heads: 0, ..layer.clone() }.flops(), None);
        assert_eq!(Workload { batch: u64::MAX, ..layer.clone() }.flops(), None);
        let [batch, seq, hidden, ffn] = [MAX_LENGTH; 4];
        let largest = Workload { batch, seq, hidden, ffn, heads: 1, layers: 512, causal: true, ..layer };
        assert_eq!(largest.flops(), Some(u128::MAX));
    }
}
