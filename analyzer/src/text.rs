//! Numbers and names as people read them.

/// A duration with three significant digits: `850 ns`, `41.2 µs`, `1.50 s`.
pub fn duration(millis: f64) -> String {
    let (value, unit) = match millis {
        _ if millis >= 999.5 => (millis / 1e3, "s"),
        _ if millis >= 0.9995 => (millis, "ms"),
        _ if millis >= 0.000_999_5 => (millis * 1e3, "µs"),
        _ => return format!("{:.0} ns", millis * 1e6),
    };
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// A whole number with thousands separated: `14,400`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A count with its noun: `1 request`, `14,400 spans`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A mean or a rate, with a decimal only where it tells something: `0.02`, `12.5`, `20`, `1,400`.
pub fn mean(value: f64) -> String {
    if value >= 100.0 || value >= 0.95 && (value - value.round()).abs() < 0.05 || value == 0.0 {
        count(value.round() as u64)
    } else if value < 0.005 {
        "<0.01".to_owned()
    } else {
        format!("{value:.*}", if value < 0.1 { 2 } else { 1 })
    }
}

/// An amount of memory: `12.5 MiB`.
pub fn bytes(bytes: f64) -> String {
    format!("{} MiB", mean(bytes / f64::from(1 << 20)))
}

/// A share as a percentage: `43.7%`.
pub fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share < 0.9995), share * 100.0)
}

/// A function's name without its modules: `load` for `shop::orders::load`.
pub fn without_path(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

/// Text that can do nothing but be read: line breaks become blanks, and terminal escapes and
/// changes of writing direction are spelt out.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => safe.push(' '),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                safe.extend(character.escape_unicode());
            }
            _ if character.is_control() => safe.extend(character.escape_unicode()),
            _ => safe.push(character),
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_across_unit_boundaries() {
        let shown = [0.000_85, 0.041_23, 0.9996, 9.996, 99.96, 999.6, 61_000.0].map(duration);
        assert_eq!(
            shown,
            ["850 ns", "41.2 µs", "1.00 ms", "10.0 ms", "100 ms", "1.00 s", "61.0 s"]
        );
        assert_eq!(
            [0.02, 0.5, 12.5, 20.01, 1400.4].map(mean),
            ["0.02", "0.5", "12.5", "20", "1,400"]
        );
        assert_eq!([0.4366, 1.0].map(percent), ["43.7%", "100%"]);
    }

    #[test]
    fn escapes_are_spelt_out() {
        assert_eq!(printable("a\nb\x1b[2J\u{202e}é"), "a b\\u{1b}[2J\\u{202e}é");
    }
}
