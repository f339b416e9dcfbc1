//! PyTorch's operators: what each allocates, and what it saves for the backward pass.

use super::autograd::{F32, Rule, Tape, TorchTensor};
use crate::compute::ops::Function;
use crate::compute::tensor::Role;

impl Tape {
    fn like(&self, x: &TorchTensor) -> TorchTensor {
        TorchTensor { strided: x.strided, ..self.empty(x.len, x.width) }
    }

    fn result_of(&self, a: &TorchTensor, b: &TorchTensor) -> TorchTensor {
        TorchTensor { strided: a.strided, ..self.empty(a.len.max(b.len), a.width.max(b.width)) }
    }

    pub fn cast(&mut self, x: &TorchTensor, width: f64) -> TorchTensor {
        if x.width == width {
            return x.clone();
        }
        self.record(TorchTensor { strided: x.strided, ..self.empty(x.len, width) }, Rule::Pass, &[x], &[])
    }

    /// Makes a contiguous copy with `len` values, which repeats `x` if that is shorter.
    pub fn copy(&mut self, x: &TorchTensor, len: f64) -> TorchTensor {
        self.record(self.empty(len, x.width), Rule::Pass, &[x], &[])
    }

    pub fn add(&mut self, a: &TorchTensor, b: &TorchTensor) -> TorchTensor {
        self.record(self.result_of(a, b), Rule::Pass, &[a, b], &[])
    }

    /// Multiplies `x` by a scalar.
    pub fn scale(&mut self, x: &TorchTensor) -> TorchTensor {
        self.record(self.like(x), Rule::Elementwise, &[x], &[])
    }

    pub fn multiply(&mut self, a: &TorchTensor, b: &TorchTensor) -> TorchTensor {
        self.product(self.result_of(a, b), Rule::Elementwise, a, b)
    }

    pub fn matmul(&mut self, a: &TorchTensor, b: &TorchTensor, len: f64) -> TorchTensor {
        self.product(self.empty(len, a.width), Rule::Compute(0.0), a, b)
    }

    /// Like `matmul`, for a weight that each pass first unpacks into a temporary of `unpacked_bytes`.
    pub fn packed_matmul(&mut self, x: &TorchTensor, unpacked_bytes: f64, len: f64) -> TorchTensor {
        let _unpacked = self.ledger.allocate(Role::Scratch, unpacked_bytes);
        self.record(self.empty(len, x.width), Rule::Compute(unpacked_bytes), &[x], &[])
    }

    /// Picks rows of `x` by their indices, giving `len` values.
    pub fn gather(&mut self, x: &TorchTensor, len: f64) -> TorchTensor {
        self.record(self.empty(len, x.width), Rule::Compute(0.0), &[x], &[])
    }

    /// Each factor is saved only if the other needs a gradient.
    fn product(&mut self, output: TorchTensor, rule: Rule, a: &TorchTensor, b: &TorchTensor) -> TorchTensor {
        let both = [a, b];
        let saved = &both[usize::from(!b.needs_gradient())..1 + usize::from(a.needs_gradient())];
        self.record(output, rule, &both, saved)
    }

    /// An operator that saves its input. Its backward pass needs `temporaries` tensors of the input's size.
    fn of_input(&mut self, x: &TorchTensor, temporaries: f64) -> TorchTensor {
        self.record(self.like(x), Rule::Compute(temporaries * x.bytes()), &[x], &[x])
    }

    /// An operator that saves its output, as softmax does.
    pub fn of_output(&mut self, x: &TorchTensor, width: f64) -> TorchTensor {
        let output = self.empty(x.len, width);
        self.record(output.clone(), Rule::Elementwise, &[x], &[&output])
    }

    pub fn dropout(&mut self, x: TorchTensor, applies: bool) -> TorchTensor {
        if !applies {
            return x;
        }
        let (output, mask) = (self.like(&x), self.empty(x.len, 1.0));
        self.record(output, Rule::Elementwise, &[&x], &[&mask])
    }

