#[global_allocator]
static ALLOCATOR: dynoscope::Allocator = dynoscope::Allocator;

fn main() -> std::process::ExitCode {
    dynoscope::Dynoscope::new().main()
}
