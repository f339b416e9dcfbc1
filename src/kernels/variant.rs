//! A kernel variant as a record: its name, its template and constants, what it needs, and its tile.

use crate::adapter::Adapter;
use crate::tensor::Dtype;

/// llvmpipe ends an invocation's loops, with no error, after 65,535 steps in all. This depth suits a kernel
/// that takes at most eight steps for each unit of depth.
const MAX_DEPTH: u64 = 4096;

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
    /// The longest reduction in one dispatch.
    pub max_depth: u64,
    /// A baseline is there to be read and measured against, so the tuner does not try it.
    pub is_baseline: bool,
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
    /// Subgroups of any size.
    Subgroups,
    /// Every subgroup has exactly as many lanes as the workgroup.
    OneSubgroup,
    /// Square cooperative matrices with this side, of the node's type.
    MatrixUnits(u32),
    /// The node is of this type.
    Dtype(Dtype),
    /// The node has at most this many columns.
    ColsUpTo(u64),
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
            max_depth: MAX_DEPTH,
            is_baseline: false,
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

    /// Whether the variant can compute a node of this type and width, on some adapter.
    pub fn computes(&self, dtype: Dtype, cols: u64) -> bool {
        self.needs.iter().all(|&need| match need {
            Need::Dtype(needed) => dtype == needed,
            Need::ColsUpTo(most) => cols <= most,
            Need::MatrixUnits(_) => dtype.storage().is_wgsl_type,
            Need::Software | Need::Subgroups | Need::OneSubgroup => true,
        })
    }

    /// Whether `adapter` can run the variant on tensors of `dtype`.
    pub fn runs_on(&self, adapter: &Adapter, dtype: Dtype) -> bool {
        let is_met = |&need| match need {
            Need::Software => adapter.is_software(),
            Need::Subgroups => adapter.subgroup_lanes.is_some(),
            Need::OneSubgroup => adapter.subgroup_lanes == Some((self.lanes, self.lanes)),
            // The workgroup must be made of whole subgroups.
            Need::MatrixUnits(side) => {
                adapter.matrix_units.contains(&(side, dtype))
                    && adapter.subgroup_lanes.is_some_and(|(_, most)| self.lanes.is_multiple_of(most))
            }
            Need::Dtype(_) | Need::ColsUpTo(_) => true,
        };
        adapter.stores(dtype) && self.lanes <= adapter.max_workgroup_lanes && self.needs.iter().all(is_met)
    }
}

impl Tile {
    /// The tile's rows and columns, in an output with `cols` columns.
    pub fn size(self, lanes: u32, cols: u64) -> [u64; 2] {
        match self {
            Self::Block { rows, cols } => [rows.into(), cols.into()],
            Self::Rows(rows) => [rows.into(), cols],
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
            Self::Subgroups => write!(f, "subgroups"),
            Self::OneSubgroup => write!(f, "subgroups of its own size"),
            Self::MatrixUnits(side) => write!(f, "{side}x{side} matrix units"),
            Self::Dtype(dtype) => write!(f, "{dtype}"),
            Self::ColsUpTo(most) => write!(f, "rows of at most {most} values"),
        }
    }
}
