//! The graph of a profile that has only call counts. Every call of a function is taken to cost the
//! same.

use super::builder::GraphBuilder;
use super::work::BinaryWork;

pub(super) fn add(builder: &mut GraphBuilder, work: &[BinaryWork]) {
    for binary in work {
        for call in &binary.calls {
            let callee = builder
                .functions
                .site_in(call.callee_binary, call.callee)
                .function;
            let site = call
                .site
                .map(|site| builder.functions.site_in(binary.binary, site));
            add_missing_activations(builder);

            match site {
                Some(site) => _ = builder.add_call(site.function, site.address, callee, call.count),
                None => {
                    let weight = &mut builder.activations[callee].root_weight;
                    *weight = weight.saturating_add(call.count);
                }
            }
        }
    }
}

/// Each function has one activation, under its own number.
fn add_missing_activations(builder: &mut GraphBuilder) {
    for function in builder.activations.len()..builder.functions.all.len() {
        builder.add_activation(function);
        builder.activations[function].self_weight = 1;
    }
}
