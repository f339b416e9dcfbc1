// What a norm and its gradient share: finding the mean and the spread of a row of `x`.
// With CENTERED it is LayerNorm; without, RMSNorm, whose mean is taken as 0.

struct Options {
    eps: f32,
    weight_offset: f32,
}

struct Spread {
    pivot: f32, // one of the row's values: a large mean then costs no precision
    mean: f32, // less the pivot
    inverse_deviation: f32,
}

fn spread_of(x_row: u32, lane: Lane) -> Spread {
    let eps = piece.options.eps;
    var spread = Spread();
{% if CENTERED %}
    spread.pivot = load_x(x_row).x;
    var sum = vec4(0.0);
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        sum += unpadded(read_x(x_row, lane, trip) - spread.pivot, i);
    }
    spread.mean = all_reduce(ADD, lane, vec2(sum_of(sum), 0.0)).x / f32(piece.cols);
{% endif %}
    var squares = vec4(0.0);
    for (var trip = 0u; has_trip(lane, trip, piece.cols); trip++) {
        let i = index_of(lane, trip);
        let deviation = unpadded((read_x(x_row, lane, trip) - spread.pivot) - spread.mean, i);
        squares = fma(deviation, deviation, squares);
    }
    spread.inverse_deviation = inverseSqrt(all_reduce(ADD, lane, vec2(sum_of(squares), 0.0)).x / f32(piece.cols) + eps);
    return spread;
}

fn normalised(x_row: u32, lane: Lane, trip: u32, spread: Spread) -> vec4<f32> {
    let centered = (read_x(x_row, lane, trip) - spread.pivot) - spread.mean;
    return unpadded(centered * spread.inverse_deviation, index_of(lane, trip));
}

// Gemma stores each weight minus one, and the offset puts that back.
fn gain(i: u32) -> vec4<f32> {
    return load_weight(piece.weight.start + within_row(i)) + piece.options.weight_offset;
}
