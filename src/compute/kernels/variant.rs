//! A kernel variant as a record: its name, its template and constants, what it needs, and its tile.

use crate::compute::adapter::{Adapter, Backend};
use crate::compute::tensor::Dtype;

/// llvmpipe ends an invocation's loops, with no error, after 65,535 steps in all. This depth suits a kernel
/// that takes at most eight steps for each unit of depth.
const LLVMPIPE_DEPTH: u64 = 4096;

/// The workgroup memory that every adapter has.
const BASE_WORKGROUP_BYTES: u64 = 16 * 1024;

/// One way to compute an op. The shader hash covers every field.
#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    /// The name in results and for `--kernel`. The variants of several ops may share one.
    pub name: String,
    /// The template's name in the op's folder under shaders/, without `.wgsl`.
    pub template: &'static str,
    /// The size of a workgroup, which the template knows as `LANES`.
    pub lanes: u32,
    pub tile: Tile,
    pub constants: Vec<(&'static str, u32)>,
    pub needs: Vec<Need>,
    /// The longest reduction in one dispatch on llvmpipe.
    pub llvmpipe_depth: u64,
    /// Whether the template uses `depth_at`, which lets the planner split a reduction across workgroups.
    pub splits_depth: bool,
    pub tried: Tried,
}

/// Where the tuner tries a variant. `--kernel` and `verify` run it wherever its needs are met.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tried {
    Everywhere,
    /// A software adapter would take long to compile it, and it would not win there.
    OnGpus,
    /// It is a baseline, which is there to be read and measured against.
    Nowhere,
}

/// The part of the output that one workgroup covers. The template knows it as `ROWS` and `COLS`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tile {
    Block {
        rows: u32,
        cols: u32,
    },
    /// This many whole rows.
    Rows(u32),
    /// All of the node's rows, or this many if it has more.
    RowsUpTo(u32),
    /// One row. If no lane has more than this many of its vec4s, the template knows their number as `KEPT`.
    RowInRegisters(u32),
    /// This many whole rows, or half as many if rows are longer than `cols`, so that they still fit in registers.
    FewerRowsPast {
        rows: u32,
        cols: u32,
    },
    /// Whole rows that each lane keeps in registers: `most` for each lane, or fewer if rows are longer than
    /// `cols`, so that the kernel's code and state stay the same size.
    RowsPerLane {
        most: u32,
        cols: u32,
    },
    /// This many vec4s of a piece that is taken as one flat run of them.
    Flat(u32),
}

/// A condition that the adapter or the node must meet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// The variant is shaped for CPUs. A real GPU would spill its registers, and could then take long enough
    /// to trip its watchdog.
    Software,
    /// The backend is Vulkan.
    Vulkan,
    /// The node's weights are in a block format. The variant takes integer dot products, and rounds its input for them.
    Blocks,
    /// Subgroups of any size.
    Subgroups,
    /// Every subgroup has exactly as many lanes as the workgroup.
    OneSubgroup,
    /// No subgroup has more lanes than this.
    SubgroupsUpTo(u32),
    /// Square cooperative matrices with this side, of the node's type.
    MatrixUnits(u32),
    /// This much workgroup memory, and more for each of the node's columns. Other variants keep within 16 KiB.
    WorkgroupMemory { bytes: u64, per_col: u64 },
    /// The node is of this type.
    Dtype(Dtype),
    /// The node has at most this many columns.
    ColsUpTo(u64),
    /// The node has more columns than this.
    ColsPast(u64),
    /// On a software adapter, the node has at most this many columns. With more, it would not compile in time.
    SoftwareColsUpTo(u64),
    /// At most this many rows share each weight. With more, the variant would read it too often.
    RowsUpTo(u64),
    /// More rows than this share each weight. With fewer, most of a tile would be idle.
    RowsPast(u64),
}

impl Variant {
    pub fn new(name: impl Into<String>, template: &'static str, lanes: u32, tile: Tile) -> Self {
        Self {
            name: name.into(),
            template,
            lanes,
            tile,
            constants: Vec::new(),
            needs: Vec::new(),
            llvmpipe_depth: LLVMPIPE_DEPTH,
            splits_depth: false,
            tried: Tried::Everywhere,
        }
    }

    pub fn with(mut self, name: &'static str, value: u32) -> Self {
        self.constants.push((name, value));
        self
    }

    pub fn needing(mut self, needs: impl IntoIterator<Item = Need>) -> Self {
        self.needs.extend(needs);
        self
    }

    pub fn tried(self, tried: Tried) -> Self {
        Self { tried, ..self }
    }

    pub fn is_tried_on(&self, adapter: &Adapter) -> bool {
        self.tried == Tried::Everywhere || (self.tried == Tried::OnGpus && !adapter.is_software())
    }

    /// The side of the cooperative matrices, if the variant uses them.
    pub fn matrix_side(&self) -> Option<u32> {
        self.needs.iter().find_map(|need| if let Need::MatrixUnits(side) = *need { Some(side) } else { None })
    }

    /// The most workgroup memory that the variant takes for a node with `cols` columns.
    pub fn workgroup_bytes(&self, cols: u64) -> u64 {
        let stated = self.needs.iter().find_map(|&need| match need {
            // Kernels are tuned at a power of two, and the choice must then run on every narrower node.
            Need::WorkgroupMemory { bytes, per_col } => {
                Some(bytes + per_col * cols.next_power_of_two().max(32))
            }
            _ => None,
        });
        stated.unwrap_or(BASE_WORKGROUP_BYTES)
    }

