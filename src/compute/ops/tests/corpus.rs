//! The shaders that the program can send to a driver. They are found by planning workloads, so a new kernel, format
//! or preset is among them at once.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::LazyLock;

use clap::ValueEnum;
use indexmap::IndexMap;
use naga::Module;
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

use crate::compute::kernels::{Dialect, Need, Shader, Variant, fma, memory, mma};
use crate::compute::plan::{Kernel, Split};
use crate::compute::tensor::{Dtype, Loop};
use crate::device::verify::cases;
use crate::model::Format;
use crate::workload::{Pass, Request};

const FXC: Dialect = Dialect { has_f16: false, is_for_fxc: true, ..Dialect::GPU };

/// One distinct text of a shader.
pub struct Source {
    pub shader: Shader,
    /// The variant, and the columns of its node.
    pub variant: Option<(&'static Variant, u64)>,
    pub dialect: Dialect,
    pub wgsl: String,
}

impl Source {
    /// Only Vulkan and Metal have cooperative matrices.
    pub fn cooperates(&self) -> bool {
        self.wgsl.contains("enable wgpu_cooperative_matrix")
    }

    pub fn is_for_gpus(&self) -> bool {
        self.dialect.has_f16 && !self.dialect.in_pairs
    }

    /// Other dialects often have the same text.
    pub fn is_for_fxc(&self) -> bool {
        !self.has_subgroups() && self.wgsl == self.shader.wgsl(FXC)
    }

    pub fn has_f16(&self) -> bool {
        self.wgsl.contains("enable f16")
    }

    pub fn needs(&self, is_need: fn(&Need) -> bool) -> bool {
        self.variant.is_some_and(|(variant, _)| variant.needs.iter().any(is_need))
    }

    pub fn has_subgroups(&self) -> bool {
        self.cooperates() || self.needs(|need| matches!(need, Need::Subgroups | Need::OneSubgroup))
    }

    /// Validates the shader with no more capabilities than it is known to need.
    pub fn parse(&self) -> (Module, ModuleInfo) {
        let module = naga::front::wgsl::parse_str(&self.wgsl)
            .unwrap_or_else(|error| panic!("{}", error.emit_to_string(&self.wgsl)));
        let mut capabilities = Capabilities::empty();
        capabilities.set(Capabilities::SUBGROUP, self.has_subgroups());
        capabilities.set(Capabilities::SHADER_INT64, self.dialect.in_pairs);
        capabilities.set(Capabilities::SHADER_FLOAT16, self.has_f16());
        capabilities.set(Capabilities::COOPERATIVE_MATRIX, self.cooperates());
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
        (module, info.unwrap_or_else(|error| panic!("{:?}: {error:?}", self.shader)))
    }
}

/// Every shader with a trait that no earlier one has, in every dialect. The product of all traits is about ten times as
/// large, and `VRAMCEIL_TEST_EVERY_SHADER` selects that.
pub static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(|| {
    let takes_all = std::env::var_os("VRAMCEIL_TEST_EVERY_SHADER").is_some();
    let (mut shaders, mut traits, mut texts) = (shaders(), HashSet::new(), HashSet::new());
    shaders.retain(|shader, _| adds_to(&mut traits, traits_of(shader)) || takes_all);
    let dialects = [
        Dialect::GPU,
        Dialect { in_pairs: true, ..Dialect::GPU },
        Dialect { has_f16: false, ..Dialect::GPU },
        FXC,
    ];
    let sources = dialects.into_iter().flat_map(|dialect| {
        shaders.iter().map(move |(shader, &variant)| Source {
            wgsl: shader.wgsl(dialect),
            shader: shader.clone(),
            variant,
            dialect,
        })
    });
    // Adapters with matrix units have f16.
    sources
        .filter(|source| {
            (source.dialect.has_f16 || !source.cooperates()) && texts.insert(source.wgsl.clone())
        })
        .collect()
});

/// A few of `sources` that together take every branch of every template. Lines that differ only in their numbers count
/// as one, and short shaders are preferred. A block format's codec is the same in every template, so it counts once.
pub fn one_for_each_path<'a>(sources: impl Iterator<Item = &'a Source>) -> Vec<&'a Source> {
    let (mut sources, mut seen) = (Vec::from_iter(sources), HashSet::new());
    sources.sort_by_key(|source| source.wgsl.len());
    sources.retain(|source| {
        let lines = source.wgsl.lines().map(|line| line.replace(|c: char| c.is_ascii_digit(), ""));
        let has_blocks = source.shader.inputs().1.iter().any(|dtype| dtype.is_quantised());
        adds_to(&mut seen, lines.map(|line| ((!has_blocks).then_some(&source.shader.template), line)))
    });
    sources
}

