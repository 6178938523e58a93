//! The call tree as lines of `outer;inner nanoseconds`, which flamegraph tools read. Both the
//! folded file and the SVG are made from them.

use anyhow::{Result, ensure};
use spanscope_analyzer::Report;
use spanscope_analyzer::report::TreeNode;

use crate::services::{self, Services};

/// Which of a span's times a flamegraph shows.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum View {
    /// What requests waited for, awaited time included
    #[default]
    Critical,
    /// The time that spans were entered, as a CPU profiler would see it
    Busy,
}

/// One line for each node with time of its own, in the order of the tree. `frame` is given each
/// node and its name, and says what stands for it in a line.
pub fn lines(
    report: &Report,
    view: View,
    mut frame: impl FnMut(&TreeNode, &str) -> String,
) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    let mut stack = Vec::new();
    let services = Services::of_report(report);
    for (node, service) in services::in_tree(report) {
        stack.truncate(node.depth);
        stack.push(frame(node, &services.qualify(&node.name, service)));
        let nanos = if view == View::Busy { node.self_busy_ns } else { node.self_ns };
        if nanos > 0 {
            lines.push(format!("{} {nanos}", stack.join(";")));
        }
    }
    let has_time = report.tree.iter().any(|node| node.self_ns > 0);
    ensure!(has_time, "there is no request to draw");
    ensure!(
        !lines.is_empty(),
        "the input has no busy time: only spans in spanscope's own captures do"
    );
    Ok(lines)
}

/// Makes a name fit for a line. The format has no escapes, so characters that a reader would take
/// for syntax are replaced by look-alikes.
pub fn frame(name: &str) -> String {
    let mut frame = name.trim().replace(';', "\u{ff1b}");
    // A last word that is a number would be read as a second count.
    if let Some((head, last)) = frame.rsplit_once(' ')
        && last.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        frame = format!("{head}\u{a0}{last}");
    }
    // A line that starts with `# ` would be read as a comment.
    if let Some(rest) = frame.strip_prefix("# ").or((frame == "#").then_some("")) {
        frame = format!("\u{ff03} {rest}").trim_end().to_owned();
    }
    // A suffix such as `_[k]` would be read as the mark of a kernel frame.
    if let [.., b'_', b'[', _, b']'] = frame.as_bytes() {
        frame.push('\u{200b}');
    }
    frame
}
