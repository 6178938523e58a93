//! Finds and reads `spanscope.toml`, whose settings go into the analyzer's options.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use spanscope_analyzer::config::Config;

const FILE_NAME: &str = "spanscope.toml";

/// Reads `path`. Without one, it takes the nearest file from the working directory upwards, or
/// else the defaults.
pub fn load(path: Option<&Path>) -> Result<Config> {
    let folder = std::env::current_dir()?;
    let nearest =
        || folder.ancestors().map(|folder| folder.join(FILE_NAME)).find(|file| file.exists());
    let Some(path) = path.map(Path::to_owned).or_else(nearest) else {
        return Ok(Config::default());
    };
    let name = path.strip_prefix(&folder).unwrap_or(&path).display();
    let text = std::fs::read_to_string(&path).with_context(|| name.to_string())?;
    toml::from_str(&text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = 1 + before.iter().filter(|byte| **byte == b'\n').count();
        anyhow!("{name}:{line}: {}", error.message())
    })
}
