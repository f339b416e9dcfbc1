//! Sizes and durations as people write and read them.

use std::time::Duration;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
const MAX_SIZE: u64 = 1 << 53;

/// Reads a size such as `8G`, `8GB`, `8 gib` or `7.5GiB`. Every unit is binary, as card makers mean it.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    match parse_size::Config::new().with_binary().parse_size(text) {
        Ok(MAX_SIZE..) | Err(parse_size::Error::PosOverflow) => {
            Err(format!("`{text}` is more than any machine has; give a size below 8192TiB"))
        }
        Ok(bytes @ KIB..) => Ok(bytes),
        Ok(1..) if !text.ends_with(char::is_alphabetic) => {
            Err(format!("a bare number is bytes; did you mean {text}GiB or {text}MiB?"))
        }
        Ok(_) => Err(format!("`{text}` is too small; give at least 1KiB")),
        Err(_) => Err(format!("`{text}` is not a size; write it like 512MiB or 7.5GiB")),
    }
}

/// Reads a positive number of seconds.
pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    const YEAR: f64 = 365.0 * 86_400.0;
    match text.trim().parse::<f64>() {
        Ok(seconds) if (1e-9..=YEAR).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give a number of seconds above 0 and below a year, such as 30 or 0.5".into()),
    }
}

/// Reads `5` or `5%` as 0.05.
pub fn parse_percent(text: &str) -> Result<f64, String> {
    match text.trim().trim_end_matches('%').trim_end().parse::<f64>() {
        Ok(percent) if (0.0..=100.0).contains(&percent) => Ok(percent / 100.0),
        _ => Err("give a percentage from 0 to 100, such as 5%".into()),
    }
}

/// Reads the share of the host's free memory that a search may take. More than 95% would leave the system
/// none.
pub fn parse_host_share(text: &str) -> Result<f64, String> {
    let share = parse_percent(text).ok().filter(|share| (0.01..=0.95).contains(share));
    share.ok_or_else(|| "give a percentage from 1 to 95, such as 85%".into())
}

pub fn format_bytes(bytes: u64) -> String {
    let mut value = bytes as f64;
    for unit in ["B", "KiB", "MiB", "GiB", "TiB", "PiB"] {
        if value < 1024.0 {
            let digits = if unit == "B" { bytes.to_string() } else { three_digits(value) };
            return format!("{digits} {unit}");
        }
        value /= 1024.0;
    }
    format!("{} EiB", three_digits(value))
}

/// Writes a size so that [`parse_size`] reads back the same bytes.
pub fn exact_size(bytes: u64) -> String {
    let mut units = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")].into_iter();
    let (unit, name) = units.find(|&(unit, _)| bytes.is_multiple_of(unit)).unwrap_or((1, ""));
    format!("{}{name}", bytes / unit)
}

pub fn format_ns(ns: u64) -> String {
    let (scale, unit) = match ns {
        0..1_000_000 => (1e3, "µs"),
        1_000_000..1_000_000_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    format!("{} {unit}", three_digits(ns as f64 / scale))
}

/// A count with its thousands marked: `12,345`.
pub fn format_count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// Formats a measured figure to three significant digits, or as a whole number if it has more than three
/// digits before the point.
pub fn three_digits(value: f64) -> String {
    if value >= 99.95 || value <= 0.0 {
        return format_count(value.round() as u64);
    }
    let decimals = (2.0 - value.log10().floor()) as usize;
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_however_they_are_spelled() {
        for text in ["8G", "8GB", "8 gib", " 8192 MiB ", "8589934592"] {
            assert_eq!(parse_size(text), Ok(8 * GIB), "{text}");
        }
        assert_eq!(parse_size("7.5GiB"), Ok(7 * GIB + 512 * MIB));
    }

    #[test]
    fn sizes_that_cannot_be_meant_are_refused() {
        assert!(parse_size("8").unwrap_err().contains("8GiB"));
        for text in ["", "0", "-1GiB", "GiB", "nan", "inf", "8 apples", "99999999TiB", "7,5G"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn seconds_are_positive_and_finite() {
        assert_eq!(parse_seconds("0.5"), Ok(Duration::from_millis(500)));
        for text in ["0", "-1", "nan", "inf", "1e300", "soon"] {
            assert!(parse_seconds(text).is_err(), "{text}");
        }
    }

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!(format_bytes(384 * MIB), "384 MiB");
        assert_eq!(format_bytes(GIB + GIB / 2), "1.50 GiB");
        assert_eq!(format_bytes(12), "12 B");
        assert_eq!(format_ns(12_340_000), "12.3 ms");
        assert_eq!(three_digits(0.012345), "0.0123");
        assert_eq!(three_digits(12345.6), "12,346");
    }
}
