//! `dynoscope layout`: prints what a better order of blocks and functions would save.

use std::path::Path;

use anyhow::Result;
use dynoscope_systems::analysis::layout::FunctionLayout;
use dynoscope_systems::binary::{Binary, Linker};
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::core::{Error, Finished};
use dynoscope_systems::emit::order_file::{OrderFile, OrderFormat};

use super::subject::{chosen_binary, results_of};
use crate::answers::layout::{self, Layout};
use crate::args::{LayoutArgs, Subject};
use crate::console::Console;
use crate::invocation::Invocation;
use crate::output_file::{is_standard_output, refuse_overwriting_input, write_file};

pub fn run(args: &LayoutArgs, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    let mut subject = args.inputs.subject()?;
    subject.refuse_for_folder(&[("--order-file", args.order_file.is_some())])?;
    if let (Some(path), Subject::Inputs(request)) = (&args.order_file, &mut subject) {
        request.options.output = Some(path.clone());
        refuse_overwriting_input(path, request)?;
    }
    let results = results_of(&subject, &layout::question(), invocation)?;
    let binary = chosen_binary(&results, &subject, console)?;

    let mut written = None;
    if let Some(path) = &args.order_file {
        layout::gains(&results, binary)?;
        let world = &results.products[0];
        let format = order_format(args, world.get())?;
        write_order(world, format, path, console)?;
        if is_standard_output(path) {
            return Ok(());
        }
        written = Some((format, path.as_path()));
    }
    console.answer(&Layout::of(
        &results,
        binary,
        args.top,
        written,
        &args.inputs.reading_flags(),
    )?)
}

fn order_format(args: &LayoutArgs, binary: &Binary) -> Result<OrderFormat, Error> {
    let linker = Linker::of(binary);
    let format = args.order_format().or(OrderFormat::of(linker));
    format.ok_or_else(|| {
        let cause = format!("no order can be written for its linker, {}", linker.name());
        Error::in_file(binary.path(), cause, "give --for lld, ld or bolt")
    })
}

fn write_order(
    world: &Finished,
    format: OrderFormat,
    path: &Path,
    console: &Console,
) -> Result<()> {
    let binary = world.get::<Binary>();
    let order = OrderFile::new(binary, world.get::<FunctionLayout>(), format);
    if order.is_empty() {
        let cause = "the functions that ran have no symbols, so they cannot be listed";
        let remedy = "use a build that is not stripped, or give --debug-file";
        return Err(Error::in_file(binary.path(), cause, remedy).into());
    }
    if order.unnamed > 0 {
        console.warn(&format!(
            "the order leaves out {} without a symbol that it can hold",
            plural(order.unnamed, "function")
        ));
    }
    write_file(path, |file| order.contents()(file))
}