    pub fn activate(&mut self, x: &TorchTensor, function: Function) -> TorchTensor {
        match function {
            Function::Relu | Function::Tanh => self.of_output(x, x.width),
            _ => self.of_input(x, 0.0),
        }
    }

    /// `0.5 * x * (1 + tanh(c * (x + d * x ** 3)))`, with the cube computed at `power_width` bytes per value.
    pub fn composed_gelu(&mut self, x: &TorchTensor, power_width: f64) -> TorchTensor {
        let half = self.scale(x);
        let mut inner = self.cast(x, power_width);
        inner = self.of_input(&inner, 1.0);
        inner = self.scale(&inner);
        inner = self.add(x, &inner);
        inner = self.scale(&inner);
        inner = self.of_output(&inner, inner.width);
        inner = self.copy(&inner, inner.len);
        self.multiply(&half, &inner)
    }

    /// gpt-oss's `(clamp(up) + 1) * gate * sigmoid(c * gate)`, where the gate is clamped too.
    pub fn clamped_gate(&mut self, both: &TorchTensor) -> TorchTensor {
        let halves = [(); 2].map(|()| self.slice(both, both.len / 2.0));
        let [gate, up] = halves.map(|half| self.of_input(&half, 0.5));
        let mut swish = self.scale(&gate);
        swish = self.of_output(&swish, swish.width);
        swish = self.multiply(&gate, &swish);
        let shifted = self.copy(&up, up.len);
        self.multiply(&shifted, &swish)
    }

    /// `cap * tanh(x / cap)`. Each step replaces the one before it.
    pub fn soft_cap(&mut self, mut x: TorchTensor) -> TorchTensor {
        x = self.scale(&x);
        x = self.of_output(&x, x.width);
        self.scale(&x)
    }

    pub fn layer_norm(&mut self, x: &TorchTensor, parameters: &TorchTensor, rows: f64) -> TorchTensor {
        let (output, statistics) = (self.like(x), self.empty(2.0 * rows, F32));
        self.record(output, Rule::Compute(0.0), &[x, parameters], &[x, &statistics])
    }

    /// `x / sqrt(mean(x ** 2))`, computed in f32 by separate operators, as the Python code does.
    pub fn rms_normalise(&mut self, x: &TorchTensor, rows: f64) -> TorchTensor {
        let x = self.cast(x, F32);
        let squares = self.of_input(&x, 1.0);
        let scales = self.record(self.empty(rows, F32), Rule::Compute(0.0), &[&squares], &[]);
        drop(squares);
        self.multiply(&x, &scales)
    }

    /// `x * cos + rotate_half(x) * sin`. `angles` stands for both the cosine and the sine table.
    pub fn rotate(&mut self, x: &TorchTensor, angles: &TorchTensor) -> TorchTensor {
        let straight = self.multiply(x, angles);
        let mut turned = self.record(self.empty(x.len, x.width), Rule::Compute(1.5 * x.bytes()), &[x], &[]);
        turned = self.multiply(&turned, angles);
        self.add(&straight, &turned)
    }

    /// A view of part of `x`.
    pub fn slice(&mut self, x: &TorchTensor, len: f64) -> TorchTensor {
        self.record(TorchTensor { len, ..x.clone() }, Rule::Compute(0.0), &[x], &[])
    }

    /// `x.chunk(2)`. The first half's node stands for the one that joins both gradients, and its
    /// temporaries stand for the second half's.
    pub fn halves(&mut self, x: &TorchTensor) -> [TorchTensor; 2] {
        let first = self.record(
            TorchTensor { len: x.len / 2.0, ..x.clone() },
            Rule::Compute(x.bytes() / 2.0),
            &[x],
            &[],
        );
        [first.clone(), self.sink(first)]
    }

    /// The mean cross-entropy of f32 logits.
    pub fn cross_entropy(&mut self, logits: &TorchTensor) -> TorchTensor {
        let log_probabilities = self.of_output(logits, F32);
        self.record(self.empty(1.0, F32), Rule::Compute(0.0), &[&log_probabilities], &[&log_probabilities])
    }
}
