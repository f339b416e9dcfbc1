//! The buffers of `fully_shard`, with one unit for each layer and one for the rest of the model.

use std::rc::Rc;

use super::autograd::{Tape, TorchTensor};
use super::ledger::{Allocation, Ledger};
use super::modules::TorchModel;
use crate::compute::tensor::Role;
use crate::estimate::fit::Setup;
use crate::model::Model;

type Buffer = Option<Rc<Allocation>>;

pub struct Fsdp {
    ledger: Rc<Ledger>,
    gpus: f64,
    layer_bytes: f64,
    /// The whole weights outside the layers, and those of the layer that is running.
    root: Buffer,
    layer: Buffer,
    /// The flat buffers of the latest all-gather and of the latest reduce-scatter.
    gathered: Buffer,
    reduced: Buffer,
    /// The gradients of the root's weights, which are reduced last.
    root_gradients: Vec<TorchTensor>,
    shards: Vec<Rc<Allocation>>,
}

impl Fsdp {
    /// Starts a step by gathering the root's weights.
    pub fn new(setup: &Setup, model: &Model, tape: &Tape) -> Self {
        let [root_bytes, with_one_layer] = [0, 1].map(|count| {
            let shortened = Model { layers: model.layers[..count].into(), ..model.clone() };
            let mut network = TorchModel::new(setup, &shortened);
            network.forward();
            network.weights.bytes
        });
        let whole = || Some(tape.ledger.allocate(Role::Weight, root_bytes));
        Self {
            ledger: tape.ledger.clone(),
            gpus: setup.gpus as f64,
            layer_bytes: with_one_layer - root_bytes,
            gathered: whole(),
            root: whole(),
            layer: None,
            reduced: None,
            root_gradients: Vec::new(),
            shards: Vec::new(),
        }
    }

    fn whole_layer(&self) -> Buffer {
        Some(self.ledger.allocate(Role::Weight, self.layer_bytes))
    }

    /// In the forward pass, a layer's all-gather starts while the last one's buffer is still held.
    pub fn before_forward(&mut self) {
        self.layer = None;
        self.gathered = self.whole_layer();
        self.layer = self.whole_layer();
    }

    pub fn after_layers(&mut self) {
        self.layer = None;
    }

    /// The backward pass gathers each layer during the one before it, and the last layer during the head.
    pub fn start_backward(&mut self) {
        self.gathered = None;
        self.gathered = self.whole_layer();
    }

    /// Finishes the unit that came before a layer in the backward pass, and starts that layer.
    pub fn before_backward(&mut self, tape: &mut Tape, number: u64) {
        self.after_backward(tape);
        self.layer = self.whole_layer();
        self.gathered = self.gathered.take().filter(|_| number > 0);
    }

    pub fn after_backward(&mut self, tape: &mut Tape) {
        let gradients = std::mem::take(&mut tape.gradients);
        match self.layer.take() {
            Some(layer) => {
                drop(layer);
                self.reduce(gradients, tape.accumulates);
            }
            None => self.root_gradients.extend(gradients),
        }
    }

    pub fn finish(&mut self, tape: &mut Tape) {
        self.after_backward(tape);
        let gradients = std::mem::take(&mut self.root_gradients);
        self.root = None;
        self.reduce(gradients, tape.accumulates);
        self.reduced = None;
    }

    fn reduce(&mut self, gradients: Vec<TorchTensor>, accumulates: bool) {
        let bytes: f64 = gradients.iter().map(TorchTensor::bytes).sum();
        self.reduced = None;
        self.reduced = Some(self.ledger.allocate(Role::Scratch, bytes));
        drop(gradients);
        self.shards
            .extend(Some(self.ledger.allocate(Role::Gradient, bytes / self.gpus)).filter(|_| !accumulates));
    }
}
