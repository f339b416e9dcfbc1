//! Numbers as spreadsheets in any country write them.

const MARKS: [char; 2] = ['.', ','];
const SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NumberError {
    #[error("is not a number of 0 or more")]
    NoNumber,
    #[error("is not a whole number")]
    Fraction,
    #[error("has lost digits")]
    LostDigits,
    #[error("may have a decimal mark or a thousands separator")]
    Ambiguous,
}

/// Returns the decimal mark that this number shows its file to use, or `None` if the number does not tell.
pub fn decimal_mark(text: &str) -> Option<char> {
    let at = text.rfind(MARKS)?;
    let (before, mark, after) = (&text[..at], text.as_bytes()[at] as char, &text[at + 1..]);
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if before.contains(mark) {
        return Some(if mark == '.' { ',' } else { '.' });
    }
    let could_group = (1..=3).contains(&before.len()) && is_digits(before) && !before.starts_with('0');
    (!(could_group && after.len() == 3 && is_digits(after))).then_some(mark)
}

/// Splits a number into its digits before the decimal mark, its digits after it, and its exponent.
fn parts(text: &str, file_mark: Option<char>) -> Result<(String, &str, i32), NumberError> {
    let mark = match decimal_mark(text).or(file_mark) {
        None if text.contains(MARKS) => return Err(NumberError::Ambiguous),
        mark => mark.unwrap_or('.'),
    };
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (integer, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let groups: Vec<&str> = integer.split(|c| MARKS.contains(&c) || SEPARATORS.contains(&c)).collect();
    let digits = groups.concat();
    // The last group must have three digits. That rejects 14.03.2026, which a spreadsheet writes when it
    // takes 14.3 for a date.
    let is_grouped = groups.len() == 1 || groups[groups.len() - 1].len() == 3;
    let is_digits = digits.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    match exponent.parse::<i16>() {
        Ok(exponent) if is_grouped && is_digits && digits.len() + fraction.len() > 0 => {
            Ok((digits, fraction, exponent.into()))
        }
        _ => Err(NumberError::NoNumber),
    }
}

pub fn whole(text: &str, file_mark: Option<char>) -> Result<u64, NumberError> {
    if let Ok(number) = text.parse() {
        return Ok(number);
    }
    // 1,024 is a whole number only if the comma separates thousands, but 1,000 is whole in either reading.
    let other = if text.contains('.') { ',' } else { '.' };
    let (integer, fraction, exponent) = parts(text, file_mark.or((!text.ends_with("000")).then_some(other)))?;
    let length = usize::try_from(integer.len() as i32 + exponent).map_err(|_| NumberError::Fraction)?;
    let digits = integer + fraction;
    let (kept, rest) = digits.split_at_checked(length).ok_or(NumberError::LostDigits)?;
    if rest.bytes().any(|byte| byte != b'0') {
        return Err(NumberError::Fraction);
    }
    kept.parse().map_err(|_| NumberError::NoNumber)
}

pub fn real(text: &str, file_mark: Option<char>) -> Result<f64, NumberError> {
    let number = match (text.parse::<f64>(), text.strip_suffix('%')) {
        (Ok(number), _) if file_mark == Some('.') => number,
        (_, percent) => {
            let (integer, fraction, exponent) = parts(percent.map_or(text, str::trim_end), file_mark)?;
            let exponent = exponent - if percent.is_some() { 2 } else { 0 };
            format!("0{integer}.{fraction}e{exponent}").parse().map_err(|_| NumberError::NoNumber)?
        }
    };
    if number.is_finite() && number >= 0.0 { Ok(number) } else { Err(NumberError::NoNumber) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_is_read_only_if_all_its_digits_are_there() {
        let spellings = "1048576 1048576.0 1048576,00 1,048,576 1.048.576 1'048'576 10,48,576 1.048576E+06";
        for text in spellings.split(' ').chain(["1 048 576", "1\u{202f}048\u{202f}576,00"]) {
            assert_eq!(whole(text, None), Ok(1 << 20), "{text}");
        }
        assert_eq!((whole("1.024", None), whole("1.000", Some(','))), (Ok(1024), Ok(1000)));
        assert_eq!(whole("1.7E+10", Some('.')), Err(NumberError::LostDigits));
        assert_eq!(whole("1.000", None), Err(NumberError::Ambiguous));
        assert_eq!(whole("1.024", Some('.')), Err(NumberError::Fraction));
        for text in ["-1", "x", ".", "1e", "99999999999999999999", "1e99999"] {
            assert_eq!(whole(text, None), Err(NumberError::NoNumber), "{text}");
        }
    }

    #[test]
    fn a_fraction_that_could_be_thousands_needs_its_file_to_tell() {
        for text in ["1234.5", "1234,5", "1,234.5", "1.234,50", "1,2345E+03", "123450%"] {
            assert_eq!(real(text, None), Ok(1234.5), "{text}");
        }
        let read = [None, Some('.'), Some(',')].map(|mark| real("1,234", mark));
        assert_eq!(read, [Err(NumberError::Ambiguous), Ok(1234.0), Ok(1.234)]);
        for text in ["14.03.2026", "14-Mar", "inf", "-2.5"] {
            assert_eq!(real(text, Some('.')), Err(NumberError::NoNumber), "{text}");
        }
    }
}
