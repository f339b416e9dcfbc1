// The two small matmuls, through workgroup memory, that tiled attention and its gradients are made of.
//
// The workgroup has ROWS rows of its own, and meets OTHERS rows at a time. Its lanes are 16 down, and 8 or 16 ACROSS.
// Lane (x, y) has the own rows y + 16 i, the other rows x + ACROSS j, and the vec4 columns x + ACROSS col.
// With 16 across a lane has half the sums, for the small register files of Intel's and Apple's GPUs.
//
// Each row has two vectors, side A and side B. The kernel that includes this file says what they are, by defining
// own_vec4(side, z, row, col4), other_vec4(side, z, row, col4), and OWN_SIDES, which is how many of its own it uses.
//
// The other rows pass through workgroup memory in slices of SLICE4 vec4s. With RESIDENT the own rows are staged
// once, whole. That takes more memory than some adapters have, and without it they pass through in slices too.
{% set ACROSS, UNROLLED = (8, 4) if LANES == 128 else (16, 1) %}
{% set OWN, COL4S = ROWS // 16, (VALUE4 + ACROSS - 1) // ACROSS %}
{% set SLICE4 = 16 if RESIDENT and HEAD4 > 8 else ACROSS %}

const RESIDENT = {{ RESIDENT }}u == 1u;
const SLICE4 = {{ SLICE4 }}u;
const ROWS = {{ ROWS }}u;
const OWN = ROWS / 16u;
const ACROSS = LANES / 16u;
const OTHERS = 4u * ACROSS;
const COL4S = (VALUE4 + ACROSS - 1u) / ACROSS;
const PADDED_HEAD4 = (HEAD4 + ACROSS - 1u) / ACROSS * ACROSS;

// For each of a lane's own rows, a value for each of its four other rows.
alias PerPair = array<vec4<f32>, OWN>;
// For each of a lane's vec4 columns, a value in each of its own rows.
alias Sums = array<array<vec4<f32>, OWN>, COL4S>;

// Lines are one vec4 longer than their values, so that lanes reading down a column miss each other's banks.
const OWN_LINE = ACROSS + 1u;
const OTHER_LINE = SLICE4 + 1u;
const RESIDENT_LINE = PADDED_HEAD4 + 1u;

// Weights as [row, x], or without RESIDENT also slices of the own rows, as [row, col4].
var<workgroup> by_own: array<vec4<f32>, ROWS * OWN_LINE>;
var<workgroup> by_other: array<vec4<f32>, OTHERS * OTHER_LINE>;
var<workgroup> resident: array<vec4<f32>, select(1u, OWN_SIDES * ROWS * RESIDENT_LINE, RESIDENT)>;

// A kernel calls this first.
fn stage_resident_rows(z: u32, first_own: u32, lane: u32) {
    for (var line = lane / ACROSS; RESIDENT && line < OWN_SIDES * ROWS; line += 16u) {
        for (var col4 = lane % ACROSS; col4 < PADDED_HEAD4; col4 += ACROSS) {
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

// The lane's four other rows.
fn others_of(first_other: u32, lane: u32) -> vec4<u32> {
    return first_other + lane % ACROSS + ACROSS * four_from(0u);
}

// The vec4 `step` of a slice of an own row.
fn staged_own(side: u32, row: u32, slice: u32, step: u32) -> vec4<f32> {
    if RESIDENT {
        return resident[(side * ROWS + row) * RESIDENT_LINE + slice + step];
    }
    return by_own[row * OWN_LINE + step];
}

// The vec4 `col4` of a slice of four other rows, which are ACROSS apart.
fn four_others(first: u32, col4: u32) -> mat4x4<f32> {
    let at = first * OTHER_LINE + col4;
    const STEP = ACROSS * OTHER_LINE;
    return mat4x4(by_other[at], by_other[at + STEP], by_other[at + 2u * STEP], by_other[at + 3u * STEP]);
}

// The dot products of the lane's own rows with its other rows.
fn dot_products(side: u32, z: u32, first_own: u32, first_other: u32, lane: u32) -> PerPair {
    let x = lane % ACROSS;
    let y = lane / ACROSS;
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
        for (var step = 0u; step < min(SLICE4, vec4s(piece.cols) - slice); step += {{ UNROLLED }}u) {
{% for n in range(UNROLLED) %}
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
fn add_weighted_column(so_far: PerPair, col4: u32, first_other: u32, lane: u32) -> PerPair {
    var sums = so_far;
    // With a constant end, Intel's compiler unrolls the loop and keeps all of its addresses in registers.
    let owners = select(min(ACROSS, piece.depth - first_other), ACROSS, ACROSS == 8u);
    for (var owner = 0u; owner < owners; owner++) {
        let others = four_others(owner, col4);
{% for i in range(OWN) %}
        sums[{{ i }}] = accumulate(sums[{{ i }}], by_own[(lane / ACROSS + {{ 16 * i }}u) * OWN_LINE + owner], others);
{% endfor %}
    }
    return sums;
}

// sums += weights . others
fn add_weighted_rows(sums: ptr<function, Sums>, weights: PerPair, side: u32, z: u32, first_other: u32, lane: u32) {
    // The lane shares its weights with the others that have the same own rows.
    workgroupBarrier();
{% for i in range(OWN) %}
    by_own[(lane / ACROSS + {{ 16 * i }}u) * OWN_LINE + lane % ACROSS] = weights[{{ i }}];
{% endfor %}
{% for slice in range(0, VALUE4, SLICE4) %}
{% if not loop.first %}
    workgroupBarrier();
{% endif %}
    stage_others(side, z, first_other, {{ slice }}u, lane);
    workgroupBarrier();
{% for col in range(slice // ACROSS, [(slice + SLICE4) // ACROSS, COL4S] | min) %}
    (*sums)[{{ col }}] = add_weighted_column((*sums)[{{ col }}], lane % ACROSS + {{ ACROSS * col - slice }}u, first_other, lane);
{% endfor %}
{% endfor %}
}
