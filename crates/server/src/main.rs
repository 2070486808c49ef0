//! See the library.

fn main() -> std::process::ExitCode {
    boincpack_server::main()
}
