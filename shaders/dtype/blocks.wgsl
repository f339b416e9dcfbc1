// What the codecs of the block formats share. src/compute/tensor/blocks/ describes the packs that they are stored in.
// Each of those codecs defines these, under its own type's name:
//   header_words(number), up to three words in a pack's plane of headers that chunk `number` needs
//   levels(chunk, which), one of a chunk's eight vec4s as the signed bytes of a word
//   factors(chunk, half), the scale and the offset that turn the levels of half a chunk into its values
//   decode_wide(chunk, which), the values of that vec4
//   seeded(bits, words, exponent), which turns random bits into the given words of a plane of headers. The
//     values then have about the size of an f32 with that exponent. Like `pack`, it uses only integers.

// 32 values as they were loaded. Nothing has been done to the words yet, so a kernel can prefetch them.
struct Chunk {
    low: vec4<u32>, // from the first plane
    more: vec4<u32>, // from the second plane or, in an 8-bit format, the last 16 quants
    header: vec4<u32>,
    number: u32, // within the pack
}

// Word `i % 4`. FXC can miscompile `words[i]`, and other compilers may put the vector in memory for it.
fn pick(words: vec4<u32>, i: u32) -> u32 {
    let pair = select(words.xy, words.zw, (i & 2u) != 0u);
    return select(pair.x, pair.y, (i & 1u) != 0u);
}

fn bytes_of(word: u32) -> vec4<u32> {
    return (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u);
}

fn word_of_bytes(bytes: vec4<u32>) -> u32 {
    return dot(bytes, vec4(1u, 0x100u, 0x10000u, 0x1000000u));
}

// The quants of a chunk's vec4 number `which` as the bytes of a word, in a format of 4, 5 or 6 bits.
fn quants_of(chunk: Chunk, which: u32, bits: u32) -> u32 {
    let low = (pick(chunk.low, which) >> (which & 4u)) & 0x0f0f0f0fu;
    let fifth = select(0u, (chunk.more.x >> which) & 0x01010101u, bits > 4u);
    let sixth = select(0u, (chunk.more.y >> which) & 0x01010101u, bits > 5u);
    return low | (fifth << 4u) | (sixth << 5u);
}

// The same in a format of 2 or 3 bits.
fn small_quants_of(chunk: Chunk, which: u32, bits: u32) -> u32 {
    let low = (pick(chunk.low, which / 4u) >> (which % 4u * 2u)) & 0x03030303u;
    return low | select(0u, ((chunk.more.x >> which) & 0x01010101u) << 2u, bits > 2u);
}

// Byte `i % 4` of a word.
fn byte_of(word: u32, i: u32) -> u32 {
    return (word >> (i % 4u * 8u)) & 255u;
}

// The f16 in the low half of a word if `i` is even, and otherwise the one in its high half.
fn half_of(word: u32, i: u32) -> f32 {
    return unpack2x16float(word >> (i % 2u * 16u)).x;
}

// The factors of scale * (level - zero).
fn centered(scale: f32, zero: f32) -> vec2<f32> {
    return vec2(scale, -zero * scale);
}

fn scaled(levels: vec4<u32>, factors: vec2<f32>) -> vec4<f32> {
    return fma(vec4<f32>(levels), vec4(factors.x), vec4(factors.y));
}

fn scaled_signed(levels: u32, scale: f32) -> vec4<f32> {
    return scaled(bytes_of(levels ^ 0x80808080u), centered(scale, 128.0));
}

// Pairs of normal f16s with random signs and mantissas, which are `halvings` times half the size of the values.
fn seeded_halves(bits: vec4<u32>, exponent: u32, halvings: vec2<u32>) -> vec4<u32> {
    let exponents = max(vec2(exponent), halvings + 113u) - halvings - 112u;
    return (bits & vec4(0x83ff83ffu)) | vec4((exponents.x << 10u) | (exponents.y << 26u));
}

// Headers of `period` halves of words, in which the one numbered `at` is an f16. The others have the bits in `mask`.
fn seeded_header(bits: vec4<u32>, words: vec4<u32>, halves: vec4<u32>, period: u32, at: u32, mask: u32) -> vec4<u32> {
    let low = select(vec4(0u), vec4(0xffffu), 2u * words % period == vec4(at));
    let is_f16 = low | select(vec4(0u), vec4(0xffff0000u), (2u * words + 1u) % period == vec4(at));
    return (halves & is_f16) | (bits & vec4(mask) & ~is_f16);
}

// The factors of Q4_K and Q5_K. A header has two f16s, and then a scale and a minimum of 6 bits for each of 8 chunks.
fn k_factors(chunk: Chunk) -> vec2<f32> {
    let bytes = chunk.header.yzw >> vec3(chunk.number % 4u * 8u);
    let later = (vec2(bytes.z, bytes.z >> 4u) & vec2(15u)) | ((bytes.xy >> vec2(2u)) & vec2(48u));
    let factors = unpack2x16float(chunk.header.x) * vec2<f32>(select(bytes.xy & vec2(63u), later, (chunk.number & 4u) != 0u));
    return vec2(factors.x, -factors.y);
}

// The scales are kept below 8, so that the f16s need not be subnormal.
fn seeded_k_header(bits: vec4<u32>, exponent: u32, halvings: u32) -> vec4<u32> {
    return vec4(seeded_halves(bits, exponent, vec2(halvings, 3u)).x, bits.yzw & vec3(0x07070707u, 0x07070707u, 0x77777777u));
}
