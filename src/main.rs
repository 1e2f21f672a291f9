fn main() -> std::process::ExitCode {
    ptyard::run()
}
