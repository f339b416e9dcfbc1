//! A safetensors file as f32 tensors and text options.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use safetensors::{Dtype, SafeTensors};

use crate::base::units::{MIB, format_bytes};

/// Reference cases are small, and are held whole in memory several times.
const MAX_FILE_BYTES: u64 = 64 * MIB;

pub struct Stored {
    pub shape: Vec<u64>,
    pub values: Vec<f32>,
}

pub struct File {
    pub tensors: BTreeMap<String, Stored>,
    options: HashMap<String, String>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.file_name().unwrap_or_default().display();
        let unreadable = |error: &dyn std::fmt::Display| format!("{name} cannot be read: {error}");
        let metadata = path.metadata().map_err(|error| unreadable(&error))?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            return Err(format!("{name} is not a file of at most {}", format_bytes(MAX_FILE_BYTES)));
        }
        let bytes = std::fs::read(path).map_err(|error| unreadable(&error))?;
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|error| unreadable(&error))?;
        let mut tensors = BTreeMap::new();
        for (name, view) in SafeTensors::deserialize(&bytes).map_err(|error| unreadable(&error))?.tensors() {
            let values: Vec<f32> = match view.dtype() {
                Dtype::F32 => bytemuck::pod_collect_to_vec(view.data()),
                Dtype::I64 => {
                    bytemuck::pod_collect_to_vec::<_, i64>(view.data()).iter().map(|&n| n as f32).collect()
                }
                Dtype::U8 => view.data().iter().map(|&byte| byte.into()).collect(),
                other => return Err(format!("{name} is {other:?}, not F32, I64 or U8")),
            };
            if values.is_empty() || !values.iter().all(|value| value.is_finite()) {
                return Err(format!("{name} is empty or not finite"));
            }
            tensors.insert(name, Stored { shape: view.shape().iter().map(|&n| n as u64).collect(), values });
        }
        Ok(Self { tensors, options: header.metadata().clone().unwrap_or_default() })
    }

    pub fn get(&self, name: &str) -> Result<&Stored, String> {
        self.tensors.get(name).ok_or(format!("there is no tensor {name}"))
    }

    pub fn shape<const RANK: usize>(&self, name: &str) -> Result<[u64; RANK], String> {
        self.get(name)?.shape[..].try_into().map_err(|_| format!("{name} should have {RANK} dimensions"))
    }

    pub fn option<T: std::str::FromStr>(&self, name: &str) -> Result<T, String> {
        let value = self.options.get(name).and_then(|text| text.parse().ok());
        value.ok_or(format!("the metadata has no usable `{name}`"))
    }
}

impl Stored {
    pub fn cols(&self) -> u64 {
        self.shape.last().copied().unwrap_or(1)
    }

    pub fn rows(&self) -> u64 {
        self.values.len() as u64 / self.cols()
    }

    /// Number `index` of the `count` matrices or vectors that are stacked in this tensor.
    pub fn part(&self, index: u64, count: u64) -> Option<Self> {
        let values =
            self.values.chunks(self.values.len().div_ceil(count as usize)).nth(index as usize)?.to_vec();
        (self.shape.len() > 1 && self.shape[0] == count)
            .then(|| Self { shape: self.shape[1..].into(), values })
    }

    pub fn flipped(&self) -> Self {
        Self { shape: vec![self.cols(), self.rows()], values: self.transposed() }
    }

    pub fn transposed(&self) -> Vec<f32> {
        let (rows, cols) = (self.rows() as usize, self.cols() as usize);
        (0..rows * cols).map(|index| self.values[index % rows * cols + index / rows]).collect()
    }
}
