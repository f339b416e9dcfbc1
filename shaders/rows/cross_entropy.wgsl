// losses[row] = -weight * log softmax(logits[row])[label]
// d_logits[row, col] = weight * (softmax(logits[row])[col] - (col == label))
// The weight is the scale, or 0 for the last token of a sequence, which has no next one to predict.

{% include "rows/reduce.wgsl" %}

@group(0) @binding(1) var<storage, read_write> losses: array<vec4<f32>>;
@group(0) @binding(2) var<storage, read_write> d_logits: array<Stored>;
@group(0) @binding(3) var<storage, read> logits: array<Stored>;
@group(0) @binding(4) var<storage, read> labels: array<vec4<f32>>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let skip_every = piece.counts.x;
    let skipped = skip_every != 0u && (piece.row_origin + group.y + 1u) % skip_every == 0u;
    let weight = select(piece.scale, 0.0, skipped);
    let out_row = own_row(1u, group);
    let in_row = own_row(2u, group);
    let label = min(u32(abs(labels[own_row(3u, group)].x)), piece.cols - 1u);

    var exps = vec2(FLOOR, 0.0);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        exps = extend_exps(exps, widen(logits[in_row + i]), i, piece.cols);
    }
    exps = all_merge_exps(lane, exps);
    for (var i = lane.index; i < vec4s(piece.cols); i += LANES) {
        let row_logits = widen(logits[in_row + i]);
        let one_hot = select(vec4(0.0), vec4(1.0), 4u * i + vec4(0u, 1u, 2u, 3u) == vec4(label));
        d_logits[out_row + i] = narrow(weight * (softmax(row_logits, exps, i, piece.cols) - one_hot));
        if i == label / 4u {
            losses[own_row(0u, group)] = vec4(weight * (log(exps.y) + (exps.x - dot(row_logits, one_hot))), 0.0, 0.0, 0.0);
        }
    }
}
