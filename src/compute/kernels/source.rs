//! The shader templates, embedded in the binary.

use include_dir::{Dir, DirEntry, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, State, UndefinedBehavior, Value, context};

use super::aliases::spelled_out;
use crate::compute::tensor::{Dtype, Lattice};

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/shaders");

/// A template with its constants. They decide all of a pipeline's code, so pipelines are cached by this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shader {
    pub template: String,
    /// If it is an op's kernel, the id of that, as `Definition::id_of` gives it.
    pub kernel: Option<String>,
    constants: Vec<(&'static str, Value)>,
    /// The types whose codecs the shader includes.
    dtypes: Vec<Dtype>,
    /// For each buffer that follows the uniform, whether the shader may write it.
    pub writes: Vec<bool>,
    /// Which of those buffers holds the lattice of an IQ format.
    lattice: Option<usize>,
}

/// The parts of WGSL that a shader may use.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// Whether tensors are loaded and stored as 64-bit integers, which is faster on llvmpipe.
    pub in_pairs: bool,
    /// Without `f16`, the codec of that type converts from and to words.
    pub has_f16: bool,
    /// FXC miscompiles a dynamic index into a vector, even one in a buffer.
    pub is_for_fxc: bool,
    /// Lavapipe 22 branches for each lane in a load from a storage buffer, but not in one from a uniform buffer.
    /// This needs `in_pairs`.
    pub has_uniform_lattice: bool,
}

impl Dialect {
    pub const GPU: Self =
        Self { in_pairs: false, has_f16: true, is_for_fxc: false, has_uniform_lattice: false };
}

impl Shader {
    pub fn new(template: impl Into<String>) -> Self {
        Self { template: template.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.constants.push((name, value.into()));
        self
    }

    pub fn binding(self, writes: impl IntoIterator<Item = bool>) -> Self {
        Self { writes: writes.into_iter().collect(), ..self }
    }

    pub fn with_lattice(self, buffer: usize, lattice: &Lattice) -> Self {
        let points = lattice.points().len() / lattice.point_len;
        Self { lattice: Some(buffer), ..self }.with("POINT_LEN", lattice.point_len).with("POINTS", points)
    }

    /// Whether the shader declares this buffer as a uniform one.
    pub fn is_uniform(&self, buffer: usize, dialect: Dialect) -> bool {
        dialect.has_uniform_lattice && self.lattice == Some(buffer)
    }

    pub fn with_codec(mut self, dtype: Dtype) -> Self {
        if !self.dtypes.contains(&dtype) {
            self.dtypes.push(dtype);
        }
        self
    }

    #[cfg(test)]
    pub fn inputs(&self) -> (&[(&'static str, Value)], &[Dtype]) {
        (&self.constants, &self.dtypes)
    }

    pub fn wgsl(&self, dialect: Dialect) -> String {
        let rendered = self.render(dialect);
        spelled_out(
            &rendered.unwrap_or_else(|error| panic!("the template {} is broken: {error:#}", self.template)),
        )
    }

    fn render(&self, dialect: Dialect) -> Result<String, minijinja::Error> {
        let mut environment = Environment::new();
        let mut syntax = SyntaxConfig::builder();
        environment.set_syntax(syntax.trim_blocks(true).keep_trailing_newline(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        // A shader uses a few of the templates, and only those are parsed.
        environment.set_loader(|name| {
            Ok(TEMPLATES.get_file(name).and_then(|file| file.contents_utf8()).map(String::from))
        });
        for (name, value) in &self.constants {
            environment.add_global(*name, value.clone());
        }
        environment.add_function("operand", |state: &State, name: &str| {
            let mut operands = state.lookup("OPERANDS")?.try_iter().ok()?;
            operands.find(|operand| operand.get_attr("name").is_ok_and(|own| own.as_str() == Some(name)))
        });
        let encodings = || self.dtypes.iter().map(|dtype| dtype.encoding());
        environment.get_template(&self.template)?.render(context! {
            PAIRS => dialect.in_pairs,
            UNIFORM_LATTICE => dialect.has_uniform_lattice,
            FXC => dialect.is_for_fxc,
            CODECS => encodings().map(|encoding| encoding.codec).collect::<Vec<_>>(),
            NATIVE_F16 => dialect.has_f16 && encodings().any(|encoding| encoding.needs_f16),
            HAS_BLOCKS => encodings().any(|encoding| encoding.format.is_some()),
        })
    }
}

/// A dtype as the templates take it. Only a block format has `bits` above zero.
pub fn describe_dtype(dtype: Dtype) -> Value {
    let format = dtype.encoding().format;
    context! {
        dtype => dtype.to_string(),
        load_len => dtype.load_len(),
        bits => format.map_or(0, |format| format.quant_bits()),
        planes => format.map_or([0; 2], |format| format.planes).to_vec(),
        scale_len => format.map_or(0, |format| format.scale_len),
        header_bytes => format.map_or(0, |format| format.header_bytes),
        pack_vec4s => format.map_or(0, |format| format.pack_bytes() / 16),
    }
}

/// Every line of every template, in an order that is the same on every platform. A checkout on Windows may
/// have other line ends, so those are left out.
pub fn template_lines() -> impl Iterator<Item = &'static str> {
    let entries = TEMPLATES.entries().iter().flat_map(|entry| match entry {
        DirEntry::Dir(folder) => folder.entries(),
        file => std::slice::from_ref(file),
    });
    let mut files: Vec<_> = entries.filter_map(DirEntry::as_file).collect();
    files.retain(|file| file.path().extension().is_some_and(|extension| extension == "wgsl"));
    files.sort_by_key(|file| file.path());
    files.into_iter().flat_map(|file| file.contents_utf8().unwrap_or_default().lines())
}
