//! Traces that other programs made, against figures that were calculated independently.

use serde_json::Value;

use crate::Sandbox;

fn path(name: &str) -> String {
    format!(
        "{}/traces/{name}",
        std::env::var("SPANSCOPE_CORPUS").expect("SPANSCOPE_CORPUS names the corpus")
    )
}

fn list<'a>(report: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    report[key].as_array().unwrap().iter()
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_crisps_self_times_match_exactly() {
    let files: Vec<_> =
        std::fs::read_dir(path("critical-path")).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let trace: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let expected = trace["testing"].get(0).unwrap_or(&trace["testing"]["opTimeExclusive"]);
        let report = Sandbox::new().json(&[file.to_str().unwrap()]);
        for (name, micros) in expected.as_object().unwrap() {
            let is_named = |it: &&Value| {
                *name
                    == format!(
                        "[{}] {}",
                        it["service"].as_str().unwrap(),
                        it["name"].as_str().unwrap()
                    )
            };
            let ours: f64 = list(&report, "frames")
                .filter(is_named)
                .map(|it| it["self_ms"].as_f64().unwrap())
                .sum();
            assert_eq!((ours * 1e3).round(), micros.as_f64().unwrap(), "{name} in {file:?}");
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_hotrods_shares_match_within_a_point() {
    let cases: [(_, _, &[_]); 4] = [
        ("one-user", 701.0, &[("SELECT", 0.437), ("GetDriver", 0.262), ("GET /route", 0.263)]),
        ("one-user-pool10", 576.0, &[("GET /route", 0.124)]),
        ("three-users", 899.0, &[("SELECT", 0.556)]),
        ("three-users-nomutex", 752.0, &[]),
    ];
    for (name, mean, shares) in cases {
        let report = Sandbox::new().json(&[&path(&format!("hotrod/{name}.json.gz"))]);
        assert_eq!(report["endpoints"][0]["mean_ms"].as_f64().unwrap().round(), mean);
        for (start, share) in shares {
            let frame = list(&report, "frames")
                .find(|it| it["name"].as_str().unwrap().starts_with(start))
                .unwrap();
            assert!((frame["share"].as_f64().unwrap() - share).abs() < 0.01, "{name}: {frame}");
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_traces_without_a_loop_have_none() {
    for name in ["async-children.json", "hotel-light-load.json.gz", "hotel-heavy-load.json.gz"] {
        let report = Sandbox::new().json(&[&path(&format!("jaeger/{name}"))]);
        assert!(
            report["input"]["requests"] != 0
                && list(&report, "findings").all(|it| it["rule"] != "n-plus-one"),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_hotrod_has_three_causes_and_gets_three_findings() {
    let findings =
        |name| Sandbox::new().json(&[&path(&format!("hotrod/{name}.json.gz"))])["findings"].clone();
    let rules = |findings: &Value| {
        Vec::from_iter(findings.as_array().unwrap().iter().map(|it| it["rule"].clone()))
    };
    let capped = findings("one-user");
    assert_eq!(rules(&capped), ["hotspot", "capped-concurrency", "n-plus-one"]);
    assert!(
        capped[1]["concurrency"] == 3
            && capped[1]["calls_per_request"] == 10.0
            && capped[2]["calls_per_request"] == 12.5
    );
    assert!((capped[1]["saving_ms"].as_f64().unwrap() - 118.0).abs() < 5.0, "{}", capped[1]);
    assert_eq!(rules(&findings("one-user-pool10")), ["hotspot", "n-plus-one", "fan-out"]);
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_hotrods_mutex_is_found_and_only_where_it_is() {
    let contended = |name: &str| {
        let report = Sandbox::new().json(&[&path(name)]);
        Vec::from_iter(
            list(&report, "findings")
                .filter(|it| it["rule"] == "contention")
                .map(|it| it["subject"].clone()),
        )
    };
    assert_eq!(
        contended("hotrod/three-users.json.gz"),
        ["SELECT * FROM customer WHERE customer_id=?"]
    );
    for name in [
        "hotrod/three-users-nomutex",
        "hotrod/one-user",
        "hotrod/one-user-pool10",
        "jaeger/hotel-light-load",
    ] {
        assert_eq!(contended(&format!("{name}.json.gz")), [] as [&str; 0], "{name}");
    }
}
