//! `dynoscope layout`: prints what a better order of blocks and functions would save.

mod advice;
mod json;
mod savings;
mod text;

use std::path::Path;

use anyhow::Result;
use bevy_ecs::world::World;
use dynoscope_systems::analysis::layout::{FunctionLayout, LayoutGain};
use dynoscope_systems::binary::{Binary, Linker};
use dynoscope_systems::bolt;
use dynoscope_systems::bolt::gap::skipped_functions;
use dynoscope_systems::core::Error;
use dynoscope_systems::core::diagnostics::plural;
use dynoscope_systems::emit::order_file::{OrderFile, OrderFormat};
use dynoscope_systems::run::Request;

use self::advice::Advice;
use self::savings::Savings;
use super::folder;
use super::invocation::Invocation;
use super::output_file::{is_standard_output, refuse_overwriting_input, write_file};
use crate::args::{FolderChoice, LayoutArgs, Subject};
use crate::console::Console;

pub fn run(args: &LayoutArgs, invocation: &Invocation) -> Result<()> {
    match args.inputs.subject()? {
        Subject::Inputs(request) => lay_out(args, *request, invocation),
        Subject::Folder(choice) => recall(args, &choice, invocation.console),
    }
}

fn lay_out(args: &LayoutArgs, mut request: Request, invocation: &Invocation) -> Result<()> {
    let console = invocation.console;
    if let Some(path) = &args.order_file {
        request.options.output = Some(path.clone());
        refuse_overwriting_input(path, &request)?;
    }
    let world: &World = invocation.analyze(request, |engine, _| {
        // BOLT's view tells which functions llvm-bolt will leave as they are.
        engine.needs::<LayoutGain>().require(bolt::view::plugin);
        Ok(())
    })?;
    let binary = world.resource::<Binary>();
    require_code_that_ran(world)?;

    let mut written = None;
    if let Some(path) = &args.order_file {
        let format = order_format(args, binary)?;
        write_order(world, format, path, console)?;
        if is_standard_output(path) {
            return Ok(());
        }
        written = Some((format, path.as_path()));
    }

    let skipped = skipped_functions(world.resource(), binary).into_iter();
    let skipped = skipped.map(|(id, why)| (id, why.to_owned())).collect();
    let savings = Savings::of(world.resource(), &skipped, args.top);
    print(world, &savings, &Advice::new(world, written), console)
}

fn recall(args: &LayoutArgs, choice: &FolderChoice, console: &Console) -> Result<()> {
    choice.refuse(&[("--order-file", args.order_file.is_some())])?;
    let folder = folder::open(choice, console)?;
    let mut recall = folder::recall_binary(&folder, choice, console)?;
    recall.add_layout_gain()?;
    recall.add_totals()?;
    let skipped = recall.skipped_by_bolt()?;

    folder::warn_if_profile_is_gone(&recall, choice, console);

    let world = &recall.world;
    require_code_that_ran(world)?;
    let savings = Savings::of(world.resource(), &skipped, args.top);
    print(world, &savings, &Advice::new(world, None), console)
}

fn require_code_that_ran(world: &World) -> Result<(), Error> {
    if world.resource::<LayoutGain>().functions.is_empty() {
        let cause = "the profile shows none of its functions running";
        let remedy = "record a run that spends time in it";
        return Err(Error::in_file(
            world.resource::<Binary>().path(),
            cause,
            remedy,
        ));
    }
    Ok(())
}

fn print(world: &World, savings: &Savings, advice: &Advice, console: &Console) -> Result<()> {
    if console.json {
        console.print_json(&json::layout(world, savings, advice))
    } else {
        console.print(&text::layout(world, savings, advice))
    }
}

fn order_format(args: &LayoutArgs, binary: &Binary) -> Result<OrderFormat, Error> {
    let linker = Linker::of(binary);
    let format = args.order_format().or(OrderFormat::of(linker));
    format.ok_or_else(|| {
        let cause = format!("no order can be written for its linker, {}", linker.name());
        Error::in_file(binary.path(), cause, "give --for lld, ld or bolt")
    })
}

fn write_order(world: &World, format: OrderFormat, path: &Path, console: &Console) -> Result<()> {
    let binary = world.resource::<Binary>();
    let order = OrderFile::new(binary, world.resource::<FunctionLayout>(), format);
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
