//! From a user's file to text, and from a user's text to a terminal, a command or a file's name.

use std::hash::Hasher;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// UTF-8 or UTF-16 as UTF-8, without any byte order mark. Bytes that are neither become U+FFFD.
pub fn decoded(mut source: impl Read) -> io::Result<impl Read> {
    let mut start = Vec::new();
    source.by_ref().take(2).read_to_end(&mut start)?;
    // These files begin with ASCII, so a zero beside the first byte shows UTF-16 even without a mark.
    let encoding = match start[..] {
        [0, 1..=u8::MAX] => UTF_16BE,
        [1..=u8::MAX, 0] => UTF_16LE,
        _ => UTF_8,
    };
    let mut builder = DecodeReaderBytesBuilder::new();
    Ok(builder.encoding(Some(encoding)).bom_override(true).build(Cursor::new(start).chain(source)))
}

/// Text that stays on its line, in its order, and cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(steers, " ")
}

/// A line broken only at spaces, so that flags and paths stay whole. What follows is indented.
pub fn wrapped(line: &str, width: usize) -> String {
    let options = textwrap::Options::new(width).subsequent_indent("  ").break_words(false);
    textwrap::fill(line, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

/// Enough of a value to recognise it by in a message.
pub fn abridged(value: impl std::fmt::Display) -> String {
    value.to_string().chars().take(60).collect()
}

/// A path as it can be pasted into a command.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = if text.starts_with('-') { format!("./{text}") } else { text.into_owned() };
    if cfg!(windows) {
        return format!("\"{text}\"");
    }
    shlex::try_quote(&text).map_or_else(|_| text.clone(), Into::into)
}

/// A hash of some texts in a row that is the same on every platform and in every version.
pub fn fingerprint(texts: impl IntoIterator<Item = impl AsRef<str>>) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    texts.into_iter().for_each(|text| hasher.write(text.as_ref().as_bytes()));
    hasher.finish()
}
