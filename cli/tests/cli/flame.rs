//! Flamegraphs and folded stacks.

use crate::{Sandbox, orders_request, span};

/// The tooltip and colour of each frame.
pub fn frames(svg: &str) -> Vec<(String, String)> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    assert_eq!(document.descendants().filter(|node| node.has_tag_name("script")).count(), 1);
    let titles = document.descendants().filter(|node| node.has_tag_name("title"));
    let frame = |title: roxmltree::Node<'_, '_>| {
        let colour = title.next_sibling_element().unwrap().attribute("fill").unwrap();
        (title.text().unwrap().to_owned(), colour.to_owned())
    };
    titles.map(frame).collect()
}

#[test]
fn folded_stacks_are_nanoseconds_on_the_critical_path_with_statements_as_leaves() {
    let folded =
        Sandbox::with_trace(&orders_request()).run(&["flame", "trace.json", "--format", "folded"]);
    let expected = [
        "GET /orders 10000000",
        "GET /orders;load;SELECT name FROM customers WHERE id = ? 60000000",
        "GET /orders;render 30000000",
    ];
    assert_eq!(folded.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn frames_with_findings_stand_out() {
    let sandbox = Sandbox::with_trace(&orders_request());
    sandbox.run(&["flame", "trace.json", "-o", "out.svg"]);
    let frames = frames(&String::from_utf8(sandbox.read("out.svg")).unwrap());
    let colour = |start| &frames.iter().find(|(title, _)| title.starts_with(start)).unwrap().1;
    assert_eq!(colour("SELECT"), colour("render [hotspot] (30,000,000 ns, 30.00%)"));
    assert_ne!(colour("SELECT"), colour("load"));
}

#[test]
fn any_name_is_one_frame_shown_as_text() {
    let names = [
        "a;b",
        "two\nlines",
        "<script>alert(1)<\\script>",
        "\x1b[31mred",
        "top 1.5",
        "# comment",
        "x_[k]",
        "]]>",
        "a",
        "a b",
    ];
    // Each span is too small to be a hotspot, so no `[hotspot]` is added to the end of its name.
    let roots = (0..).zip(names).map(|(at, name)| {
        span(at + 2, 1, name, (u64::from(at) * 10, u64::from(at) * 10 + 10), &[])
    });
    let roots = roots.chain([span(1, 0, "job", (0, 100), &[])]);
    let sandbox = Sandbox::with_trace(&roots.collect::<Vec<_>>());
    let folded = sandbox.run(&["flame", "trace.json", "--format", "folded"]);
    assert!(
        folded.lines().count() == 10
            && folded.matches(';').count() == 10
            && !folded.contains('\x1b'),
        "{folded}"
    );
    let frames = frames(&sandbox.run(&["flame", "trace.json"]));
    assert_eq!(
        frames.iter().filter(|(title, _)| title.ends_with("(10,000,000 ns, 10.00%)")).count(),
        10
    );
    for shown in ["<script>alert(1)", "top\u{a0}1.5", "x_[k]", "two lines"] {
        assert!(frames.iter().any(|(title, _)| title.contains(shown)), "{shown} in {frames:?}");
    }
}

#[test]
fn a_view_that_the_input_lacks_is_explained() {
    let sandbox = Sandbox::with_trace(&orders_request());
    assert!(sandbox.error(&["flame", "trace.json", "--view", "busy"]).contains("no busy time"));
}
