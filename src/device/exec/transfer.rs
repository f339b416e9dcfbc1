//! Moving tensors' values between the host and their shards.

use super::Runner;
use crate::base::status::Fault;
use crate::compute::kernels::memory::LANES;
use crate::compute::reference::Matrix;
use crate::compute::tensor::{Contents, Dtype, Span, TensorId};
use crate::device::gpu::{Command, SCRATCH_BYTES};

/// The unit that `gather` moves. The units of every dtype are made of whole pairs of words.
const PAIR_BYTES: u64 = 8;

impl Runner {
    /// Writes the tensors whose values are given. Their padding keeps its noise.
    pub(super) fn upload_given_values(&self) -> Result<(), Fault> {
        let (graph, layout) = (&self.plan.graph, &self.plan.layout);
        for (id, tensor) in graph.tensors.iter().enumerate() {
            let (id, row_bytes) = (TensorId(id), tensor.dtype.bytes_of(tensor.padded_cols()));
            if let Contents::Bytes(bytes) = &tensor.contents {
                self.memory.session.device.write(&self.memory.buffers[layout.buffer_of(id, 0)], 0, bytes)?;
            }
            let Contents::Values(values) = &tensor.contents else { continue };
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

    /// Reads a box of a tensor, as all its rows in order. Two spans are of the tensor as one matrix. Rows past
    /// the last one wrap round.
    pub fn read(&self, tensor: TensorId, spans: &[Span]) -> Result<Matrix, Fault> {
        let (shards, rank) = (self.plan.layout.shards(tensor), spans.len());
        let (outer, rows, cols) = (&spans[..rank - 2], spans[rank - 2], spans[rank - 1]);
        let shape = &self.plan.graph[tensor].shape;
        let row_count = if rank == 2 { self.plan.graph[tensor].rows() } else { shape[rank - 2] };
        let mut values = Vec::new();
        let mut corner: Vec<u64> = spans.iter().map(|span| span.start).collect();
        for mut matrix in 0..outer.iter().map(|span| span.len()).product() {
            for (index, span) in corner.iter_mut().zip(outer).rev() {
                *index = span.start + matrix % span.len();
                matrix /= span.len();
            }
            for rows in rows.unwrapped(row_count).flat_map(|lap| shards.split_span(rank, rank - 2, lap)) {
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
        let (buffer, start) = self.plan.layout.locate(tensor, corner);
        let row_stride = 4 * self.plan.layout.shards(tensor).stride_vec4s(corner.len(), corner.len() - 2);
        let (dtype, first) = (self.plan.graph[tensor].dtype, 4 * start + cols.start % 4);
        let unit_len = dtype.encoding().unit_len;
        let units_of = |count: u64| Span::new(first / unit_len, (first + count).div_ceil(unit_len));
        // The rows of a block format start anywhere in a pack, so all that lies between them is read too.
        let (read, read_stride) = if dtype.is_quantised() {
            (
                self.read_units(buffer, dtype, units_of((rows - 1) * row_stride + cols.len()), 1, 0)?,
                row_stride,
            )
        } else {
            let units = units_of(cols.len());
            (self.read_units(buffer, dtype, units, rows, row_stride / unit_len)?, units.len() * unit_len)
        };
        for row in 0..rows {
            values.extend(&read[(first % unit_len + row * read_stride) as usize..][..cols.len() as usize]);
        }
        Ok(())
    }

    /// The values in `count` runs of a buffer's units. The first run is `units`, and the others are `stride` apart.
    fn read_units(
        &self,
        buffer: usize,
        dtype: Dtype,
        units: Span,
        count: u64,
        stride: u64,
    ) -> Result<Vec<f32>, Fault> {
        let (session, storage) = (&self.memory.session, dtype.encoding());
        let pairs = |units: u64| units * storage.unit_bytes / PAIR_BYTES;
        let mut values = Vec::new();
        for part in Span::new(0, count * units.len()).split_every(SCRATCH_BYTES / storage.unit_bytes) {
            // `Box` in shaders/memory/gather.wgsl.
            let params = [units.start, stride, units.len(), part.start, part.len()];
            let gather = Command {
                pipeline: &self.gather,
                params: bytemuck::bytes_of(&params.map(|units| pairs(units) as u32)).to_vec(),
                buffers: vec![session.device.scratch(), &self.memory.buffers[buffer]],
                grid: [(pairs(part.len()) as u32).div_ceil(LANES), 1, 1],
            };
            let words = session.read(&[gather], 2 * pairs(part.len()) as usize)?;
            values.extend((storage.decode)(bytemuck::cast_slice(&words)));
        }
        Ok(values)
    }
}
