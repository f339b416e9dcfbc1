//! Adding each op to a graph: the shapes of its results, and the loops that index its operands.

use super::Dim::{self, Whole};
use super::{Dtype, Graph, Lookup, Loop, Map, Masking, Matmul, Norm, Op, Operand, Rotary, TensorId};

const BATCH: Dim = Dim::By(Loop::Batch);
const ROW: Dim = Dim::By(Loop::Row);
const COL: Dim = Dim::By(Loop::Col);
const DEPTH: Dim = Dim::By(Loop::Depth);

/// A tensor as one matrix of all its rows.
fn flat(tensor: TensorId, rows: Dim, cols: Dim) -> Operand {
    Operand { tensor, dims: vec![rows, cols] }
}

fn all_flat(tensors: &[TensorId]) -> Vec<Operand> {
    tensors.iter().map(|&tensor| flat(tensor, ROW, COL)).collect()
}

impl Graph {
    pub fn map(&mut self, name: &str, map: Map, inputs: &[TensorId]) -> TensorId {
        let [out] = self.map_to(name, map, inputs);
        out
    }

    pub(super) fn map_to<const N: usize>(
        &mut self,
        name: &str,
        map: Map,
        inputs: &[TensorId],
    ) -> [TensorId; N] {
        let outputs = self.results_like(name, inputs[0]);
        self.push(Op::Map(map), all_flat(&outputs), all_flat(inputs));
        outputs
    }

    pub(super) fn update(&mut self, map: Map, updated: &[TensorId], gradient: TensorId) {
        self.push(Op::Map(map), all_flat(updated), all_flat(&[gradient]));
    }

    /// `inputs` are `a`, `b`, and then `bias` and `gate` if `matmul` has them.
    pub fn matmul(&mut self, name: &str, matmul: Matmul, inputs: &[TensorId]) -> TensorId {
        let (a, b) = (&self[inputs[0]], &self[inputs[1]]);
        let b_rows = if b.is_by_head() { b.shape[3] } else { b.rows() };
        let mut shape = match (matmul.transposed_a, a.is_by_head()) {
            (false, _) => a.shape[..a.shape.len() - 1].to_vec(),
            (true, true) => [&a.shape[..3], &[a.cols()]].concat(),
            (true, false) => vec![a.cols()],
        };
        shape.push(if matmul.transposed_b { b_rows } else { b.cols() });
        let out = self.result(name, shape);

        let a_dims = if matmul.transposed_a { (DEPTH, ROW) } else { (ROW, DEPTH) };
        let b_dims = if matmul.transposed_b { (COL, DEPTH) } else { (DEPTH, COL) };
        let dims = [a_dims, b_dims, (Whole, COL), (ROW, COL)];
        let inputs = inputs.iter().zip(dims).map(|(&id, (rows, cols))| self.matrices(id, rows, cols));
        self.push(Op::Matmul(matmul), vec![self.matrices(out, ROW, COL)], inputs.collect());
        out
    }

    /// `scores` is by head, and `key_lengths` is `[batch, 1]`.
    pub fn softmax(&mut self, causal: bool, scores: TensorId, key_lengths: TensorId) -> TensorId {
        let [out] = self.results_like("probabilities", scores);
        let inputs = vec![self.matrices(scores, ROW, COL), flat(key_lengths, BATCH, Whole)];
        self.push(Op::Softmax { causal }, vec![self.matrices(out, ROW, COL)], inputs);
        out
    }

    pub(super) fn softmax_backward(&mut self, d_out: TensorId, out: TensorId) -> TensorId {
        let [d_scores] = self.results_like("d_scores", out);
        self.push(Op::SoftmaxBackward, all_flat(&[d_scores]), all_flat(&[d_out, out]));
        d_scores
    }

    /// `inputs` are `q`, `k` and `v` by head, with a group of one for the last two, and `key_lengths`.
    pub fn attention(&mut self, masking: Masking, inputs: [TensorId; 4]) -> TensorId {
        let [out] = self.results_like("attended", inputs[0]);
        let stats = self.result_as(Dtype::F32, "softmax_stats", [&self[out].shape[..4], &[2]].concat());
        let outputs = vec![self.matrices(out, ROW, COL), self.matrices(stats, ROW, Whole)];
        self.push(Op::Attention(masking), outputs, self.attention_inputs(inputs, ROW, DEPTH));
        out
    }

