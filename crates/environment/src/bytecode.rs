//! Adding `.pyc` files to a tree, so that no host compiles.

use std::collections::BTreeMap;
use std::io::{BufReader, BufWriter, Read, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use boincpack_cache::store::{self, EntryWriter};
use boincpack_cache::{Area, Builder};
use boincpack_model::Owner;
use boincpack_pack::{Digest, TreePath};
use boincpack_packages::Python;
use boincpack_tools::InstalledTool;
use boincpack_tree::{Content, Node, Tree, tree_path};
use rayon::prelude::*;

const SCRIPT: &str = include_str!("compile_bytecode.py");

/// A builder-side Python of the target's minor version.
pub struct BytecodeCompiler<'a> {
    pub builder: Builder<'a>,
    pub python: &'a Python,
    pub tool: &'a InstalledTool,
}

type SourceFiles<'a> = Vec<(&'a TreePath, &'a Content)>;

impl BytecodeCompiler<'_> {
    /// Compiles the sources under `folders`, each package in a process of its own, so that its
    /// bytes depend on no other. A relocated source gets none: it would hold the placeholder.
    pub fn add_to(&self, tree: &mut Tree, folders: &[String]) -> Result<()> {
        let mut by_owner: BTreeMap<Arc<Owner>, SourceFiles> = BTreeMap::new();
        for (path, owner, file) in tree.files() {
            let is_source = folders.iter().any(|folder| path.as_str().starts_with(folder))
                && path.as_str().ends_with(".py");
            if is_source && file.relocations.is_none() {
                by_owner.entry(owner.clone()).or_default().push((path, &file.content));
            }
        }
        if by_owner.is_empty() {
            return Ok(());
        }
        self.builder.reporter.step("Compiling bytecode", 0);
        let compiled: Vec<_> =
            (by_owner.into_iter().collect::<Vec<_>>().into_par_iter().with_max_len(1))
                .map(|(owner, sources)| {
                    let key = Digest::of_json(&(SCRIPT, self.tool.id, &sources));
                    let compile = |writer: &mut EntryWriter| self.compile(&sources, writer);
                    let files =
                        store::load_or_fill(self.builder.cache, Area::Bytecode, key, compile);
                    let files =
                        files.with_context(|| format!("cannot compile the bytecode of {owner}"))?;
                    Ok((files, owner))
                })
                .collect::<Result<_>>()?;
        for (files, owner) in compiled {
            let nodes =
                files.into_iter().map(|(path, item)| (path, Node { owner: owner.clone(), item }));
            tree.nodes.extend(nodes);
        }
        Ok(())
    }

    fn pyc_path(&self, source: &TreePath) -> String {
        let (folder, name) = source.as_str().split_at(source.parent().map_or(0, |p| p.len() + 1));
        let stem = name.strip_suffix(".py").unwrap_or(name);
        format!("{folder}__pycache__/{stem}.cpython-3{}.pyc", self.python.minor)
    }

    fn compile(&self, sources: &SourceFiles, writer: &mut EntryWriter) -> Result<()> {
        let mut python = Command::new(self.tool.program("python"));
        python.args(["-S", "-B", "-c", SCRIPT]).current_dir(&self.tool.root);
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("PYTHON") {
                python.env_remove(name);
            }
        }
        python.env("PYTHONHASHSEED", "0").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = python.spawn().context("cannot start the builder's Python")?;
        let mut input = BufWriter::new(child.stdin.take().expect("piped"));
        let mut output = BufReader::new(child.stdout.take().expect("piped"));
        let outcome = std::thread::scope(|scope| {
            let feeder = scope.spawn(move || -> Result<()> {
                for (path, content) in sources {
                    for record in [path.as_str().as_bytes(), &content.to_vec()?] {
                        input.write_all(&(record.len() as u64).to_le_bytes())?;
                        input.write_all(record)?;
                    }
                }
                Ok(input.flush()?)
            });
            let received =
                sources.iter().try_for_each(|(path, _)| self.receive(path, &mut output, writer));
            drop(output);
            feeder.join().expect("the feeder does not panic").and(received)
        });
        let status = child.wait()?;
        outcome?;
        ensure!(status.success(), "the builder's Python ended with {status}");
        Ok(())
    }

    fn receive(
        &self,
        source: &TreePath,
        output: &mut dyn Read,
        writer: &mut EntryWriter,
    ) -> Result<()> {
        let mut len = [0; 8];
        output.read_exact(&mut len).with_context(|| format!("Python stopped at {source}"))?;
        let len = u64::from_le_bytes(len);
        if len > 0 {
            writer.add_file(tree_path(self.pyc_path(source))?, &mut output.take(len), false)?;
        }
        Ok(())
    }
}
