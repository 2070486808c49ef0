fn main() {
    boincpack_launcher::run::main()
}
