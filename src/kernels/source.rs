//! The shader templates, embedded in the binary.

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};

use crate::text::fingerprint;

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../shaders/", $path)))),*]
    };
}

const TEMPLATES: &[(&str, &str)] = embed![
    "attention/broadcast.wgsl",
    "attention/loads.wgsl",
    "attention/operands.wgsl",
    "attention/rows.wgsl",
    "attention/shuffled.wgsl",
    "attention/tiled.wgsl",
    "attention/tiles.wgsl",
    "attention_backward/operands.wgsl",
    "attention_backward/shuffled.wgsl",
    "attention_backward/tiled.wgsl",
    "common/activate.wgsl",
    "common/angles.wgsl",
    "common/ids.wgsl",
    "common/partial.wgsl",
    "common/piece.wgsl",
    "embed.wgsl",
    "embed_backward.wgsl",
    "fma.wgsl",
    "heads.wgsl",
    "map.wgsl",
    "matmul/broadcast.wgsl",
    "matmul/columns.wgsl",
    "matmul/cooperative.wgsl",
    "matmul/operands.wgsl",
    "matmul/plain.wgsl",
    "matmul/registers.wgsl",
    "matmul/shuffled.wgsl",
    "matmul/slices.wgsl",
    "matmul/split.wgsl",
    "matmul/staged.wgsl",
    "memory/check.wgsl",
    "memory/fill.wgsl",
    "memory/gather.wgsl",
    "memory/pattern.wgsl",
    "receipt.wgsl",
    "rows/attention_terms.wgsl",
    "rows/cross_entropy.wgsl",
    "rows/norm.wgsl",
    "rows/norm_backward.wgsl",
    "rows/normalise.wgsl",
    "rows/reduce.wgsl",
    "rows/softmax.wgsl",
    "rows/softmax_backward.wgsl",
    "sum.wgsl",
];

/// A template with its constants: all that decides a pipeline's code, and so the key to cache it by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub template: &'static str,
    constants: Vec<(&'static str, Value)>,
}

impl Shader {
    pub fn new(template: &'static str) -> Self {
        Self { template, constants: Vec::new() }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.constants.push((name, value.into()));
        self
    }

    /// With `in_pairs`, f32 tensors are loaded and stored as 64-bit integers.
    pub fn wgsl(&self, in_pairs: bool) -> String {
        self.clone()
            .with("PAIRS", in_pairs)
            .render()
            .unwrap_or_else(|error| panic!("the template {} is broken: {error:#}", self.template))
    }

    fn render(&self) -> Result<String, minijinja::Error> {
        let mut environment = Environment::new();
        environment
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        // A shader uses a few of the templates, and only those are parsed.
        environment.set_loader(|name| {
            Ok(TEMPLATES.iter().find(|(path, _)| *path == name).map(|(_, source)| source.to_string()))
        });
        for (name, value) in &self.constants {
            environment.add_global(*name, value.clone());
        }
        environment.get_template(self.template)?.render(minijinja::context!())
    }
}

/// Identifies the shaders and their variants, alike on every platform.
pub fn shader_hash() -> String {
    // By lines, since a checkout on Windows may have other line ends.
    let lines = TEMPLATES.iter().flat_map(|(_, source)| source.lines());
    let variants = format!("{:?}", super::variant::ALL);
    // The letter keeps a spreadsheet from reading the digits as a number.
    format!("s{:012x}", fingerprint(lines.chain([variants.as_str()])) >> 16)
}
