use anyhow::Result;
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use spanscope_analyzer::Report;
use spanscope_analyzer::report::NodeKind;

use super::stacks::{self, View};

const FINDING: Color = Color { r: 255, g: 122, b: 89 };
const CALL: Color = Color { r: 150, g: 196, b: 235 };
const SPAN: Color = Color { r: 226, g: 220, b: 200 };
const UNRECORDED: Color = Color { r: 240, g: 240, b: 240 };
const WHITE: Color = Color { r: 255, g: 255, b: 255 };

pub fn render(report: &Report, view: View) -> Result<Vec<u8>> {
    let mut palette = PaletteMap::default();
    palette.insert("", SPAN);
    let lines = stacks::lines(report, view, |node| {
        // The rule is in the name too, since colour alone is lost on some eyes and on a search.
        let (name, color) = match (node.finding, node.kind) {
            (Some(rule), _) => (format!("{} [{rule}]", node.name), FINDING),
            (None, NodeKind::Call) => (node.name.to_string(), CALL),
            (None, NodeKind::Span) => (node.name.to_string(), SPAN),
            (None, NodeKind::Unrecorded | NodeKind::Wait) => (node.name.to_string(), UNRECORDED),
        };
        let frame = stacks::frame(&name);
        palette.insert(&frame, color);
        frame
    })?;

    let mut options = Options::default();
    options.title =
        if view == View::Busy { "Busy time" } else { "Time on the critical path" }.to_owned();
    options.subtitle = Some("Red: findings. Blue: other calls. Click a frame to zoom.".to_owned());
    options.count_name = "ns".to_owned();
    options.name_type = String::new();
    options.bgcolors = Some(BackgroundColor::Flat(WHITE));
    options.stroke_color = StrokeColor::Color(WHITE);
    options.frame_height = 20;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.palette_map = Some(&mut palette);
    // This keeps the tree's order, from the last line to the first. Sorting as text would split
    // the frame `a` around its sibling `a b`.
    options.flame_chart = true;
    let mut svg = Vec::new();
    from_lines(&mut options, lines.iter().rev().map(String::as_str), &mut svg)?;
    Ok(svg)
}
