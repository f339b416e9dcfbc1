//! Moving tensors' values between the host and their shards.

use super::Runner;
use crate::gpu::{Command, SCRATCH_BYTES};
use crate::kernels::memory::LANES;
use crate::reference::Matrix;
use crate::status::Fault;
use crate::tensor::{Contents, Span, TensorId};

/// The unit that `gather` moves. The blocks of every dtype are made of whole pairs of words.
const PAIR_BYTES: u64 = 8;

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

    /// Reads all of a tensor.
    pub fn read_whole(&self, id: TensorId) -> Result<Matrix, Fault> {
        let tensor = &self.plan.graph[id];
        self.read(id, &[Span::new(0, tensor.rows()), Span::new(0, tensor.cols())])
    }

    /// Reads a box of a tensor, as all its rows in order. Two spans are of the tensor as one matrix.
    pub fn read(&self, tensor: TensorId, spans: &[Span]) -> Result<Matrix, Fault> {
        let (shards, rank) = (self.plan.layout.shards(tensor), spans.len());
        let (outer, rows, cols) = (&spans[..rank - 2], spans[rank - 2], spans[rank - 1]);
        let mut values = Vec::new();
        let mut corner: Vec<u64> = spans.iter().map(|span| span.start).collect();
        for mut matrix in 0..outer.iter().map(|span| span.len()).product() {
            for (index, span) in corner.iter_mut().zip(outer).rev() {
                *index = span.start + matrix % span.len();
                matrix /= span.len();
            }
            for rows in shards.split_span(rank, rank - 2, rows) {
                corner[rank - 2] = rows.start;
                self.read_rows(tensor, &corner, rows.len(), cols, &mut values)?;
            }
        }
        Ok(Matrix { cols: cols.len() as usize, values })
    }

    /// Adds to `values` some columns of `rows` rows from `corner` on, which lie in one shard.
    fn read_rows(
        &self,
        tensor: TensorId,
        corner: &[u64],
        rows: u64,
        cols: Span,
        values: &mut Vec<f32>,
    ) -> Result<(), Fault> {
        let (session, shards) = (&self.memory.session, self.plan.layout.shards(tensor));
        let (buffer, start) = self.plan.layout.locate(tensor, corner);
        let (buffer, row_stride) =
            (&self.memory.buffers[buffer], shards.stride_blocks(corner.len(), corner.len() - 2));
        let storage = self.plan.graph[tensor].dtype.storage();
        let (block_len, block_bytes) = (storage.block_len, storage.block_bytes);
        let width_blocks = cols.end.div_ceil(block_len) - cols.start / block_len;
        let wanted = cols.start % block_len..cols.start % block_len + cols.len();
        values.reserve((rows * cols.len()) as usize);
        let pairs = |blocks: u64| blocks * block_bytes / PAIR_BYTES;
        for part in Span::new(0, rows * width_blocks).split_every(SCRATCH_BYTES / block_bytes) {
            // `Box` in shaders/memory/gather.wgsl.
            let params = [start, row_stride, width_blocks, part.start, part.len()];
            let gather = Command {
                pipeline: &self.gather,
                params: bytemuck::bytes_of(&params.map(|blocks| pairs(blocks) as u32)).to_vec(),
                buffers: vec![session.device.scratch(), buffer],
                grid: [(pairs(part.len()) as u32).div_ceil(LANES), 1, 1],
            };
            let words = session.read(&[gather], 2 * pairs(part.len()) as usize)?;
            let read = (storage.decode)(bytemuck::cast_slice(&words));
            let positions = (0..block_len * width_blocks)
                .cycle()
                .skip((block_len * (part.start % width_blocks)) as usize);
            values.extend(
                read.into_iter().zip(positions).filter(|(_, at)| wanted.contains(at)).map(|(value, _)| value),
            );
        }
        Ok(())
    }
}
