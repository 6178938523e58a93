//! Files, folders and pipes as inputs, whole and damaged.

use std::fs::File;
use std::io::Write;

use flate2::write::GzEncoder;
use tracing_subscriber::layer::SubscriberExt;

use crate::{Sandbox, orders_request};

/// Records `run.spanscope`, with one job in each of ten chunks.
fn with_capture() -> Sandbox {
    let sandbox = Sandbox::new();
    // Without stack samples, each job makes a chunk of the same size.
    let (layer, profiler) =
        spanscope::builder().stacks(false).output(sandbox.path("run.spanscope")).build();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
        for _ in 0..10 {
            tracing::info_span!("job")
                .in_scope(|| (0..50).for_each(|_| tracing::info_span!("step").in_scope(|| {})));
            profiler.flush();
        }
    });
    profiler.finish();
    sandbox
}

#[test]
fn a_bad_file_gets_one_line_with_its_name_and_the_cause() {
    let sandbox = Sandbox::new();
    let files: [(&str, &[u8], &str); 6] = [
        ("empty", b"", "empty"),
        ("foreign", b"GIF89a", "neither a spanscope capture nor"),
        ("newer", b"\x89spanscope\r\n\x1a\n\xff\x00", "upgrade spanscope"),
        ("headless", b"\x89spans", "cut short"),
        ("other.json", b"{\"name\": 1}", "holds no trace"),
        ("cut.json", b"{\"data\": [{\"spans\": [", "line 1"),
    ];
    files.iter().for_each(|(name, bytes, _)| sandbox.write(name, bytes));
    std::fs::create_dir(sandbox.path("folder")).unwrap();
    let others = [("missing", "o such file"), ("folder", "no capture")];
    for (name, cause) in files.map(|(name, _, cause)| (name, cause)).into_iter().chain(others) {
        for command in ["report", "flame"] {
            let message = sandbox.error(&[command, name]);
            assert!(
                message.starts_with(&format!("spanscope: {name}: ")) && message.contains(cause),
                "{message}"
            );
        }
    }
}

#[test]
fn a_cut_or_damaged_capture_gives_its_intact_chunks_and_says_what_is_missing() {
    let sandbox = with_capture();
    let whole = sandbox.read("run.spanscope");
    let mut damaged = whole.clone();
    damaged[whole.len() * 45 / 100] ^= 1;
    for (bytes, requests, loss) in
        [(&whole[..whole.len() * 55 / 100], 5, "cut short"), (&damaged, 9, "damaged")]
    {
        sandbox.write("hurt", bytes);
        let input = &sandbox.json(&["hurt"])["input"];
        assert!(input["requests"] == requests && input["complete"] == false, "{input}");
        assert!(input["warnings"][0].as_str().unwrap().contains(loss), "{input}");
    }
}

#[test]
fn files_folders_and_standard_input_are_merged() {
    let sandbox = with_capture();
    let trace = Sandbox::with_trace(&orders_request()).read("trace.json");
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&[b"\xef\xbb\xbf\r\n".as_slice(), &trace].concat()).unwrap();
    sandbox.write("trace.json.gz", packed.finish().unwrap());
    sandbox.write("notes.txt", "not a capture");
    assert_eq!(sandbox.json(&[".", "run.spanscope"])["input"]["requests"], 11);

    let mut command = sandbox.command(&["report", "-", "trace.json.gz"]);
    let output =
        command.stdin(File::open(sandbox.path("run.spanscope")).unwrap()).output().unwrap();
    assert!(output.stdout.starts_with(b"1 request and 10 jobs"), "{output:?}");
}

#[test]
fn times_that_were_rewritten_as_floats_or_strings_read_the_same() {
    let mut spans = orders_request();
    for span in &mut spans {
        span["startTime"] = span["startTime"].as_f64().into();
        span["duration"] = span["duration"].to_string().into();
    }
    let report = |spans: &[_]| Sandbox::with_trace(spans).json(&["trace.json"]);
    assert_eq!(report(&spans), report(&orders_request()));
}

#[test]
fn output_never_replaces_a_capture() {
    let sandbox = with_capture();
    let before = sandbox.read("run.spanscope");
    assert!(
        sandbox
            .error(&["flame", "run.spanscope", "-o", "./run.spanscope"])
            .contains("will not overwrite")
    );
    assert_eq!(sandbox.read("run.spanscope"), before);
}
