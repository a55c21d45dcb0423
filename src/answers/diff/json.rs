//! The findings of `diff` as JSON.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::causes::{LineChange, PathChange};
use super::findings::DiffFindings;
use super::functions::FunctionPair;
use super::gates::JudgedGate;
use super::keys::KeyFinder;
use super::leading::Causes;
use super::measure::{CountChange, Measure};
use super::scope::Divisor;
use crate::answers::naming::{FunctionKeys, PlaceKeys, with_keys};

impl Serialize for DiffFindings<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl DiffFindings<'_> {
    fn to_json(&self) -> Value {
        let keys = KeyFinder::new(&self.comparison);
        let lists = [
            self.functions.changed(),
            self.functions.added(),
            self.functions.gone(),
        ];
        let counts = lists.each_ref().map(Vec::len);
        let [changed, added, gone] = lists.map(|mut pairs| {
            pairs.truncate(self.options.top.unwrap_or(usize::MAX));
            pairs
        });
        let objects = |pairs: &[&(FunctionPair, CountChange)]| {
            Value::from_iter(pairs.iter().map(|pair| function_json(pair, &keys)))
        };
        let tripped = self.tripped_gates.iter();

        json!({
            "verdict": self.verdict_json(),
            "gates": Value::from_iter(self.gates.iter().map(gate_json)),
            "causes": self.causes_json(&keys),
            "waits": self.verdict.waits.as_ref().map(|waits| json!({
                "elapsed": with_change(json!({}), Some(waits.elapsed)),
                "waiting": with_change(json!({}), Some(waits.waiting)),
                "lines": Value::from_iter(waits.lines.iter().map(|line| line_json(line, &keys))),
            })),
            "counters": self.totals_json(Measure::counters()),
            "caches": self.totals_json(Measure::misses()),
            "costs": self.totals_json(Measure::COSTS.into_iter()),
            "cost_unit": self.comparison.cost_unit().label(),
            "scope": self.scope_json(),
            "estimated": self.comparison.is_estimated(),
            "sorted_by": self.functions.measure.label(),
            "functions": objects(&changed),
            "added": names_json(&added),
            "added_functions": objects(&added),
            "gone": names_json(&gone),
            "gone_functions": objects(&gone),
            "function_counts": {"changed": counts[0], "added": counts[1], "gone": counts[2]},
            "lines": Value::from_iter(self.lines.iter().map(|line| line_json(line, &keys))),
            "paths": Value::from_iter(self.paths.iter().map(|path| path_json(path, &keys))),
            "tripped": Value::from_iter(tripped.map(|tripped| tripped.gate.measure.label())),
            "not_judged": self.doubts,
            "warnings": self.warnings,
        })
    }

    fn verdict_json(&self) -> Value {
        let verdict = json!({
            "outcome": self.verdict.outcome.label(),
            "text": self.verdict_sentence(),
            "measure": self.verdict.measure.label(),
        });
        with_change(verdict, self.verdict.figure)
    }

    /// What the text lists below the verdict, in its order.
    fn causes_json(&self, keys: &KeyFinder) -> Value {
        let mut lines = Vec::new();
        let mut functions = Vec::new();
        for position in self.shown_causes(usize::MAX) {
            match &self.leading.causes {
                Causes::Lines(all) => lines.push(line_json(&all[position], keys)),
                Causes::Functions(all) => functions.push(function_json(&all[position], keys)),
            }
        }
        json!({
            "measure": self.leading.measure.label(),
            "count": self.leading.len(),
            "lines": lines,
            "functions": functions,
        })
    }

    fn totals_json(&self, measures: impl Iterator<Item = Measure>) -> Value {
        // Programs that read sampled folders expect the noise, even of a counter that is unknown.
        let blank = if self.comparison.tells_only_cost() {
            json!({"noise": null})
        } else {
            json!({})
        };
        let total_of = |measure| with_change(blank.clone(), self.comparison.total(measure));
        measures
            .map(|measure| (measure.label(), total_of(measure)))
            .collect()
    }

    fn scope_json(&self) -> Value {
        let scope = self.comparison.scope;
        let per = match &scope.divisor {
            Divisor::Calls(name) => Some(name),
            _ => None,
        };
        json!({
            "function": scope.function.as_ref().map(|pattern| pattern.as_str()),
            "binary": scope.binary,
            "per": per,
            "shares": matches!(scope.divisor, Divisor::WholeRun),
        })
    }
}

/// Adds `old`, `new` and `change` to an object, and `noise` if there is any. The first three are
/// whole numbers unless they were divided.
fn with_change(mut object: Value, change: Option<CountChange>) -> Value {
    let values = match change {
        None => [Value::Null, Value::Null, Value::Null],
        Some(change) if change.divisors.is_none() => {
            [change.old, change.new, change.difference()].map(Value::from)
        }
        Some(change) => {
            let [old, new] = change.values();
            [old, new, change.growth()].map(Value::from)
        }
    };
    for (key, value) in ["old", "new", "change"].into_iter().zip(values) {
        object[key] = value;
    }
    if let Some(noise) = change.and_then(|change| change.noise) {
        object["noise"] = json!(noise);
    }
    object
}

fn gate_json(judged: &JudgedGate) -> Value {
    let gate = json!({
        "measure": judged.gate.measure.label(),
        "limit_percent": judged.gate.limit_percent,
        "outcome": judged.outcome.label(),
    });
    with_change(gate, judged.total)
}

fn line_json(line: &LineChange, keys: &KeyFinder) -> Value {
    let place = PlaceKeys {
        file: Some(&line.file),
        line: line.line,
    };
    let named = with_keys(
        json!({"function": line.function, "text": line.text}),
        keys.of_line(line),
    );
    with_change(with_keys(named, place), Some(line.change))
}

fn path_json(path: &PathChange, keys: &KeyFinder) -> Value {
    let steps = path.functions.iter().zip(&path.ids);
    let frames: Vec<FunctionKeys> = steps
        .map(|(name, id)| keys.of_function(name, *id))
        .collect();
    with_change(
        json!({"functions": path.functions, "frames": frames}),
        Some(path.change),
    )
}

fn function_json((pair, change): &(FunctionPair, CountChange), keys: &KeyFinder) -> Value {
    let named = with_keys(
        json!({"name": pair.name}),
        keys.of_function(&pair.function, pair.id),
    );
    let mut function = with_change(named, Some(*change));
    for (key, count) in [("old", pair.old), ("new", pair.new)] {
        if count.is_none() {
            function[key] = Value::Null;
        }
    }
    function
}

fn names_json(pairs: &[&(FunctionPair, CountChange)]) -> Value {
    pairs.iter().map(|(pair, _)| pair.name.as_str()).collect()
}
