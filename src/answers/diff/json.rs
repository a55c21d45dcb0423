//! The findings of `diff` as JSON.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::findings::DiffFindings;
use super::functions::FunctionPair;
use super::measure::{CountChange, Measure};
use super::scope::Divisor;

impl Serialize for DiffFindings<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl DiffFindings<'_> {
    fn to_json(&self) -> Value {
        let lines = self.lines.iter().map(|line| {
            let place = json!({"file": line.file, "line": line.line, "function": line.function, "text": line.text});
            with_change(place, Some(line.change))
        });
        let paths = self.paths.iter();
        let paths =
            paths.map(|path| with_change(json!({"functions": path.functions}), Some(path.change)));
        let changed = self.functions.changed().into_iter().map(function_json);
        let tripped = self.tripped_gates.iter();

        json!({
            "counters": self.totals_json(Measure::counters()),
            "caches": self.totals_json(Measure::misses()),
            "costs": self.totals_json(Measure::COSTS.into_iter()),
            "cost_unit": self.comparison.cost_unit().label(),
            "scope": self.scope_json(),
            "estimated": self.comparison.is_estimated(),
            "sorted_by": self.functions.measure.label(),
            "functions": Value::from_iter(changed),
            "added": names_json(&self.functions.added()),
            "gone": names_json(&self.functions.gone()),
            "lines": Value::from_iter(lines),
            "paths": Value::from_iter(paths),
            "tripped": Value::from_iter(tripped.map(|tripped| tripped.gate.measure.label())),
            "not_judged": self.doubts,
            "warnings": self.warnings,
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

fn function_json((pair, change): &(FunctionPair, CountChange)) -> Value {
    let mut function = with_change(json!({"name": pair.name}), Some(*change));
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
