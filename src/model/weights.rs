//! The shapes of a model's weights. The graph's builder and every runtime in `fit` take them from here.

use super::layer::{DeltaNet, Latent, Mamba};
use super::{Classifier, Dense, Experts, Ffn, Head, Layer, Mixer, Model, Norms, Positions, SelfAttention};

/// A linear module, by its name in models/families.json.
#[derive(Clone, Copy, Debug)]
pub struct Projection {
    pub module: &'static str,
    pub inputs: u64,
    pub outputs: u64,
    pub has_bias: bool,
}

/// A tensor as a server holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Weight {
    pub layer: Option<u64>,
    /// As `kind_of` gives it. A matrix that fuses several modules counts as the last of them.
    pub module: &'static str,
    /// It ends in the length of a row. Anything that is never quantised has one length.
    pub shape: Vec<u64>,
    pub is_of_experts: bool,
    /// Its size in a GGUF file.
    pub listed_bytes: Option<f64>,
}

/// The usual module that llama-quantize, and a checkpoint's quantisation, treat this one as.
pub fn kind_of(module: &str) -> &str {
    match module {
        "qkv" => "v",
        "layer_gate" | "layer_out" => "project",
        _ => module.strip_prefix("shared_").unwrap_or(module),
    }
}

impl Projection {
    pub fn new(module: &'static str, [inputs, outputs]: [u64; 2], has_bias: bool) -> Self {
        Self { module, inputs, outputs, has_bias }
    }

    /// Its matrix and its bias, stacked if they are those of `experts`.
    fn weights(self, experts: Option<u64>) -> [Weight; 2] {
        let biases = u64::from(self.has_bias) * self.outputs * experts.unwrap_or(1);
        let matrix =
            Weight::new(kind_of(self.module), &[experts.as_slice(), &[self.outputs, self.inputs]].concat());
        [matrix, Weight::vector(biases)].map(|weight| Weight { is_of_experts: experts.is_some(), ..weight })
    }
}

impl Weight {
    fn new(module: &'static str, shape: &[u64]) -> Self {
        Self { layer: None, module, shape: shape.into(), is_of_experts: false, listed_bytes: None }
    }

    fn vector(values: u64) -> Self {
        Self::new("vectors", &[values])
    }

    fn is_there(&self) -> bool {
        !self.shape.contains(&0)
    }

    pub fn count(&self) -> f64 {
        self.shape.iter().map(|&length| length as f64).product()
    }

    /// Whether it is a table that is only looked up, and never multiplied.
    pub fn is_table(&self) -> bool {
        matches!(self.module, "tokens" | "layer_tokens" | "positions")
    }
}

fn stacked(projections: impl IntoIterator<Item = Projection>, experts: Option<u64>) -> Vec<Weight> {
    projections.into_iter().flat_map(|projection| projection.weights(experts)).collect()
}

impl SelfAttention {
    /// Those of the queries, the keys, the values and the output.
    pub fn projections(&self, hidden: u64) -> [Projection; 4] {
        let input = |module, outputs| Projection::new(module, [hidden, outputs], self.has_qkv_bias);
        [
            input("q", (self.heads * self.key_len) << u32::from(self.is_gated)),
            input("k", self.own_kv_heads() * self.key_len),
            input("v", if self.keys_are_values { 0 } else { self.own_kv_heads() * self.value_len }),
            Projection::new("out", [self.heads * self.value_len, hidden], self.has_out_bias),
        ]
    }
}

impl Dense {
    /// `gate`, `up` and `down`. The gate has no outputs unless the FFN is gated.
    pub fn projections(&self, hidden: u64) -> [Projection; 3] {
        let gate_width = if self.is_gated { self.width } else { 0 };
        [("gate", [hidden, gate_width]), ("up", [hidden, self.width]), ("down", [self.width, hidden])]
            .map(|(module, shape)| Projection::new(module, shape, self.has_bias))
    }
}

impl Latent {
    /// Those of the queries' own latent, the queries, the cache and the output. The first may have no outputs.
    pub fn projections(&self, hidden: u64) -> [Projection; 4] {
        let queries = self.heads * (self.plain_len + self.rotary_len);
        [
            ("q_down", [hidden, self.q_rank.unwrap_or(0)]),
            self.q_rank.map_or(("q", [hidden, queries]), |rank| ("q_up", [rank, queries])),
            ("latent", [hidden, self.kv_rank + self.rotary_len]),
            ("out", [self.heads * self.value_len, hidden]),
        ]
        .map(|(module, shape)| Projection::new(module, shape, false))
    }

