fn main() -> std::process::ExitCode {
    dynoscope::Dynoscope::new().main()
}
