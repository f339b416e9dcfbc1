//! The modules that have weights: linear ones and norms.

use super::Network;
use crate::compute::graph::Routing;
use crate::compute::ops::Function;
use crate::compute::ops::linear::Terms;
use crate::compute::ops::matmul::{Factors, Matmul};
use crate::compute::ops::norm::{Ending, Norm};
use crate::compute::tensor::{Dtype, TensorId};
use crate::model::{NormKind, Projection};

/// `activation(x weight + bias) * gate + residual`
#[derive(Clone, Copy)]
pub(super) struct Linear {
    pub projection: Projection,
    pub activation: Option<Function>,
    /// Only inference can have a gate.
    pub gate: Option<TensorId>,
    pub residual: Option<TensorId>,
    /// The expert of each row, if the module has weights for each expert.
    pub experts: Option<(TensorId, Routing)>,
}

/// What a linear module is applied to: a tensor, and an RMSNorm of it that is left to the module.
#[derive(Clone, Copy)]
pub struct Input {
    pub x: TensorId,
    norm: Option<(Norm, TensorId)>,
}

impl From<TensorId> for Input {
    fn from(x: TensorId) -> Self {
        Self { x, norm: None }
    }
}

impl Input {
    pub(super) fn terms(self, weight: TensorId) -> Terms {
        Terms { norm: self.norm, ..Terms::of(self.x, weight) }
    }
}

impl Linear {
    pub fn of(projection: Projection) -> Self {
        Self { projection, activation: None, gate: None, residual: None, experts: None }
    }
}