    /// Each head's matrices: one takes its query into the latent's space, and the other takes its result out of that.
    pub fn by_head(&self) -> [(&'static str, [u64; 3]); 2] {
        [
            ("k_up", [self.heads, self.kv_rank, self.plain_len]),
            ("v_up", [self.heads, self.value_len, self.kv_rank]),
        ]
    }
}

impl DeltaNet {
    /// Those of the convolution's input, the output's gate, each head's strength and step, and the output.
    pub fn projections(&self, hidden: u64) -> [Projection; 4] {
        let values = self.value_heads * self.value_len;
        [
            ("qkv", [hidden, self.channels()]),
            ("z", [hidden, values]),
            ("strength+step", [hidden, 2 * self.value_heads]),
            ("delta_out", [values, hidden]),
        ]
        .map(|(module, shape)| Projection::new(module, shape, false))
    }
}

impl Experts {
    /// `gate`, `up` and `down` of the shared FFN.
    pub fn shared_projections(&self, hidden: u64) -> Option<[Projection; 3]> {
        let (usual, names) = (self.shared?.projections(hidden), ["shared_gate", "shared_up", "shared_down"]);
        Some(std::array::from_fn(|at| Projection { module: names[at], ..usual[at] }))
    }

    pub fn shared_router(&self, hidden: u64) -> Option<Projection> {
        self.gates_shared.then(|| Projection::new("shared_router", [hidden, 1], false))
    }

    pub fn router_projection(&self, hidden: u64) -> Projection {
        Projection::new("router", [hidden, self.count], self.has_router_bias)
    }
}

impl Classifier {
    pub fn projections(&self, hidden: u64) -> [Projection; 2] {
        [
            Projection::new("pooler", [hidden; 2], self.has_bias),
            Projection::new("classifier", [hidden, self.labels], true),
        ]
    }
}

impl Mixer {
    fn weights(&self, hidden: u64) -> Vec<Weight> {
        match *self {
            Self::Attention(own) => {
                let normed = u64::from(own.norms_keys) * (2 - u64::from(own.shares_cache))
                    + u64::from(own.norms_projections) * (own.heads + own.kv_heads);
                let vectors = normed * own.key_len + u64::from(own.has_sinks) * own.heads;
                [stacked(own.projections(hidden), None), vec![Weight::vector(vectors)]].concat()
            }
            Self::Latent(own @ Latent { kv_rank, q_rank, index_heads, index_len, .. }) => {
                let rest = vec![
                    Weight::new("index", &[index_heads * index_len, q_rank.unwrap_or(hidden)]),
                    Weight::new("index", &[index_heads + index_len, hidden]),
                    Weight::vector(kv_rank + q_rank.unwrap_or(0)),
                ];
                let by_head = own.by_head().map(|(module, shape)| Weight::new(module, &shape));
                [stacked(own.projections(hidden), None), by_head.into(), rest].concat()
            }
            Self::DeltaNet(net @ DeltaNet { taps, value_heads, value_len, .. }) => {
                let vectors = taps.saturating_mul(net.channels()).saturating_add(2 * value_heads + value_len);
                [stacked(net.projections(hidden), None), vec![Weight::vector(vectors)]].concat()
            }
            Self::Mamba(own @ Mamba { taps, heads, head_len, .. }) => vec![
                Weight::new("recurrent", &[own.channels() + heads * (head_len + 1), hidden]),
                Weight::new("recurrent", &[hidden, heads * head_len]),
                Weight::vector(
                    (taps + 1).saturating_mul(own.channels()).saturating_add(heads * (head_len + 3)),
                ),
            ],
            Self::Convolution { taps, channels } => vec![
                Weight::new("recurrent", &[3 * channels, hidden]),
                Weight::new("recurrent", &[hidden, channels]),
                Weight::vector(taps * channels),
            ],
            Self::Other { .. } => Vec::new(),
        }
    }
}

impl Layer {
    fn weights(&self, model: &Model) -> Vec<Weight> {
        let hidden = model.hidden;
        let ffn = match self.ffn {
            Ffn::Dense(dense) => stacked(dense.projections(hidden), None),
            Ffn::Experts(experts) => {
                let shared = experts
                    .shared_projections(hidden)
                    .into_iter()
                    .flatten()
                    .chain(experts.shared_router(hidden));
                let routed = stacked(
                    experts.each.projections(experts.latent_width.unwrap_or(hidden)),
                    Some(experts.count),
                );
                let around = vec![
                    Weight::vector(u64::from(experts.has_own_norms) * (4 * hidden + experts.count)),
                    Weight::vector(u64::from(experts.router.is_sigmoid) * experts.count),
                    Weight::new("project", &[2 * experts.latent_width.unwrap_or(0), hidden]),
                ];
                [routed, stacked(shared.chain([experts.router_projection(hidden)]), None), around].concat()
            }
        };
        let norms = if self.norms == Norms::Around { 4 } else { 2 };
        let by_layer = model.layer_projections().map(|[_, own @ ..]| own);
        let norms = model.norms(norms + u64::from(by_layer.is_some()));
        let rest = [
            stacked(by_layer.into_iter().flatten(), None),
            vec![norms, Weight::vector(self.is_scaled.into())],
        ]
        .concat();
        [self.mixer.weights(hidden), ffn, rest].concat()
    }
}

impl Model {
    /// The shape of the table of embeddings, and of a decoder's head.
    pub fn table_shape(&self) -> [u64; 2] {
        [self.embedding.vocab, self.embedding.width.unwrap_or(self.hidden)]
    }

