//! Choosing each token's experts: those with the largest of the router's logits, each with its share.

mod reference;

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{Function, stream};
use crate::compute::graph::{Case, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Reduction, Step};
use crate::compute::kernels::{Shader, Tile};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Contents, Region, TensorId};

/// The kernels that route and sort keep a word for each expert in workgroup memory.
pub const MAX_EXPERTS: u64 = 1024;
const MAX_GROUPS: u64 = 64;

pub static DEFINITION: Definition = Definition {
    folder: "route",
    columns: ColumnUse::Coupled,
    tuning_class: stream::minor_class,
    variants: LazyLock::new(|| stream::variants(|_, _| Tile::Rows(1))),
    cases: &[Case::in_every_dtype("routing", case)],
};

/// Equal logits are tried too.
fn case(graph: &mut Graph) {
    let (many, tied) =
        (graph.noise("logits", &[9, 301]), graph.input("logits", &[2, 6], Contents::Constant(1.0)));
    for (logits, active, normalises) in [(many, 5, true), (many, 1, false), (tied, 6, true)] {
        let chosen = graph.expert_ids(&[graph[logits].rows(), active]);
        graph.route(Router { normalises, ..Router::SOFTMAX }, logits, chosen, None);
    }
    let grouped = Router { groups: 7, kept_groups: 3, scale: 2.5, ..Router::SOFTMAX };
    let (own, chosen) = (graph.noise("by_expert", &[1, 301]), graph.expert_ids(&[9, 5]));
    let scores = graph.activate("scores", Function::Sigmoid, many);
    graph.route(Router { is_sigmoid: true, ..grouped }, scores, chosen, Some(ByExpert::Bias(own)));
    graph.route(Router { normalises: false, ..grouped }, many, chosen, Some(ByExpert::Scales(own, 0.5)));
}

/// How a model turns its router's logits into a choice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Router {
    /// Whether the logits have been through a sigmoid, and are the shares themselves. Otherwise they go into a softmax.
    pub is_sigmoid: bool,
    /// Whether the shares of the chosen experts are made to add up to one.
    pub normalises: bool,
    /// The experts come in this many groups, and are chosen from the best `kept_groups`. A group is as good as its best
    /// expert or, after a sigmoid, its best two.
    pub groups: u64,
    pub kept_groups: u64,
    /// The shares are multiplied by this at the end.
    pub scale: f32,
}

impl Router {
    pub const SOFTMAX: Self =
        Self { is_sigmoid: false, normalises: true, groups: 1, kept_groups: 1, scale: 1.0 };

    /// Without the groups, if a setting has changed the experts so that those no longer fit.
    fn fitted(self, experts: u64, active: u64) -> Self {
        let fits = (self.kept_groups + 1..=MAX_GROUPS.min(experts / 2)).contains(&self.groups)
            && experts.is_multiple_of(self.groups)
            && active <= experts / self.groups * self.kept_groups;
        if fits { self } else { Self { groups: 1, kept_groups: 1, ..self } }
    }
}

/// A weight of `[1, experts]`.
#[derive(Clone, Copy)]
pub enum ByExpert {
    /// It counts in the choice, and not in the shares.
    Bias(TensorId),
    /// It multiplies the shares. The number multiplies the logits.
    Scales(TensorId, f32),
}

#[derive(Debug)]
struct Route {
    router: Router,
    active: u64,
    logit_scale: f32,
}

impl Graph {
    /// Room for an id at each index of `shape`, in one shard. All layers can use it in turn. It lasts from step to
    /// step, so that a sampled step, which leaves layers out, still finds real choices there.
    pub fn expert_ids(&mut self, shape: &[u64]) -> TensorId {
        let ids = self.input("experts", &[shape, &[1]].concat(), Contents::Random(1.0));
        self.uncut(shape.len() + 1, ids);
        self.in_f32(ids)
    }

    /// Writes each token's experts, best first, into `chosen`, which is `[tokens, active, 1]`. Gives their shares.
    pub fn route(
        &mut self,
        router: Router,
        logits: TensorId,
        chosen: TensorId,
        own: Option<ByExpert>,
    ) -> TensorId {
        let shares = self.result_like("expert_shares", chosen);
        self.uncut(2, shares);
        self.in_f32(shares);
        let by_token = [Dim::BATCH, Dim::Whole, Dim::Whole];
        let mut operands = vec![
            self.operand("chosen", chosen, &by_token).written(),
            self.operand("shares", shares, &by_token).written(),
            self.operand("logits", logits, &[Dim::BATCH, Dim::COL]),
        ];
        operands.extend(own.map(|own| match own {
            ByExpert::Bias(bias) => self.operand("bias", bias, &[Dim::Whole, Dim::COL]),
            ByExpert::Scales(scales, _) => self.operand("scales", scales, &[Dim::Whole, Dim::COL]),
        }));
        let logit_scale = if let Some(ByExpert::Scales(_, scale)) = own { scale } else { 1.0 };
        let active = self[chosen].shape[1];
        let op = Route { router: router.fitted(self[logits].cols(), active), active, logit_scale };
        self.push(&DEFINITION, op, Reduction::Dense, operands);
        shares
    }
}

impl Op for Route {
    fn cost(&self, _: &Node) -> Cost {
        Cost::Unrated
    }

    fn specialise(&self, _: &Node, shader: Shader) -> Shader {
        let Router { is_sigmoid, normalises, groups, .. } = self.router;
        let limits = shader.with("MAX_EXPERTS", MAX_EXPERTS).with("MAX_GROUPS", MAX_GROUPS);
        limits.with("NORMALISES", normalises).with("SIGMOID", is_sigmoid).with("GROUPED", groups > 1)
    }

    fn uniform(&self, _: &Node, _: &Region, _: Step) -> Vec<u32> {
        let counts = [self.active, self.router.groups, self.router.kept_groups].map(|count| count as u32);
        [&counts[..], &[self.logit_scale, self.router.scale].map(f32::to_bits)].concat()
    }

    fn reference(&self, _: &Node, _: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        reference::route(self, inputs).into()
    }
}