impl Network<'_> {
    fn weight(&mut self, name: &str, shape: &[u64], fan_in: u64, dtype: Dtype) -> TensorId {
        self.lasting(name, |graph, name| {
            let weight = graph.weight(name, shape, fan_in);
            graph.stored_as(dtype, weight)
        })
    }

    fn dtype_of(&self, module: &str, shape: &[u64]) -> Dtype {
        let stored = self
            .step
            .storage
            .as_ref()
            .map(|storage| storage.dtype_of(self.model, self.layer.unwrap_or(0), module, shape));
        stored.unwrap_or(self.step.dtype)
    }

    /// A module's matrix or table.
    pub(super) fn matrix(&mut self, module: &str, shape: &[u64], fan_in: u64) -> TensorId {
        self.weight(&format!("{module}.weight"), shape, fan_in, self.dtype_of(module, shape))
    }

    /// Biases and the like. Beside matrices that have types of their own they are f32, as in llama.cpp.
    pub(super) fn vector(&mut self, name: &str, shape: &[u64], fan_in: u64) -> TensorId {
        self.weight(
            name,
            shape,
            fan_in,
            if self.step.storage.is_some() { Dtype::F32 } else { self.step.dtype },
        )
    }

    /// A module's weight and bias.
    fn parameters(&mut self, Linear { projection, experts, .. }: Linear) -> (TensorId, Option<TensorId>) {
        let Projection { module, inputs: depth, outputs: cols, has_bias } = projection;
        let stacked = Vec::from_iter(experts.and_then(|_| Some(self.model.experts()?.count)));
        let shape = if self.step.storage.is_some() { [cols, depth] } else { [depth, cols] };
        let weight = self.matrix(module, &[&stacked[..], &shape].concat(), depth);
        let bias = has_bias
            .then(|| self.vector(&format!("{module}.bias"), &[&stacked[..], &[1, cols]].concat(), depth));
        (weight, bias)
    }

    /// Several modules on one input, in serving. Neighbours whose weights have one type become one module, named
    /// like `q+k+v`. Gives each module's result as a tensor and its first column there.
    pub(super) fn side_by_side<const N: usize>(
        &mut self,
        modules: [Projection; N],
        input: Input,
    ) -> [(TensorId, u64); N] {
        let typed = modules.map(|own| (own, self.dtype_of(own.module, &[own.outputs, own.inputs])));
        let mut results = Vec::new();
        for joined in typed.chunk_by(|(a, of_a), (b, of_b)| of_a == of_b && a.has_bias == b.has_bias) {
            let (Projection { inputs: depth, has_bias, .. }, dtype) = joined[0];
            let name = Vec::from_iter(joined.iter().map(|(own, _)| own.module)).join("+");
            let cols_before =
                |count| joined[..count].iter().map(|(own, _)| own.outputs).fold(0, u64::saturating_add);
            let cols = cols_before(joined.len());
            let weight = self.weight(&format!("{name}.weight"), &[cols, depth], depth, dtype);
            let bias = has_bias.then(|| self.vector(&format!("{name}.bias"), &[1, cols], depth));
            let out = self.graph.linear(&self.named(&name), Terms { bias, ..input.terms(weight) });
            results.extend((0..joined.len()).map(|number| (out, cols_before(number))));
        }
        std::array::from_fn(|number| results[number])
    }

    /// `gate(x) * up(x)`, in inference.
    pub(super) fn gated(&mut self, [gate, up]: [Linear; 2], input: Input) -> TensorId {
        let [(weight, bias), (of_up, _)] = [gate, up].map(|module| self.parameters(module));
        let Linear { activation, experts, .. } = gate;
        let are_alike =
            self.graph[weight].dtype == self.graph[of_up].dtype && bias.is_none() && up.activation.is_none();
        if are_alike && self.fuses(input.x, experts.map(|(_, routing)| routing)) {
            let terms = Terms { activation, experts, up: Some(of_up), ..input.terms(weight) };
            return self.graph.linear(&self.named(up.projection.module), terms);
        }
        let gate = Some(self.linear(gate, input));
        self.linear(Linear { gate, ..up }, input)
    }

    fn fuses(&self, x: TensorId, routing: Option<Routing>) -> bool {
        self.step.cache.is_some() && self.graph.can_fuse(x, routing)
    }

    pub(super) fn linear(&mut self, linear: Linear, input: impl Into<Input>) -> TensorId {
        let Linear { projection, activation, gate, residual, experts } = linear;
        let (input @ Input { x, .. }, name) = (input.into(), self.named(projection.module));
        let (weight, bias) = self.parameters(linear);
        if self.step.storage.is_some() {
            return self
                .graph
                .linear(&name, Terms { bias, activation, gate, residual, experts, ..input.terms(weight) });
        }
        // Training needs the values before the activation, so only inference fuses it into the matmul.
        let (fused, separate) = if self.step.trains { (None, activation) } else { (activation, None) };
        let matmul = Matmul { activation: fused, ..Matmul::PLAIN };
        let out = self.graph.matmul(&name, matmul, Factors { bias, gate, ..Factors::of(x, weight) });
        let out = separate.map_or(out, |function| self.graph.activate("activated", function, out));
        residual.map_or(out, |residual| self.graph.plus("sum", [residual, out]))
    }

    pub(super) fn norm_options(&self) -> Norm {
        let NormKind { is_rms, eps, weight_offset, .. } = self.model.norm;
        Norm { centered: !is_rms, eps, weight_offset }
    }

    fn gain(&mut self, module: &str, x: TensorId) -> TensorId {
        self.vector(&format!("{module}.weight"), &[1, self.graph[x].cols()], 1)
    }

    pub fn norm(&mut self, module: &str, x: TensorId) -> TensorId {
        let (weight, cols) = (self.gain(module, x), self.graph[x].cols());
        let bias = self.model.norm.has_bias.then(|| self.vector(&format!("{module}.bias"), &[1, cols], cols));
        self.graph.norm(self.norm_options(), x, weight, bias)
    }

    /// `(stream + norm(x)) * scalar`. Only inference can have a scalar.
    pub(super) fn normed_sum(
        &mut self,
        module: &str,
        x: TensorId,
        stream: TensorId,
        scalar: Option<TensorId>,
    ) -> TensorId {
        if self.step.storage.is_none() {
            let normed = self.norm(module, x);
            return self.graph.plus("sum", [stream, normed]);
        }
        let (weight, ending) = (self.gain(module, x), Ending { gate: None, residual: Some(stream), scalar });
        self.graph.norm_with(self.norm_options(), x, (weight, None), ending)
    }

    /// A norm whose result only linear modules read, so that they may compute it themselves.
    pub(super) fn norm_for_modules(&mut self, module: &str, x: TensorId) -> Input {
        if self.model.norm.is_rms && !self.model.norm.has_bias && self.fuses(x, None) {
            return Input { x, norm: Some((self.norm_options(), self.gain(module, x))) };
        }
        self.norm(module, x).into()
    }

    /// The input as a tensor, for what is not a linear module.
    pub(super) fn computed(&mut self, Input { x, norm }: Input) -> TensorId {
        norm.map_or(x, |(norm, gain)| self.graph.norm(norm, x, gain, None))
    }
}
