//! The settings that change a model itself.

use clap::Args;
use serde::{Deserialize, Serialize};

use super::lengths::parse_length;
use super::{Activation, MAX_LAYERS};
use crate::compute::ops::route::Router;
use crate::model::{Dense, Experts, Ffn, Layer, Mixer, Model, SelfAttention};

#[derive(Args, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
pub struct Sizes {
    /// The model's width [default: 768]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    pub hidden: Option<u64>,
    /// The FFN's inner width [default: 3072]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    pub ffn: Option<u64>,
    /// Query heads [default: 12]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    pub heads: Option<u64>,
    /// Key and value heads, for grouped-query attention [default: as --heads]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    pub kv_heads: Option<u64>,
    /// Layers [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    pub layers: Option<u64>,
    /// The activation [default: gelu]
    #[arg(long, value_enum)]
    pub activation: Option<Activation>,
    /// Let each token see only those that are fewer than N positions away
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    pub window: Option<u64>,
    /// Make the FFN a mixture of N experts
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    pub experts: Option<u64>,
    /// How many of the experts each token goes through [default: 2]
    #[arg(long, value_name = "K", value_parser = parse_length, allow_negative_numbers = true)]
    pub active_experts: Option<u64>,
    #[arg(skip)]
    pub causal: Option<bool>,
    /// Whether each mixture of experts gives way to one FFN of an expert's size.
    #[arg(skip)]
    pub is_dense: bool,
}

impl Sizes {
    /// Any sizes give a model. Validation refuses those that make no sense.
    pub fn applied_to(&self, own: &Model) -> Model {
        let mut layers = continued(
            &own.layers,
            self.layers.map_or(own.depth(), |count| count.clamp(1, MAX_LAYERS)) as usize,
        );
        let hidden = self.hidden.unwrap_or(own.hidden);
        let head_len = |heads: u64| {
            self.hidden.or(self.heads).filter(|_| !own.fixes_head_len).map(|_| hidden / heads.max(1))
        };
        let had_window =
            layers.iter().filter_map(Layer::attention).any(|attention| attention.window.is_some());
        // Layers may differ in these two, and a setting that repeats the model's own leaves each as it is.
        let (own_kv_heads, ffn) = (own.kv_heads(), self.ffn.filter(|&width| width != own.ffn().width));
        let had_experts = own.experts().is_some();
        for layer in &mut layers {
            match &mut layer.mixer {
                Mixer::Attention(own) => {
                    let heads = self.heads.unwrap_or(own.heads);
                    *own = SelfAttention {
                        heads,
                        kv_heads: match self.kv_heads {
                            Some(given) if given != own_kv_heads => given,
                            None if own.kv_heads == own.heads => heads,
                            _ => own.kv_heads,
                        },
                        key_len: head_len(heads).unwrap_or(own.key_len),
                        value_len: head_len(heads).unwrap_or(own.value_len),
                        is_causal: self.causal.unwrap_or(own.is_causal),
                        // If no layer had a window, all get it.
                        window: self.window.filter(|_| own.window.is_some() || !had_window).or(own.window),
                        ..*own
                    }
                }
                Mixer::Latent(latent) => latent.heads = self.heads.unwrap_or(latent.heads),
                _ => {}
            }
            // The dense layers of a model with experts have a width of their own.
            if !had_experts || matches!(layer.ffn, Ffn::Experts(_)) {
                layer.ffn = Self { ffn, ..*self }.ffn(&layer.ffn);
            }
        }
        Model { hidden, layers, unknown_part: own.unknown_part.clone(), ..*own }
    }

    fn ffn(&self, own: &Ffn) -> Ffn {
        let each = Dense {
            width: self.ffn.unwrap_or(own.each().width),
            activation: self.activation.map_or(own.each().activation, Activation::function),
            is_gated: own.each().is_gated || self.activation == Some(Activation::Swiglu),
            ..*own.each()
        };
        let usual = match (*own, self.experts) {
            (Ffn::Experts(experts), _) if !self.is_dense => experts,
            (_, None) => return Ffn::Dense(each),
            (_, Some(count)) => {
                let active = count.min(2);
                Experts {
                    count,
                    active,
                    each,
                    router: Router::SOFTMAX,
                    has_own_norms: false,
                    has_router_bias: false,
                    shared: None,
                    gates_shared: false,
                    latent_width: None,
                }
            }
        };
        let (count, active) =
            (self.experts.unwrap_or(usual.count), self.active_experts.unwrap_or(usual.active));
        Ffn::Experts(Experts { count, active, each, ..usual })
    }
}

/// The first `count` of `layers`. Past their end, the simplest pattern that they show goes on.
fn continued(layers: &[Layer], count: usize) -> Vec<Layer> {
    let mut all = Vec::from(&layers[..count.min(layers.len())]);
    if count > layers.len() {
        // How many layers come before those that only repeat.
        let needed = |&period: &usize| {
            (period..layers.len()).rfind(|&at| layers[at] != layers[at - period]).map_or(period, |at| at + 1)
        };
        let period = (1..=layers.len()).rev().min_by_key(needed).unwrap_or(1);
        (layers.len()..count).for_each(|at| all.push(all[at - period]));
    }
    all
}
