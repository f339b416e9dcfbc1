//! Where the memory goes.

use serde::{Deserialize, Serialize};

use super::Graph;
use crate::compute::tensor::Role;

/// The bytes of each role at the moment when the most are alive. Buffers take somewhat more than their
/// sum, since a buffer that is reused is as large as its largest tenant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    pub params: Option<u64>,
    pub live_bytes: Option<u64>,
    pub weight_bytes: Option<u64>,
    pub gradient_bytes: Option<u64>,
    pub optimizer_bytes: Option<u64>,
    pub activation_bytes: Option<u64>,
    pub kv_cache_bytes: Option<u64>,
    pub scratch_bytes: Option<u64>,
}

/// What people call each `Role`, in its order.
pub const ROLE_NAMES: [&str; 6] = ["weights", "gradients", "optimizer", "activations", "KV cache", "scratch"];

impl Footprint {
    pub fn by_role(&self) -> [(&'static str, u64); 6] {
        let Self { weight_bytes, gradient_bytes, optimizer_bytes, activation_bytes, kv_cache_bytes, .. } =
            *self;
        let bytes = [
            weight_bytes,
            gradient_bytes,
            optimizer_bytes,
            activation_bytes,
            kv_cache_bytes,
            self.scratch_bytes,
        ];
        std::array::from_fn(|role| (ROLE_NAMES[role], bytes[role].unwrap_or(0)))
    }
}

impl Graph {
    pub fn params(&self) -> u64 {
        self.weights()
            .iter()
            .map(|&id| self[id].rows().saturating_mul(self[id].cols()))
            .fold(0, u64::saturating_add)
    }

    /// The graph must be small enough to plan.
    pub fn footprint(&self) -> Footprint {
        let (lifetimes, nodes) = (self.lifetimes(), self.planned_nodes().count());
        let mut changes = vec![0_i64; nodes + 2];
        for (tensor, &(born, dies)) in self.tensors.iter().zip(&lifetimes) {
            changes[born] += tensor.bytes() as i64;
            changes[dies.min(nodes) + 1] -= tensor.bytes() as i64;
        }
        let alive = changes.iter().scan(0, |alive, change| {
            *alive += change;
            Some(*alive)
        });
        let (peak, live_bytes) = alive.enumerate().max_by_key(|&(_, bytes)| bytes).unwrap_or_default();
        let of_role = |role| {
            let alive = self
                .tensors
                .iter()
                .zip(&lifetimes)
                .filter(|&(_, &(born, dies))| (born..=dies).contains(&peak));
            Some(alive.filter(|(tensor, _)| tensor.role == role).map(|(tensor, _)| tensor.bytes()).sum())
        };
        Footprint {
            params: Some(self.params()),
            live_bytes: Some(live_bytes as u64),
            weight_bytes: of_role(Role::Weight),
            gradient_bytes: of_role(Role::Gradient),
            optimizer_bytes: of_role(Role::OptimizerState),
            activation_bytes: of_role(Role::Activation),
            kv_cache_bytes: of_role(Role::KvCache),
            scratch_bytes: of_role(Role::Scratch),
        }
    }
}
