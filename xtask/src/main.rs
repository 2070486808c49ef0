//! The command line: flags, progress and printing. The work is done in `crates/`.

mod commands;
mod flags;
mod settings;
mod table;
mod terminal;

use std::process::ExitCode;

use boincpack_support::progress::Reporter;
use clap::FromArgMatches;
use clap::error::ErrorKind;
use commands::{batch, channels, check, inspect, keys, project, reference, release, start, status};
use flags::{Cli, Command};
use terminal::Terminal;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: boincpack_support::huge_pages::HugePages =
    boincpack_support::huge_pages::HugePages;

fn main() -> ExitCode {
    settings::prepare_environment();
    let cli = Cli::from_arg_matches(&flags::help::command().get_matches());
    let cli = cli.unwrap_or_else(|error| error.exit());
    if let Err(cause) = flags::agreement::check(&cli, std::env::args_os()) {
        flags::help::command().error(ErrorKind::ArgumentConflict, cause).exit();
    }
    let terminal = Terminal::new(cli.json, cli.verbose);
    let outcome = settings::limit_threads(cli.threads).and_then(|()| run(cli.command, &terminal));
    terminal.finish_step();
    match outcome {
        Ok(status) => status,
        Err(error) => {
            let causes: Vec<String> = error.chain().map(ToString::to_string).collect();
            let message = causes.join("\n  because: ");
            terminal.note(&format!("error: {message}"));
            if message.contains("UnknownIssuer") {
                terminal.note(
                    "hint: if your network has its own certificates, set SSL_CERT_FILE to a file that holds them"
                );
            }
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, terminal: &Terminal) -> anyhow::Result<ExitCode> {
    let outcome = match command {
        Command::Init(flags) => start::init(&flags, terminal),
        Command::Schema(flags) => start::schema(&flags, terminal),
        Command::Completions(flags) => start::completions(&flags, terminal),
        Command::Release(flags) => release::release(&flags, terminal),
        Command::Lock(flags) => release::lock(&flags, terminal),
        Command::Check(flags) => check::check(&flags, terminal),
        Command::Lint(flags) => check::lint(&flags, terminal),
        Command::Hosts(flags) => inspect::hosts(&flags, terminal),
        Command::Matrix(flags) => channels::matrix(&flags, terminal),
        Command::Merge(flags) => channels::merge(&flags, terminal),
        Command::Promote(flags) => channels::promote(&flags, terminal),
        Command::Publish(flags) => project::publish(&flags, terminal),
        Command::Rollback(flags) => project::rollback(&flags, terminal),
        Command::Retire(flags) => project::retire(&flags, terminal),
        Command::Status(flags) => status::status(&flags, terminal),
        Command::Failures(flags) => status::failures(&flags, terminal),
        Command::Batch(command) => batch::run(&command, terminal),
        Command::Keygen(flags) => keys::keygen(&flags, terminal),
        Command::Sign(flags) => keys::sign(&flags, terminal),
        Command::Verify(flags) => keys::verify(&flags, terminal),
        #[cfg(unix)]
        Command::Try(flags) => commands::trial::run(&flags, terminal),
        #[cfg(unix)]
        Command::Shell(flags) => return commands::shell::run(&flags, terminal),
        Command::Unpack(flags) => inspect::unpack(&flags, terminal),
        Command::Patch(flags) => inspect::patch(&flags, terminal),
        Command::Diff(flags) => inspect::diff(&flags, terminal),
        #[cfg(unix)]
        Command::Bench(flags) => commands::bench::run(&flags, terminal),
        Command::Launchers(flags) => release::launchers(&flags, terminal),
        Command::Clean(flags) => release::clean(&flags, terminal),
        Command::Reference { page } => reference::print(page, terminal),
        Command::LintWindows => release::lint_windows(terminal),
        Command::PinTools => release::pin_tools(terminal),
    };
    outcome.map(|()| ExitCode::SUCCESS)
}
