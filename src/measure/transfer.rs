//! Moving tensors' values between the host and their shards.

use super::Runner;
use crate::gpu::{Command, SCRATCH_BYTES};
use crate::graph::{Contents, Span, TensorId, VEC4_BYTES};
use crate::kernels::memory::LANES;
use crate::reference::Matrix;
use crate::status::Fault;

impl Runner {
    /// Writes the tensors whose values are given. Their padding keeps its noise.
    pub(super) fn upload_given_values(&self) -> Result<(), Fault> {
        let (graph, layout) = (&self.plan.graph, &self.plan.layout);
        for (id, tensor) in graph.tensors.iter().enumerate() {
            let Contents::Values(values) = &tensor.contents else { continue };
            let (id, row_bytes) = (TensorId(id), tensor.row_bytes());
            let mut rows = values.chunks(tensor.cols() as usize);
            for shard in 0..layout.shards(id).count() as usize {
                let buffer = &self.memory.buffers[layout.buffer_of(id, shard)];
                for (index, row) in (0..layout.shards(id).bytes(shard) / row_bytes).zip(&mut rows) {
                    self.memory.session.device.write(buffer, index * row_bytes, bytemuck::cast_slice(row))?;
                }
            }
        }
        Ok(())
    }

    /// Reads a box of a tensor that has a single index in all but its last two dimensions.
    pub fn read(&self, tensor: TensorId, spans: &[Span]) -> Result<Matrix, Fault> {
        let shards = self.plan.layout.shards(tensor);
        let row_dimension = spans.len() - 2;
        let (rows, cols) = (spans[row_dimension], spans[row_dimension + 1]);
        let width_vec4s = cols.end.div_ceil(4) - cols.start / 4;

        let mut values = Vec::with_capacity((rows.len() * cols.len()) as usize);
        let mut corner: Vec<u64> = spans.iter().map(|span| span.start).collect();
        for rows in rows.split_every(shards.period(row_dimension)) {
            corner[row_dimension] = rows.start;
            let location = shards.locate(&corner);
            let buffer = &self.memory.buffers[self.plan.layout.buffer_of(tensor, location.shard)];
            for part in Span::new(0, rows.len() * width_vec4s).split_every(SCRATCH_BYTES / VEC4_BYTES) {
                // `Box` in shaders/memory/gather.wgsl.
                let params = [
                    location.offset_vec4s,
                    shards.stride_vec4s(row_dimension),
                    width_vec4s,
                    part.start,
                    part.len(),
                ];
                let gather = Command {
                    pipeline: &self.gather,
                    params: bytemuck::bytes_of(&params.map(|value| value as u32)).to_vec(),
                    buffers: vec![self.memory.session.device.scratch(), buffer],
                    grid: [(part.len() as u32).div_ceil(LANES), 1, 1],
                };
                let words = self.memory.session.read(&[gather], 4 * part.len() as usize)?;
                let wanted = cols.start % 4..cols.start % 4 + cols.len();
                let positions = (0..4 * width_vec4s).cycle().skip((4 * (part.start % width_vec4s)) as usize);
                let inside = words.into_iter().zip(positions).filter(|(_, at)| wanted.contains(at));
                values.extend(inside.map(|(bits, _)| f32::from_bits(bits)));
            }
        }
        Ok(Matrix { cols: cols.len() as usize, values })
    }
}
