// The mask of attention. The op's `Options` have a `band`, which `Band` in src/compute/tensor/mask.rs works out for
// each piece: row r of the piece meets the indices from r + band.x up to r + band.y.

struct Span {
    start: u32,
    end: u32,
}

// The indices below `count` that any row from `first` to `last` meets. The span may be empty.
fn band_of(first: u32, last: u32, count: u32) -> Span {
    let edges = clamp(vec2(i32(first), i32(last)) + piece.options.band, vec2(0), vec2(i32(count)));
    return Span(u32(edges.x), u32(edges.y));
}

// An index before the start wraps round, and so is past the end too.
fn in_span(span: Span, indices: vec4<u32>) -> vec4<bool> {
    return indices - span.start < vec4(span.end - span.start);
}
