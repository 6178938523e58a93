//! Turns the symbols of functions into the names that people write.

use spanscope_format::Symbol;

/// A function's path without generics and closures. A trait's method goes by its type.
pub(crate) fn plain(symbol: &str) -> String {
    let owned;
    let symbol = match split_qualified(symbol) {
        Some((owner, rest)) => {
            owned = format!("{owner}{rest}");
            &owned
        }
        None => symbol,
    };
    let mut depth = 0_usize;
    let without_arrows = symbol.replace("->", "");
    let outside_brackets = without_arrows.chars().filter(|character| {
        let was_inside = depth > 0;
        depth = (depth + usize::from(*character == '<')).saturating_sub((*character == '>').into());
        !was_inside && depth == 0
    });
    let path = String::from_iter(outside_brackets);
    let named = path.split("::").filter(|part| !part.is_empty() && !part.starts_with('{'));
    Vec::from_iter(named).join("::")
}

/// The plain name of a function. With `debug = "line-tables-only"` a symbol has no path, and an
/// async function's has no name at all. Its file then tells the module.
pub(super) fn of(symbol: &Symbol) -> String {
    let name = plain(&symbol.function);
    let file = symbol.file.as_deref().and_then(|file| file.strip_suffix(".rs"));
    let Some(file) = file.filter(|_| !name.contains("::")) else { return name };
    let (package, module) = file.split_once("/src/").unwrap_or(("", file));
    let package =
        Vec::from_iter(package.split('-').take_while(|word| !word.contains('.'))).join("_");
    let modules = module.split('/').filter(|part| !matches!(*part, "mod" | "lib" | "main" | "src"));
    let mut parts = Vec::from_iter([package.as_str()].into_iter().chain(modules));
    // The user's folders need not be modules, so only the last is taken.
    if symbol.is_own {
        parts.drain(..parts.len() - 1);
    }
    parts.push(&name);
    parts.retain(|part| !part.is_empty());
    if parts.is_empty() { file.to_owned() } else { parts.join("::") }
}

/// Whether it is what a library's macro expands to, such as the closure of `select!`. That has the
/// library's file, and the name of the function that uses the macro.
pub(super) fn is_from_macro(symbol: &Symbol) -> bool {
    let in_macros = |file: &String| file.contains("/macros/") || file.ends_with("/macros.rs");
    !symbol.is_own && symbol.file.as_ref().is_some_and(in_macros)
}

/// Splits `<Type as Trait>::rest` into the type and the rest. For a type without a path, such as a
/// parameter or a slice, it gives the trait.
fn split_qualified(symbol: &str) -> Option<(&str, &str)> {
    let inner = symbol.strip_prefix('<')?;
    let (mut depth, mut separator) = (0, None);
    let end = inner.char_indices().find_map(|(at, character)| {
        match character {
            '<' => depth += 1,
            '>' if inner[..at].ends_with('-') => {}
            '>' if depth == 0 => return Some(at),
            '>' => depth -= 1,
            ' ' if depth == 0 && inner[at..].starts_with(" as ") => separator = Some(at),
            _ => {}
        }
        None
    })?;
    let owner = &inner[..separator.unwrap_or(end)];
    let owner = owner.trim_start_matches('&').trim_start_matches("mut ").trim_start_matches("dyn ");
    let has_path = owner.starts_with(char::is_alphabetic) && owner.contains("::");
    let by_trait = separator.filter(|_| !has_path).map(|at| &inner[at + " as ".len()..end]);
    Some((by_trait.unwrap_or(owner), &inner[end + 1..]))
}

/// A library's function as its users know it. Libraries keep a type in a private module of the same
/// name, and a future is known by its type and not by `poll`.
pub(super) fn public(plain: &str) -> String {
    let mut parts = Vec::from_iter(plain.strip_suffix("::poll").unwrap_or(plain).split("::"));
    let holds_its_namesake = |pair: &[&str]| {
        pair[1].starts_with(char::is_uppercase)
            && pair[0].replace('_', "").eq_ignore_ascii_case(pair[1])
    };
    if let Some(at) = parts.windows(2).skip(1).position(holds_its_namesake) {
        parts.remove(at + 1);
    }
    parts.join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_of_both_manglings_read_as_they_are_written() {
        for (symbol, name) in [
            ("tokio::sync::mutex::Mutex<T>::lock::{{closure}}", "tokio::sync::Mutex::lock"),
            ("<tokio::sync::mutex::Mutex<()>>::lock::{closure#0}", "tokio::sync::Mutex::lock"),
            ("<tokio::time::sleep::Sleep as core::future::Future>::poll", "tokio::time::Sleep"),
            ("<argon2::Argon2 as hash::Hasher>::hash_password", "argon2::Argon2::hash_password"),
            ("<&mut F as serde::Serialize>::serialize", "serde::Serialize::serialize"),
            ("<a::B<fn() -> u8> as c::D<<E as F>::G>>::run", "a::B::run"),
            ("core::slice::<impl [T]>::sort::<u8>", "core::slice::sort"),
            ("<unclosed", ""),
        ] {
            assert_eq!(public(&plain(symbol)), name);
        }
    }

    #[test]
    fn a_symbol_without_a_path_gets_that_of_its_file() {
        for (function, file, is_own, name) in [
            ("{async_fn#0}<()>", "tokio-1.49.0/src/sync/mutex.rs", false, "tokio::sync::mutex"),
            (
                "acquire<A>",
                "sqlx-core-0.9.0-rc.1/src/pool/mod.rs",
                false,
                "sqlx_core::pool::acquire",
            ),
            ("{async_fn#0}", "shop/src/routes/cart.rs", true, "cart"),
            ("total", "src/main.rs", true, "total"),
            ("{async_block#0}", "src/main.rs", true, "src/main"),
        ] {
            let (function, file) = (function.to_owned(), Some(file.to_owned()));
            assert_eq!(of(&Symbol { function, file, line: None, is_own }), name);
        }
    }
}
