// packed[i] = data[row, col], for `count` items of a strided box from its `first` on, ready to read back

struct Box {
    start: u32, // all in pairs of words
    row_stride: u32,
    width: u32,
    first: u32,
    count: u32,
}

@group(0) @binding(0) var<uniform> box: Box;
@group(0) @binding(1) var<storage, read_write> packed: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read> data: array<vec2<u32>>;

@compute @workgroup_size({{ LANES }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < box.count {
        let index = box.first + id.x;
        packed[id.x] = data[box.start + index / box.width * box.row_stride + index % box.width];
    }
}
