// losses[row] = -weight * log softmax(logits[row])[label]
// d_logits[row, col] = weight * (softmax(logits[row])[col] - (col == label))
// The weight is the scale, or 0 for the last token of a sequence, which has no next one to predict.

{% set REREAD = ["logits"] %}
{% include "common/reduce.wgsl" %}

struct Options {
    scale: f32,
    skip_every: u32,
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, lane: Lane{{ ", @builtin(subgroup_size) size: u32" if SUBGROUPS else "" }}) {
    let skip_every = piece.options.skip_every;
    let skipped = skip_every != 0u && (piece.row_origin + group.y + 1u) % skip_every == 0u;
    let weight = select(piece.options.scale, 0.0, skipped);
    let out_row = own_row(piece.d_logits, group);
    let in_row = own_row(piece.logits, group);
    keep_logits(in_row, lane);
    let label = min(u32(abs(load_labels(own_row(piece.labels, group)).x)), piece.cols - 1u);

    var exps = vec2(FLOOR, 0.0);
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        exps = extend_exps(exps, read_logits(in_row, lane, trip), before(4u * i, piece.cols));
    }
    exps = all_reduce(MERGE_EXPS, lane, exps);
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        let row_logits = read_logits(in_row, lane, trip);
        let one_hot = select(vec4(0.0), vec4(1.0), four_from(4u * i) == vec4(label));
        if is_in_row(i) {
            store_d_logits(out_row + i, weight * (softmax(row_logits, exps, before(4u * i, piece.cols)) - one_hot));
        }
        if i == label / 4u {
            let loss = log(exps.y) + (exps.x - dot(row_logits, one_hot));
            store_losses(own_row(piece.losses, group), vec4(weight * loss, 0.0, 0.0, 0.0));
        }
    }
}
