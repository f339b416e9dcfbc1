//! Translates the header of a file that Ollama converted, as Ollama does before llama.cpp loads it.

use super::header::{Header, TensorInfo};

/// Ollama's names for architectures, and llama.cpp's.
const ARCHITECTURES: [(&str, &str); 4] =
    [("gptoss", "gpt-oss"), ("glm4moelite", "deepseek2"), ("olmo3", "olmo2"), ("qwen25vl", "qwen2vl")];
/// How the names start in the towers for images and sound, and in their projectors.
const TOWERS: [&str; 5] = ["v.", "mm.", "a.", "s.", "model.vision_tower."];

/// Gives the header llama.cpp's names, and returns that of its architecture.
pub fn translate(header: &mut Header, architecture: String) -> String {
    let Some(&(old, new)) = ARCHITECTURES.iter().find(|(old, _)| *old == architecture) else {
        return architecture;
    };
    let renamed = |key: String| {
        let Some(rest) = key.strip_prefix(old) else { return key };
        // Here each length of a head has the other's name.
        match rest.strip_suffix("_mla") {
            Some(plain) if old == "glm4moelite" => format!("{new}{plain}"),
            None if old == "glm4moelite"
                && [".key_length", ".value_length"].iter().any(|end| rest.ends_with(end)) =>
            {
                format!("{new}{rest}_mla")
            }
            _ => format!("{new}{rest}"),
        }
    };
    header.values = header.values.drain().map(|(key, value)| (renamed(key), value)).collect();
    for tensor in &mut header.tensors {
        tensor.name = tensor.name.replace(".attn_out.", ".attn_output.");
    }
    new.into()
}

/// Leaves only the text model's tensors, and returns those of its towers.
pub fn take_towers(header: &mut Header) -> Vec<TensorInfo> {
    // These predict further tokens, and are not loaded.
    header.tensors.retain(|tensor| !tensor.name.starts_with("mtp."));
    header
        .tensors
        .extract_if(.., |tensor| TOWERS.iter().any(|start| tensor.name.starts_with(start)))
        .collect()
}