    /// The gradients of `q`, `k` and `v`; the last two are still by query head.
    pub(super) fn attention_backward(
        &mut self,
        masking: Masking,
        inputs: [TensorId; 4],
        [d_out, out, stats]: [TensorId; 3],
    ) -> [TensorId; 3] {
        let terms = self.result_as(Dtype::F32, "attention_terms", [&self[out].shape[..4], &[3]].concat());
        let of_terms = [all_flat(&[d_out, out]), vec![flat(stats, ROW, Whole)]].concat();
        self.push(Op::AttentionTerms, vec![flat(terms, ROW, Whole)], of_terms);

        let [of_queries, of_keys] =
            [false, true].map(|keys| self.attention_gradients(masking, keys, inputs, [d_out, terms]));
        [of_queries[0], of_keys[0], of_keys[1]]
    }

    /// The gradient of `q`, or with `keys` those of `k` and `v`.
    pub fn attention_gradients(
        &mut self,
        masking: Masking,
        keys: bool,
        inputs: [TensorId; 4],
        [d_out, terms]: [TensorId; 2],
    ) -> Vec<TensorId> {
        let (query, key, names) =
            if keys { (DEPTH, ROW, &["d_k", "d_v"][..]) } else { (ROW, DEPTH, &["d_q"][..]) };
        let gradients: Vec<_> =
            names.iter().map(|name| self.result(name, self[d_out].shape.clone())).collect();
        let mut inputs = self.attention_inputs(inputs, query, key);
        inputs.extend([self.matrices(d_out, query, COL), self.matrices(terms, query, Whole)]);
        let outputs = gradients.iter().map(|&id| self.matrices(id, ROW, COL)).collect();
        self.push(Op::AttentionBackward { masking, keys }, outputs, inputs);
        gradients
    }

    fn attention_inputs(&self, [q, k, v, key_lengths]: [TensorId; 4], query: Dim, key: Dim) -> Vec<Operand> {
        let by_head = [(q, query), (k, key), (v, key)].map(|(id, rows)| self.matrices(id, rows, COL));
        by_head.into_iter().chain([flat(key_lengths, BATCH, Whole)]).collect()
    }

    /// `parameters` are the weight, and for LayerNorm the bias.
    pub fn norm(&mut self, norm: Norm, x: TensorId, parameters: &[TensorId]) -> TensorId {
        let [out] = self.results_like("normed", x);
        let parameters = parameters.iter().map(|&id| flat(id, Whole, COL));
        self.push(
            Op::Norm(norm),
            all_flat(&[out]),
            [flat(x, ROW, COL)].into_iter().chain(parameters).collect(),
        );
        out
    }

    /// The gradient of `x`, and the terms whose sum over the rows is that of `weight`.
    pub(super) fn norm_backward(&mut self, norm: Norm, [d_out, x, weight]: [TensorId; 3]) -> [TensorId; 2] {
        let outputs = self.results_like("d_norm", x);
        let inputs = [all_flat(&[d_out, x]), vec![flat(weight, Whole, COL)]].concat();
        self.push(Op::NormBackward(norm), all_flat(&outputs), inputs);
        outputs
    }

    /// The mean loss times `scale`, and its gradient for `logits`. `labels` has one id for each of their rows.
    pub fn cross_entropy(
        &mut self,
        [logits, labels]: [TensorId; 2],
        scale: f32,
        skip_every: u64,
    ) -> [TensorId; 2] {
        let rows = self[logits].rows();
        let counted = rows - rows.checked_div(skip_every).unwrap_or(0);
        let op = Op::CrossEntropy { scale: scale / counted.max(1) as f32, skip_every };
        let (losses, [d_logits]) =
            (self.result_as(Dtype::F32, "losses", vec![rows, 1]), self.results_like("d_logits", logits));
        let operands = |narrow, wide| [flat(narrow, ROW, Whole), flat(wide, ROW, COL)];
        let [labels, logits] = operands(labels, logits);
        self.push(op, operands(losses, d_logits).into(), vec![logits, labels]);
        [self.sum_rows(losses), d_logits]
    }

