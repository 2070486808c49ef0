//! Where a wheel's files go.

use anyhow::{Context, Result, bail};
use boincpack_model::{Owner, Source};
use boincpack_pack::TreePath;
use boincpack_packages::{EntryPoint, Package, Python, generated, read_member};
use boincpack_recipe::WheelPin;
use boincpack_target::Os;
use boincpack_tree::{Files, Item, tree_path};

/// The name of a wheel's folder of metadata.
pub fn dist_info(files: &Files) -> Result<&str> {
    (files.keys())
        .filter_map(|path| path.as_str().strip_suffix("/WHEEL"))
        .find(|folder| folder.ends_with(".dist-info") && !folder.contains('/'))
        .context("it has no .dist-info/WHEEL, so it is not a wheel")
}

pub fn lay_out(pin: &WheelPin, files: Files, python: &Python) -> Result<Package> {
    let dist_info = dist_info(&files)?.to_owned();
    let site_packages = python.site_packages();
    let mut package = Package::new(Owner::new(Source::Pypi, &pin.name, &pin.version), Files::new());
    let metadata = read_member(&files, &format!("{dist_info}/METADATA"))?;
    package.owner.license = boincpack_packages::licence(&metadata.unwrap_or_default());
    let declared = read_member(&files, &format!("{dist_info}/entry_points.txt"))?;
    package.entry_points = commands(&declared.unwrap_or_default())?;

    for (path, item) in files.into_iter().filter(|(_, item)| *item != Item::Folder) {
        let parts: Vec<&str> = path.as_str().splitn(3, '/').collect();
        let destination = match parts[..] {
            [top, scheme, rest] if top.ends_with(".data") => match scheme {
                "purelib" | "platlib" => format!("{site_packages}/{rest}"),
                "data" => rest.to_owned(),
                "headers" if python.os == Os::Windows => format!("include/{}/{rest}", pin.name),
                "headers" => format!("include/python3.{}/{}/{rest}", python.minor, pin.name),
                "scripts" => {
                    add_script(
                        &mut package,
                        python,
                        tree_path(format!("{}/{rest}", python.scripts()))?,
                        item,
                    )?;
                    continue;
                }
                _ => bail!("{path} is in a folder that the wheel format does not define"),
            },
            _ => format!("{site_packages}/{path}"),
        };
        package.files.insert(tree_path(destination)?, item);
    }
    let installer = tree_path(format!("{site_packages}/{dist_info}/INSTALLER"))?;
    package.files.insert(installer, generated(b"boincpack\n", false)?);
    Ok(package)
}

/// A script that starts with `#!python` is to run under the environment's interpreter.
fn add_script(
    package: &mut Package,
    python: &Python,
    path: TreePath,
    mut item: Item,
) -> Result<()> {
    if let Item::File(file) = &mut item {
        file.executable = true;
        if file.content.starts_with(b"#!python")? {
            let bytes = file.content.to_vec()?;
            let body = &bytes[bytes.iter().position(|b| *b == b'\n').unwrap_or(bytes.len())..];
            match python.os {
                Os::Linux => item = generated(&[python.shebang().as_bytes(), body].concat(), true)?,
                Os::Windows => {
                    let name = path.file_name().trim_end_matches(".py");
                    package.entry_points.push(EntryPoint::of_script(name, body));
                }
            }
        }
    }
    package.files.insert(path, item);
    Ok(())
}

fn commands(entry_points_txt: &str) -> Result<Vec<EntryPoint>> {
    let mut section = "";
    let mut commands = Vec::new();
    for line in entry_points_txt.lines().map(str::trim) {
        if line.starts_with('[') {
            section = line;
        } else if matches!(section, "[console_scripts]" | "[gui_scripts]")
            && !line.is_empty()
            && !line.starts_with(['#', ';'])
        {
            commands.push(EntryPoint::parse(line)?);
        }
    }
    Ok(commands)
}
