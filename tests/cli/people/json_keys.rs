//! Every command's JSON names a function and a place by the same keys, and has the text's caveats.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::support::{Scratch, assert_mentions, json, succeed};

const DEMO: &str = "../../src/demo/shapes -p ../../src/demo/shapes.preagg";

fn objects_in<'a>(value: &'a Value, found: &mut Vec<&'a Map<String, Value>>) {
    let items = value.as_array().into_iter().flatten();
    let fields = value.as_object().into_iter().flat_map(Map::values);
    found.extend(value.as_object());
    items
        .chain(fields)
        .for_each(|inner| objects_in(inner, found));
}

fn commands(out: &str) -> Vec<String> {
    let questions = [
        "lines",
        "lines --function total_area",
        "tree",
        "advise",
        "functions",
        "stats --sort-by loads --opcodes 2",
        "icp",
        "layout",
    ];
    let mut commands = Vec::from(questions.map(|question| format!("{question} {DEMO}")));
    commands.push(format!("show {DEMO} total_area"));
    commands.push(format!("analyze {DEMO} -o {out}"));
    commands
}

#[test]
fn a_function_has_the_same_three_keys_in_every_command() {
    let scratch = Scratch::new();
    let listed = json(&format!("functions {DEMO} --top 0"));
    let addresses: BTreeMap<&str, &Value> = (listed["functions"].as_array().unwrap().iter())
        .map(|function| {
            (
                function["demangled"].as_str().unwrap(),
                &function["address"],
            )
        })
        .collect();
    let binary_id = &listed["functions"][0]["binary_id"];
    assert!(binary_id.is_string());

    for command in commands(&scratch.path("out")) {
        let answer = json(&command);
        let mut objects = Vec::new();
        objects_in(&answer, &mut objects);

        let mut named = 0;
        for object in objects {
            assert_eq!(object.contains_key("file"), object.contains_key("line"));
            assert!(!object.contains_key("function") || object.contains_key("demangled"));
            let name = object.get("demangled").and_then(Value::as_str);
            if let Some(address) = name.and_then(|name| addresses.get(name)) {
                assert_eq!(&object["function_address"], *address, "{command}: {name:?}");
                assert_eq!(&object["binary_id"], binary_id, "{command}: {name:?}");
                named += 1;
            }
        }
        assert!(named > 0, "{command}");
    }
}

#[test]
fn a_promoted_site_has_its_line() {
    let site = &json(&format!("icp {DEMO}"))["sites"][0];

    assert!(site["file"].as_str().unwrap().ends_with("shapes.cpp"));
    assert_eq!(site["line"], 25);
}

#[test]
fn caveats_are_in_the_json_and_jargon_only_in_the_details() {
    for question in ["lines", "tree", "functions", "stats", "layout"] {
        let command = format!("{question} b385c17/flow -p b385c17/sampled");
        let caveats = json(&command)["caveats"].clone();
        let caveats: Vec<&str> = (caveats.as_array().unwrap().iter())
            .map(|caveat| caveat.as_str().unwrap())
            .collect();
        let text = succeed(&command).out;

        assert_mentions(caveats[0], &["With only 57 samples"]);
        assert_mentions(&text, &caveats);
        assert!(!text.contains("attached") && !text.contains("density"));
        let detailed = succeed(&format!("{command} --verbose")).out;
        assert_mentions(&detailed, &[&text, "100.0% attached"]);
    }
}
