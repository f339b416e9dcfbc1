// The number of the query head that the grid's layer `z` has. The op's `Options` have `first_head` and `group_size`.
fn head_of(z: u32) -> u32 {
    return piece.options.first_head + dot(outer_index(z), vec3(0u, piece.options.group_size, 1u));
}
