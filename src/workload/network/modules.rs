//! The modules that have weights: linear ones and norms.

use super::Network;
use crate::compute::graph::Routing;
use crate::compute::ops::Function;
use crate::compute::ops::linear::Terms;
use crate::compute::ops::matmul::{Factors, Matmul};
use crate::compute::ops::norm::Norm;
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

    /// A module's matrix or table.
    pub(super) fn matrix(&mut self, module: &str, shape: &[u64], fan_in: u64) -> TensorId {
        let place = [self.layer.unwrap_or(0), self.model.depth()];
        let stored =
            self.step.storage.as_ref().map(|storage| storage.dtype_of(self.model, place, module, shape));
        self.weight(&format!("{module}.weight"), shape, fan_in, stored.unwrap_or(self.step.dtype))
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

    pub(super) fn linear(&mut self, linear: Linear, x: TensorId) -> TensorId {
        let Linear { projection, activation, gate, residual, experts } = linear;
        let Projection { module, inputs: depth, outputs: cols, has_bias } = projection;
        let (name, is_stored) = (self.named(module), self.step.storage.is_some());
        let stacked = Vec::from_iter(experts.and_then(|_| Some(self.model.experts()?.count)));
        let shape = if is_stored { [cols, depth] } else { [depth, cols] };
        let weight = self.matrix(module, &[&stacked[..], &shape].concat(), depth);
        let bias = has_bias
            .then(|| self.vector(&format!("{module}.bias"), &[&stacked[..], &[1, cols]].concat(), depth));
        if is_stored {
            return self.graph.linear(&name, Terms { x, weight, bias, activation, gate, residual, experts });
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

    pub fn norm(&mut self, module: &str, x: TensorId) -> TensorId {
        let (norm, shape) = (self.norm_options(), [1, self.graph[x].cols()]);
        let weight = self.vector(&format!("{module}.weight"), &shape, 1);
        let bias = self.model.norm.has_bias.then(|| self.vector(&format!("{module}.bias"), &shape, shape[1]));
        self.graph.norm(norm, x, weight, bias)
    }
}