    /// The projections from the embeddings' width and back to it, if that is not `hidden`.
    pub fn embedding_projections(&self) -> Option<[Projection; 2]> {
        let (width, hidden) = (self.embedding.width?, self.hidden);
        Some([
            Projection::new("project_in", [width, hidden], false),
            Projection::new("project_out", [hidden, width], false),
        ])
    }

    /// If each layer has embeddings of its own: the projection that adds to those of all layers, and then each layer's two.
    pub fn layer_projections(&self) -> Option<[Projection; 3]> {
        let (width, hidden) = (Some(self.embedding.layer_width).filter(|&width| width > 0)?, self.hidden);
        let all = [
            ("layer_project", [hidden, width * self.depth()]),
            ("layer_gate", [hidden, width]),
            ("layer_out", [width, hidden]),
        ];
        Some(all.map(|(module, shape)| Projection::new(module, shape, false)))
    }

    fn norms(&self, count: u64) -> Weight {
        Weight::vector((count * self.hidden) << u32::from(self.norm.has_bias))
    }

    /// The weights of a decoder.
    pub fn weights(&self) -> Vec<Weight> {
        let (table @ [vocab, _], by_layer) = (self.table_shape(), self.embedding.layer_width * self.depth());
        let positions = if let Positions::Learned { rows, .. } = self.embedding.positions { rows } else { 0 };
        let mut weights = vec![
            Weight::new("tokens", &table),
            Weight::new("head", if self.is_tied() { &[0] } else { &table }),
            Weight::vector(if matches!(self.head, Head::Vocabulary { has_bias: true, .. }) {
                vocab
            } else {
                0
            }),
            Weight::new("positions", &[positions, self.hidden]),
            Weight::new("layer_tokens", &[vocab, by_layer]),
            Weight::vector(self.embedding.layer_width),
            self.norms(self.has_final_norm.into()),
        ];
        weights.extend(stacked(self.embedding_projections().into_iter().flatten(), None));
        weights.extend(stacked(self.layer_projections().map(|[all, ..]| all), None));
        weights.retain(Weight::is_there);
        // Most layers are alike.
        let mut kinds: Vec<(&Layer, Vec<Weight>)> = Vec::new();
        for (number, layer) in (0..).zip(&self.layers) {
            let kind = kinds.iter().position(|(other, _)| *other == layer).unwrap_or_else(|| {
                kinds.push((layer, layer.weights(self).into_iter().filter(Weight::is_there).collect()));
                kinds.len() - 1
            });
            weights
                .extend(kinds[kind].1.iter().map(|weight| Weight { layer: Some(number), ..weight.clone() }));
        }
        weights
    }
}