    /// Whether the variant can compute a node of this type and width, on some adapter.
    pub fn computes(&self, dtype: Dtype, cols: u64) -> bool {
        self.needs.iter().all(|&need| match need {
            Need::Dtype(needed) => dtype == needed,
            Need::ColsUpTo(most) => cols <= most,
            Need::ColsPast(least) => cols > least,
            Need::MatrixUnits(_) => dtype.encoding().is_wgsl_type,
            Need::Vulkan | Need::Blocks => true,
            Need::Software | Need::WorkgroupMemory { .. } | Need::RowsUpTo(_) | Need::RowsPast(_) => true,
            Need::Subgroups | Need::OneSubgroup | Need::SubgroupsUpTo(_) | Need::SoftwareColsUpTo(_) => true,
        })
    }

    /// Whether the variant is meant for a node in which this many rows share each weight.
    pub fn suits_rows(&self, rows: u64) -> bool {
        self.needs.iter().all(|&need| match need {
            Need::RowsUpTo(most) => rows <= most,
            Need::RowsPast(least) => rows > least,
            _ => true,
        })
    }

    /// Whether `adapter` can run the variant on a node of this type and width.
    pub fn runs_on(&self, adapter: &Adapter, dtype: Dtype, cols: u64) -> bool {
        let is_met = |&need| match need {
            Need::Software => adapter.is_software(),
            Need::Vulkan => adapter.backend == Backend::Vulkan,
            Need::SoftwareColsUpTo(most) => cols <= most || !adapter.is_software(),
            Need::Subgroups => adapter.subgroup_lanes.is_some(),
            Need::OneSubgroup => adapter.subgroup_lanes == Some((self.lanes, self.lanes)),
            // The workgroup must be made of whole subgroups.
            Need::MatrixUnits(side) => {
                adapter.matrix_units.contains(&(side, dtype))
                    && adapter.subgroup_lanes.is_some_and(|(_, most)| self.lanes.is_multiple_of(most))
            }
            Need::SubgroupsUpTo(lanes) => adapter.subgroup_lanes.is_some_and(|(_, most)| most <= lanes),
            Need::WorkgroupMemory { .. } => {
                self.workgroup_bytes(cols) <= adapter.workgroup_memory_bytes.into()
            }
            Need::Blocks
            | Need::Dtype(_)
            | Need::ColsUpTo(_)
            | Need::ColsPast(_)
            | Need::RowsUpTo(_)
            | Need::RowsPast(_) => true,
        };
        self.lanes <= adapter.max_workgroup_lanes && self.needs.iter().all(is_met)
    }
}

impl Tile {
    /// The tile's rows and columns, in an output with `cols` columns.
    pub fn size(self, lanes: u32, cols: u64) -> [u64; 2] {
        match self {
            Self::Block { rows, cols } => [rows.into(), cols.into()],
            Self::RowInRegisters(_) => [1, cols],
            Self::Rows(rows) | Self::RowsUpTo(rows) => [rows.into(), cols],
            Self::FewerRowsPast { rows, cols: usual } => {
                [u64::from(rows) >> u32::from(cols > usual.into()), cols]
            }
            Self::RowsPerLane { most, cols: usual } => {
                let rows = (u64::from(most * usual) / cols.next_multiple_of(4)).clamp(1, most.into());
                [u64::from(lanes) * rows, cols]
            }
            Self::Flat(vec4s) => [u64::from(vec4s).div_ceil(cols.div_ceil(4)), cols],
        }
    }
}

impl std::fmt::Display for Need {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Software => write!(f, "a software adapter"),
            Self::Vulkan => write!(f, "Vulkan"),
            Self::Blocks => write!(f, "weights in a block format"),
            Self::Subgroups => write!(f, "subgroups"),
            Self::OneSubgroup => write!(f, "subgroups of its own size"),
            Self::SubgroupsUpTo(lanes) => write!(f, "subgroups of at most {lanes} lanes"),
            Self::MatrixUnits(side) => write!(f, "{side}x{side} matrix units"),
            Self::WorkgroupMemory { bytes, per_col: 0 } => {
                write!(f, "{} KiB of workgroup memory", bytes.div_ceil(1024))
            }
            Self::WorkgroupMemory { bytes, per_col } => {
                write!(
                    f,
                    "{} KiB of workgroup memory at a head of 128",
                    (bytes + 128 * per_col).div_ceil(1024)
                )
            }
            Self::Dtype(dtype) => write!(f, "{dtype}"),
            Self::ColsUpTo(most) => write!(f, "rows of at most {most} values"),
            Self::ColsPast(least) => write!(f, "rows of more than {least} values"),
            Self::SoftwareColsUpTo(most) => write!(f, "in software, rows of at most {most} values"),
            Self::RowsUpTo(1) => write!(f, "one token"),
            Self::RowsPast(1) => write!(f, "several tokens"),
            Self::RowsUpTo(most) => write!(f, "at most {most} tokens"),
            Self::RowsPast(least) => write!(f, "more than {least} tokens"),
        }
    }
}
