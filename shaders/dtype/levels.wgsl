// The levels that several block formats share, where those are not the quants themselves.

// The levels of IQ4_NL and IQ4_XS, plus 128. The table of those is in the bytes of four words.
fn uneven_levels(chunk: Chunk, which: u32) -> vec4<u32> {
    let quants = bytes_of(quants_of(chunk, which, 4u));
    let is_odd = (quants & vec4(4u)) != vec4(0u);
    let below_zero = select(vec4(0x3f2d1801u), vec4(0x766a5d4fu), is_odd);
    let above_zero = select(vec4(0xa6998d81u), vec4(0xf1d9c5b5u), is_odd);
    return (select(below_zero, above_zero, quants >= vec4(8u)) >> (quants % 4u * 8u)) & vec4(255u);
}

// Twice the magnitudes of four floats of 4 bits, byte by byte: 0, 1, 2, 3, 4, 6, 8 or 12.
fn doubled_fp4(quants: u32) -> u32 {
    let from_four = (quants >> 2u) & 0x01010101u;
    let is_seven = from_four & (quants >> 1u) & quants;
    return (quants & 0x07070707u) + (quants & (from_four * 3u)) + 2u * is_seven;
}

fn fp4_levels(chunk: Chunk, which: u32) -> u32 {
    let quants = quants_of(chunk, which, 4u);
    let negative = (quants >> 3u) & 0x01010101u;
    // A byte is negated as 128 less its magnitude, which borrows nothing, with its top bit flipped.
    return ((doubled_fp4(quants) ^ (negative * 127u)) + negative) ^ (negative << 7u);
}

// The same levels as floats.
fn fp4_values(chunk: Chunk, which: u32) -> vec4<f32> {
    let quants = quants_of(chunk, which, 4u);
    let sizes = bitcast<vec4<u32>>(vec4<f32>(bytes_of(doubled_fp4(quants))));
    return bitcast<vec4<f32>>(sizes | ((vec4(quants) << vec4(28u, 20u, 12u, 4u)) & vec4(0x80000000u)));
}

// Negates those of four bytes whose bits are set in `signs`. None of them is zero, so nothing carries.
fn with_signs(sizes: u32, signs: u32) -> u32 {
    let negative = ((signs & 15u) * 0x00204081u) & 0x01010101u;
    return (sizes ^ ((negative << 8u) - negative)) + negative;
}

// The signs of a chunk's vec4 number `which`, given the seven that are stored for it and its neighbour.
fn signs_of(seven: u32, which: u32) -> u32 {
    return ((seven & 127u) | (countOneBits(seven & 127u) << 7u)) >> (which % 2u * 4u);
}

// The levels of IQ1_S and IQ1_M are eighths above -2, and are shifted up or down by one.
fn shifted(levels: u32, is_lowered: bool) -> u32 {
    return levels + select(0x01010101u, 0xfefefeffu, is_lowered);
}

// The factors of IQ2_S and IQ2_XS, given the word that has the chunk's two scales of 4 bits.
fn iq2_factors(chunk: Chunk, scales: u32, half: u32) -> vec2<f32> {
    let block = chunk.number / 8u;
    let scale = odd(scales, (2u * block + 2u + chunk.number) % 4u * 8u + 4u * half, 4u);
    return vec2(half_of(chunk.header.x, block) * 0.125 * scale, 0.0);
}

// 2 n + 1, for the number n in these bits of a word.
fn odd(word: u32, first: u32, count: u32) -> f32 {
    return f32(2u * extractBits(word, first, count) + 1u);
}
