//! The words in a name.

/// Whether a name has one of these words, in any case style.
pub(crate) fn has_word(name: &str, known: &[&str]) -> bool {
    words(name).iter().any(|word| known.contains(&word.as_str()))
}

/// The lower-case words of a name in any case style.
pub(crate) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len() + 8);
    let mut after_small_letter = false;
    for character in name.chars() {
        if !character.is_alphanumeric() || after_small_letter && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase().filter(|letter| letter.is_alphanumeric()));
        after_small_letter = character.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}
