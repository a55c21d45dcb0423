//! The dyno stats as text.

use dynoscope_schemas::{Address, Counter};
use dynoscope_systems::core::counts::total;

use super::ranking::{OpcodeCount, RankedFunction};
use super::{BoltGap, Stats};
use crate::answers::Answer;
use crate::answers::naming::CodeNames;
use crate::answers::quality::Figures;
use crate::render::{SampleColumns, TextTable, clean, number, number_or_unknown, percent};

impl Answer for Stats<'_> {
    fn to_text(&self) -> String {
        if let Some(columns) = self.profile.instead_of_counts() {
            return self.costs_text(columns);
        }

        let mut text = self.totals_table().to_string();
        if let Some(functions) = &self.functions {
            text += &format!("\n{}", self.functions_table(functions));
        }
        if let Some(opcodes) = &self.opcodes {
            text += &format!("\n{}", self.opcodes_table(opcodes));
        }
        if let Some(gap) = &self.bolt_gap {
            text += &format!("\n{}{}", self.gap_sentences(gap), self.gap_table(gap));
        }
        text
    }

    fn caveats(&self) -> Vec<String> {
        self.profile.caveats_of_binary(Figures::Counts)
    }

    fn details(&self) -> String {
        self.profile.describe()
    }
}

impl Stats<'_> {
    /// For samples that tell cost, and not how often code ran.
    fn costs_text(&self, columns: &SampleColumns) -> String {
        let mut table = columns.table(&["<function"]);
        for function in self.costliest.iter().flatten() {
            let name = function.keys.name().to_owned();
            table.row(columns.row(function.self_cost, function.samples, [name]));
        }
        let table = table.with_short_names("function");

        let total = columns.phrase(self.spending.cost, self.spending.observations);
        let mut text = format!(
            "{}: {total}\n\n{table}",
            clean(self.active.binary.file_name())
        );
        if let Some(opcodes) = &self.opcodes {
            let rows = opcodes
                .iter()
                .map(|opcode| [opcode.mnemonic.clone(), self.share(opcode.executions)]);
            let table = TextTable::new(&["<opcode", "share of the binary (estimated)"]);
            text += &format!("\n{}", table.with_rows(rows));
        }
        text + "\nFunctions are ranked by cost. With --json, `stats` also gives rough counters.\n"
    }

    fn totals_table(&self) -> TextTable {
        let mut table = TextTable::new(&[&self.profile.label("count"), "<counter"]);
        for label in Counter::ALL.iter().map(|counter| counter.label()) {
            table.row([
                number_or_unknown(self.counters[label].as_i64()),
                label.to_owned(),
            ]);
        }
        table
    }

    fn functions_table(&self, functions: &[RankedFunction]) -> TextTable {
        let labels: Vec<&str> = self.keys.iter().map(|key| key.label()).collect();
        let mut table = TextTable::new(&[&labels[..], &["<function"]].concat());
        for function in functions {
            let counts = labels
                .iter()
                .map(|label| number_or_unknown(function.counters[label].as_i64()));
            table.row(counts.chain([function.keys.name().to_owned()]));
        }
        table.with_short_names("function")
    }

    /// An opcode's first place shares its row. The others get a row each.
    fn opcodes_table(&self, opcodes: &[OpcodeCount]) -> TextTable {
        let places = opcodes.iter().flat_map(|opcode| &opcode.places);
        let names = CodeNames::of(&self.active, places.map(|place| Address(place.address)));
        let mut table = TextTable::new(&["<opcode", "executions", "share", "of which", "<at"]);
        for opcode in opcodes {
            let mut cells = vec![
                opcode.mnemonic.clone(),
                number(opcode.executions),
                self.share(opcode.executions),
            ];
            if opcode.places.is_empty() {
                table.row(cells);
                continue;
            }
            for place in &opcode.places {
                cells.push(number(place.executions));
                cells.push(names.place(Some(Address(place.address))));
                table.row(cells);
                cells = vec![String::new(); 3];
            }
        }
        table
    }

    fn gap_sentences(&self, gap: &BoltGap) -> String {
        let missing = total(gap.left_out.iter().map(|function| function.instructions));
        format!(
            "BOLT counts {} instructions. It leaves out {} ({}) in {} functions;\n\
             its counting conventions make up the rest of the difference.\n",
            number(gap.instructions_counted),
            number(missing),
            self.share(missing),
            number(gap.left_out.len())
        )
    }

    fn gap_table(&self, gap: &BoltGap) -> TextTable {
        let mut table = TextTable::new(&["instructions", "share", "<function", "<why"]);
        for function in gap.left_out.iter().take(self.top) {
            table.row([
                number(function.instructions),
                self.share(function.instructions),
                function.keys.name().to_owned(),
                function.reason.clone(),
            ]);
        }
        table.with_short_names("function")
    }

    fn share(&self, instructions: i64) -> String {
        percent(instructions, self.instructions)
    }
}
