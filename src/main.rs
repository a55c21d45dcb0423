#[global_allocator]
static ALLOCATOR: dynoscope::Allocator = dynoscope::Allocator;

#[expect(
    unsafe_code,
    reason = "the loader must call it before Rust's runtime starts"
)]
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = dynoscope::note_inheritance;

fn main() -> std::process::ExitCode {
    dynoscope::Dynoscope::new().main()
}
