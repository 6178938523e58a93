//! `listen`, on a free port of the loopback address.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use flate2::write::GzEncoder;
use rustix::process::{Pid, Signal, kill_process};

use crate::Sandbox;
use crate::traces::{otlp, otlp_spans};

pub const JSON: &str = "content-type: application/json";
const GZIPPED: &str = "content-type: application/json\r\ncontent-encoding: gzip";

pub struct Listener {
    child: Option<Child>,
    address: String,
    pub sandbox: Sandbox,
}

impl Listener {
    pub fn start() -> Self {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(&["listen", "--address", "127.0.0.1:0"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        Self { address: line.split('/').nth(2).unwrap().to_owned(), child: Some(child), sandbox }
    }

    fn begin(&self, headers: &str, length: usize) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!(
            "POST /v1/traces HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\
             content-length: {length}\r\n{headers}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    pub fn post(&self, headers: &str, body: &[u8]) -> String {
        let (mut stream, mut answer) = (self.begin(headers, body.len()), Vec::new());
        // A refusal may close the connection before the body is through.
        let _ = stream.write_all(body);
        let _ = stream.read_to_end(&mut answer);
        String::from_utf8_lossy(&answer).replace("HTTP/1.1 ", "")
    }

    pub fn stop(&mut self, signal: Signal) -> String {
        let child = self.child.take().unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    }

    pub fn folder(&self) -> String {
        let mut entries = self
            .sandbox
            .path("spanscope-captures")
            .read_dir()
            .unwrap()
            .map(|it| it.unwrap().path());
        entries.find(|path| path.is_dir()).unwrap().display().to_string()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.child.is_some() {
            self.stop(Signal::KILL);
        }
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

#[test]
fn what_was_acknowledged_is_in_the_file_even_after_a_kill() {
    let (mut listener, spans) = (Listener::start(), otlp_spans());
    assert!(listener.post(JSON, otlp(&spans[5..]).to_string().as_bytes()).starts_with("200"));
    assert!(
        listener.post(GZIPPED, &gzip(otlp(&spans[..5]).to_string().as_bytes())).ends_with("{}")
    );
    listener.stop(Signal::KILL);
    let report = listener.sandbox.json(&[&listener.folder()]);
    assert!(
        report["input"]["spans"] == 15 && report["findings"][0]["calls_per_request"] == 12.0,
        "{report}"
    );
}

#[test]
fn a_word_that_is_proved_by_a_later_export_is_shown_in_the_earlier_ones_too() {
    let mut listener = Listener::start();
    for id in 1..=8 {
        let tags =
            [("http.method", "GET".into()), ("http.url", format!("http://api/zithers/{id}"))];
        let span = crate::planted::otlp_span(id, "GET", &tags);
        assert!(listener.post(JSON, otlp(&[span]).to_string().as_bytes()).starts_with("200"));
    }
    listener.stop(Signal::KILL);
    let report = listener.sandbox.json(&[&listener.folder(), "--all"]);
    let frames = report["frames"].as_array().unwrap().iter();
    let calls: Vec<_> =
        frames.filter_map(|it| it["name"].as_str()).filter(|it| it.starts_with("GET")).collect();
    assert_eq!(calls, ["GET api/zithers/{id}"]);
}

#[test]
fn it_answers_with_the_specifications_codes() {
    let listener = Listener::start();
    let protobuf = "content-type: application/x-protobuf";
    let cases: [(&str, &[u8], &str); 7] = [
        (protobuf, b"", "200"),
        (protobuf, b"\x0a\x7f", "400"),
        (JSON, b"{", "400"),
        (GZIPPED, b"{}", "400"),
        (GZIPPED, &gzip(&vec![b' '; 21 << 20]), "413"),
        ("content-type: text/plain", b"", "415"),
        (
            JSON,
            br#"{"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}"#,
            r#""rejectedSpans":"1""#,
        ),
    ];
    for (headers, body, expected) in cases {
        let answer = listener.post(headers, body);
        assert!(
            answer.starts_with(expected)
                || answer.starts_with("200") && expected.len() > 3 && answer.contains(expected),
            "{answer}"
        );
    }
    // The server answers "100 Continue" only once it has admitted the request.
    let hold = |_| {
        let mut stream = listener.begin(&format!("{JSON}\r\nexpect: 100-continue"), 2);
        stream.read_exact(&mut [0; 12]).map(|()| stream).unwrap()
    };
    let _held: Vec<_> = (0..16).map(hold).collect();
    let answer = listener.post(JSON, b"");
    assert!(answer.starts_with("503") && answer.contains("retry-after"), "{answer}");
}

#[test]
#[ignore = "needs PYTHON, with OpenTelemetry's SDK"]
fn python_sends_a_loop_and_it_is_found_with_no_span_lost() {
    let mut listener = Listener::start();
    let mut python = Command::new(std::env::var("PYTHON").expect("PYTHON is set"));
    python
        .args(["-c", include_str!("orders.py")])
        .env("no_proxy", "*")
        .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    assert!(
        python
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", listener.address))
            .status()
            .unwrap()
            .success()
    );
    let text = listener.stop(Signal::INT);
    assert!(
        text.contains("50 requests in")
            && text.contains("from 1,050 spans")
            && !text.contains("warning"),
        "{text}"
    );
    assert!(
        text.contains("n-plus-one in GET /orders") && text.contains("20 calls a request"),
        "{text}"
    );
    assert!(
        !String::from_utf8_lossy(&std::fs::read(listener.folder() + "/otlp.spanscope").unwrap())
            .contains("hunter2")
    );
}