fn adds_to<T: Eq + Hash>(seen: &mut HashSet<T>, items: impl IntoIterator<Item = T>) -> bool {
    let before = seen.len();
    seen.extend(items);
    seen.len() > before
}

/// A kernel's traits are each of its block formats and options, the combination of its sizes, and that of its types. In the
/// last, all block formats count as one.
fn traits_of(shader: &Shader) -> Vec<String> {
    let (constants, dtypes) = shader.inputs();
    let (sizes, options): (Vec<_>, Vec<_>) = constants
        .iter()
        .filter(|(name, _)| *name != "OPERANDS")
        .partition(|(name, value)| value.is_number() && *name != "LOAD_LEN");
    let plain = Vec::from_iter(dtypes.iter().map(|dtype| Some(dtype).filter(|dtype| !dtype.is_quantised())));
    let traits = [format!("{plain:?}"), format!("{sizes:?}")]
        .into_iter()
        .chain(dtypes.iter().map(Dtype::to_string))
        .chain(options.iter().map(|option| format!("{option:?}")));
    traits.map(|text| format!("{} {:?} {text}", shader.template, shader.kernel)).collect()
}

fn shaders() -> IndexMap<Shader, Option<(&'static Variant, u64)>> {
    let patterned = Dtype::all()
        .chain(Dtype::BLOCK_FORMATS)
        .flat_map(|dtype| [memory::fill(dtype), memory::check(dtype)]);
    let own = [memory::gather(), memory::receipt(), fma::shader(), mma::shader(8), mma::shader(16)];
    let mut shaders: IndexMap<_, _> = patterned.chain(own).map(|shader| (shader, None)).collect();
    let graphs =
        cases::all().into_iter().map(|case| case.graph).chain(workloads().map(|workload| workload.graph()));
    let mut known = HashSet::new();
    for node in graphs.flat_map(|graph| graph.nodes) {
        let operands = Vec::from_iter(node.operands.iter().map(|operand| (operand.name, operand.dtype)));
        if known.insert((format!("{:?}", node.op), node.dtype, node.space.inner_lengths(), operands)) {
            let cols = node.space[Loop::Col].len();
            shaders.extend(
                node.variants().map(|variant| (Kernel::new(variant, &node).shader, Some((variant, cols)))),
            );
            let adder = Split::adder(&node).map(|adder| (adder.shader, Some((adder.variant, cols))));
            shaders.extend(adder);
        }
    }
    shaders
}

/// Every preset in every pass and type and, when it serves, with each type of cache and of weights.
fn workloads() -> impl Iterator<Item = Request> {
    let mut all = Vec::new();
    for preset in Request::built_presets() {
        let mut model = Request { seq: 256, ..Request::named(preset).unwrap() };
        model.sizes.layers = Some(1);
        for (&pass, dtype) in
            Pass::value_variants().iter().flat_map(|pass| Dtype::all().map(move |dtype| (pass, dtype)))
        {
            let base = Request { pass, dtype: Some(dtype), ..model.clone() };
            for &format in Format::value_variants().iter().filter(|_| base.serves()) {
                all.extend(
                    format.suits_a_cache().then(|| Request { kv_dtype: Some(format), ..base.clone() }),
                );
                all.push(Request { weights: Some(format), ..base.clone() });
            }
            all.push(base);
        }
    }
    all.into_iter().filter(|workload| workload.validate().is_ok())
}
