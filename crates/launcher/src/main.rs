//! The launcher's program, whose work is all in its library.

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: boincpack_support::huge_pages::HugePages =
    boincpack_support::huge_pages::HugePages;

fn main() {
    boincpack_launcher::run::main()
}
