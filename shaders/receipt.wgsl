// Ends every submit. Some drivers drop work and report success; the count then falls behind the host's.

@group(0) @binding(1) var<storage, read_write> submits: u32;

@compute @workgroup_size(1)
fn main() {
    submits += 1u;
}
