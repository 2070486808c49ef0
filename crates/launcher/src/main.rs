//! The launcher's program, whose work is all in its library.

fn main() {
    boincpack_launcher::run::main()
}