    /// From `[batch, seq, width]` to `[batch, kv_heads, group, seq, head]`.
    pub fn split_heads(
        &mut self,
        x: TensorId,
        kv_heads: u64,
        group: u64,
        rotary: Option<Rotary>,
    ) -> TensorId {
        let shape = &self[x].shape;
        let out =
            self.result("by_head", vec![shape[0], kv_heads, group, shape[1], shape[2] / (kv_heads * group)]);
        let tokens = Operand { tensor: x, dims: vec![BATCH, ROW, Dim::Heads] };
        self.push(Op::Heads { merge: false, rotary }, vec![self.matrices(out, ROW, COL)], vec![tokens]);
        out
    }

    pub fn merge_heads(&mut self, x: TensorId, rotary: Option<Rotary>) -> TensorId {
        let shape = &self[x].shape;
        let out = self.result("by_token", vec![shape[0], shape[3], shape[1] * shape[2] * shape[4]]);
        let tokens = Operand { tensor: out, dims: vec![BATCH, ROW, Dim::Heads] };
        self.push(Op::Heads { merge: true, rotary }, vec![tokens], vec![self.matrices(x, ROW, COL)]);
        out
    }

    /// A row of `table` for each of `tokens`, which are the leading dimensions of the result.
    pub fn embed(
        &mut self,
        lookup: Lookup,
        table: TensorId,
        ids: Option<TensorId>,
        tokens: &[u64],
    ) -> TensorId {
        let out = self.result("embedded", [tokens, &[self[table].cols()]].concat());
        let inputs = [flat(table, DEPTH, COL)].into_iter().chain(ids.map(|ids| flat(ids, ROW, Whole)));
        self.push(Op::Embed(lookup), all_flat(&[out]), inputs.collect());
        out
    }

    pub(super) fn embed_backward(
        &mut self,
        lookup: Lookup,
        table: TensorId,
        ids: Option<TensorId>,
        d_out: TensorId,
    ) -> TensorId {
        let [d_table] = self.results_like("d_table", table);
        let inputs = [flat(d_out, DEPTH, COL)].into_iter().chain(ids.map(|ids| flat(ids, DEPTH, Whole)));
        self.push(Op::EmbedBackward(lookup), all_flat(&[d_table]), inputs.collect());
        d_table
    }

    pub(super) fn sum_rows(&mut self, x: TensorId) -> TensorId {
        let out = self.result_as(self[x].dtype, "row_sum", vec![1, self[x].cols()]);
        self.push(Op::Sum, vec![flat(out, Whole, COL)], vec![flat(x, DEPTH, COL)]);
        out
    }

    /// From a tensor by query head to one by KV head.
    pub(super) fn sum_groups(&mut self, x: TensorId) -> TensorId {
        let mut shape = self[x].shape.clone();
        if std::mem::replace(&mut shape[2], 1) == 1 {
            return x;
        }
        let (out, mut input) = (self.result("group_sum", shape), self.matrices(x, ROW, COL));
        input.dims[2] = DEPTH;
        self.push(Op::Sum, vec![self.matrices(out, ROW, COL)], vec![input]);
        out
    }

    fn results_like<const N: usize>(&mut self, name: &str, like: TensorId) -> [TensorId; N] {
        std::array::from_fn(|_| self.result(name, self[like].shape.clone()))
    }

    /// A tensor by head as a stack of matrices, in which a dimension of length one serves every index of
    /// its loop; any other tensor as one matrix.
    fn matrices(&self, tensor: TensorId, rows: Dim, cols: Dim) -> Operand {
        if !self[tensor].is_by_head() {
            return flat(tensor, rows, cols);
        }
        let outer = Loop::OUTER.iter().zip(&self[tensor].shape);
        let outer = outer.map(|(&axis, &length)| if length == 1 { Whole } else { Dim::By(axis) });
        Operand { tensor, dims: outer.chain([rows, cols]).collect() }
    }
}
