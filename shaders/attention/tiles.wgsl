// The two small matmuls, through workgroup memory, that tiled attention and its gradients are made of.
//
// The workgroup has ROWS rows of its own, and meets 32 other rows at a time. Its lanes are 8 across and 16 down.
// Lane (x, y) has the own rows y + 16 i, the other rows x + 8 j, and the vec4 columns x + 8 col.
//
// Each row has two vectors, side A and side B. The kernel that includes this file says what they are, by defining
// own_vec4(side, z, row, col4), other_vec4(side, z, row, col4), and OWN_SIDES, which is how many of its own it uses.
//
// The other rows pass through workgroup memory in slices of SLICE4 vec4s. With RESIDENT the own rows are staged
// once, whole. That takes more memory than some adapters have, and without it they pass through in slices too.
{% set OWN, COL4S = ROWS // 16, (HEAD4 + 7) // 8 %}
{% set SLICE4 = 16 if RESIDENT and HEAD4 > 8 else 8 %}

const RESIDENT = {{ RESIDENT }}u == 1u;
const SLICE4 = {{ SLICE4 }}u;
const ROWS = {{ ROWS }}u;
const OWN = ROWS / 16u;
const COL4S = (HEAD4 + 7u) / 8u;

// For each of a lane's own rows, a value for each of its four other rows.
alias PerPair = array<vec4<f32>, OWN>;
// For each of a lane's vec4 columns, a value in each of its own rows.
alias Sums = array<array<vec4<f32>, OWN>, COL4S>;

// Lines are one vec4 longer than their values, so that lanes reading down a column miss each other's banks.
const OWN_LINE = 8u + 1u;
const OTHER_LINE = SLICE4 + 1u;
const RESIDENT_LINE = 8u * COL4S + 1u;

// Weights as [row, 8 lanes], or without RESIDENT also slices of the own rows, as [row, col4].
var<workgroup> by_own: array<vec4<f32>, ROWS * OWN_LINE>;
var<workgroup> by_other: array<vec4<f32>, 32u * OTHER_LINE>;
var<workgroup> resident: array<vec4<f32>, select(1u, OWN_SIDES * ROWS * RESIDENT_LINE, RESIDENT)>;

// A kernel calls this first.
fn stage_resident_rows(z: u32, first_own: u32, lane: u32) {
    for (var line = lane / 8u; RESIDENT && line < OWN_SIDES * ROWS; line += 16u) {
        for (var col4 = lane % 8u; col4 < 8u * COL4S; col4 += 8u) {
            resident[line * RESIDENT_LINE + col4] = own_vec4(line / ROWS, z, first_own + line % ROWS, col4);
        }
    }
}

fn stage_others(side: u32, z: u32, first_other: u32, slice: u32, lane: u32) {
{% for turn in range(SLICE4 // 4) %}
    let row_{{ turn }} = lane / SLICE4 + {{ turn }}u * (LANES / SLICE4);
    by_other[row_{{ turn }} * OTHER_LINE + lane % SLICE4] = other_vec4(side, z, first_other + row_{{ turn }}, slice + lane % SLICE4);
{% endfor %}
}

// The vec4 `step` of a slice of an own row.
fn staged_own(side: u32, row: u32, slice: u32, step: u32) -> vec4<f32> {
    if RESIDENT {
        return resident[(side * ROWS + row) * RESIDENT_LINE + slice + step];
    }
    return by_own[row * OWN_LINE + step];
}

// The vec4 `col4` of a slice of four other rows, which are eight apart.
fn four_others(first: u32, col4: u32) -> mat4x4<f32> {
    let at = first * OTHER_LINE + col4;
    const STEP = 8u * OTHER_LINE;
    return mat4x4(by_other[at], by_other[at + STEP], by_other[at + 2u * STEP], by_other[at + 3u * STEP]);
}

// The dot products of the lane's own rows with its other rows.
fn dot_products(side: u32, z: u32, first_own: u32, first_other: u32, lane: u32) -> PerPair {
    let x = lane % 8u;
    let y = lane / 8u;
    var products = PerPair();
    for (var slice = 0u; slice < vec4s(piece.cols); slice += SLICE4) {
        workgroupBarrier();
        stage_others(side, z, first_other, slice, lane);
        if !RESIDENT {
{% for row in range(0, ROWS, 16) %}
            by_own[(y + {{ row }}u) * OWN_LINE + x] = own_vec4(side, z, first_own + y + {{ row }}u, slice + x);
{% endfor %}
        }
        workgroupBarrier();
        for (var step = 0u; step < min(SLICE4, vec4s(piece.cols) - slice); step += 4u) {
{% for n in range(4) %}
            let others_{{ n }} = transpose(four_others(x, step + {{ n }}u));
{% for i in range(OWN) %}
            products[{{ i }}] = accumulate(products[{{ i }}], staged_own(side, y + {{ 16 * i }}u, slice, step + {{ n }}u), others_{{ n }});
{% endfor %}
{% endfor %}
        }
    }
    return products;
}

// Adds one vec4 column of the staged other rows, by their weights, to each of the lane's own rows.
fn add_weighted_column(so_far: PerPair, col4: u32, lane: u32) -> PerPair {
    var sums = so_far;
    for (var owner = 0u; owner < 8u; owner++) {
        let others = four_others(owner, col4);
{% for i in range(OWN) %}
        sums[{{ i }}] = accumulate(sums[{{ i }}], by_own[(lane / 8u + {{ 16 * i }}u) * OWN_LINE + owner], others);
{% endfor %}
    }
    return sums;
}

// sums += weights . others
fn add_weighted_rows(sums: ptr<function, Sums>, weights: PerPair, side: u32, z: u32, first_other: u32, lane: u32) {
    // The lane shares its weights with the seven others that have the same own rows.
    workgroupBarrier();
{% for i in range(OWN) %}
    by_own[(lane / 8u + {{ 16 * i }}u) * OWN_LINE + lane % 8u] = weights[{{ i }}];
{% endfor %}
{% for slice in range(0, HEAD4, SLICE4) %}
{% if not loop.first %}
    workgroupBarrier();
{% endif %}
    stage_others(side, z, first_other, {{ slice }}u, lane);
    workgroupBarrier();
{% for col in range(slice // 8, [(slice + SLICE4) // 8, COL4S] | min) %}
    (*sums)[{{ col }}] = add_weighted_column((*sums)[{{ col }}], lane % 8u + {{ 8 * col - slice }}u, lane);
{% endfor %}
{% endfor %}
}
