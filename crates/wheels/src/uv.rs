//! Running uv.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_support::text::last_lines;
use boincpack_tools::{InstalledTool, Sandbox, Tool};
use url::Url;

pub const EXTRA_VARIABLES: [&str; 3] = ["UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"];
pub const DEFAULT_VARIABLES: [&str; 3] = ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"];

/// uv with our cache, about to run `subcommand` with this Python.
pub fn command(
    builder: Builder,
    uv: &InstalledTool,
    python: &InstalledTool,
    subcommand: &[&str],
    sandbox: Option<Sandbox>,
) -> Command {
    let program = uv.program("uv");
    let mut command = sandbox.map_or(Command::new(&program), |sandbox| sandbox.command(&program));
    command
        .args(subcommand)
        .args(["--no-python-downloads", "--color", "never", "--python"])
        .arg(python.program("python"))
        .env("UV_CACHE_DIR", builder.cache.root().join("uv"))
        .env_remove("UV_NO_SOURCES")
        .env_remove("UV_NO_SOURCES_PACKAGE")
        // A secret that is spread over two lines could not be hidden.
        .env("UV_NO_WRAP", "1");
    command
}

/// What the `uv.lock` in a project's folder installs, as a requirements file. No package's code runs.
pub fn export_project_lock(builder: Builder, folder: &Path) -> Result<String> {
    let uv = boincpack_tools::install(builder, Tool::Uv)?;
    let output = command(builder, &uv, &uv, &["export", "--format", "requirements.txt"], None)
        .args([
            "--frozen",
            "--offline",
            "--no-config",
            "--no-default-groups",
            "--no-hashes",
            "--no-annotate",
            "--no-header",
        ])
        .current_dir(folder)
        .output()
        .context("cannot start uv")?;
    ensure!(output.status.success(), "{}", last_lines(&output.stderr, 15));
    Ok(String::from_utf8(output.stdout)?)
}

/// The index that uv takes if nothing names another. No server is asked.
pub fn public_index(builder: Builder) -> Result<Url> {
    const FLAG: &str = "--index-url ";
    let uv = boincpack_tools::install(builder, Tool::Uv)?;
    let mut command =
        command(builder, &uv, &uv, &["pip", "compile", "-", "--emit-index-url"], None);
    for name in DEFAULT_VARIABLES.into_iter().chain(EXTRA_VARIABLES).chain(["UV_CONFIG_FILE"]) {
        command.env_remove(name);
    }
    let output = command.args(["--offline", "--no-config"]).output().context("cannot start uv")?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let address = printed.lines().find_map(|line| line.strip_prefix(FLAG)?.parse().ok());
    address.with_context(|| format!("uv names no default index: {}", last_lines(&output.stderr, 5)))
}
