//! The libraries that a recipe says are never called, and the stubs that ship for them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use boincpack_binaries::{Binary, stub};
use boincpack_pack::{HostPath, Job};
use boincpack_recipe::{Pattern, matcher};

use crate::Subject;

/// What one pattern of `unused_gpu_code` replaces.
pub struct Stubbed {
    /// The pattern.
    pub pattern: String,
    /// The libraries that it matches and no earlier pattern does, each with its stub.
    pub stubs: BTreeMap<HostPath, Vec<u8>>,
}

impl Stubbed {
    /// Takes those libraries out of `binaries`.
    pub(crate) fn take_from(
        binaries: &mut BTreeMap<HostPath, Binary>,
        subject: &Subject,
    ) -> Result<Vec<Self>> {
        let mut taken = Vec::new();
        for Pattern(pattern) in &subject.recipe.pack.unused_gpu_code {
            let named = matcher([pattern], subject.platform.os)?;
            let is_named = |path: &HostPath, binary: &mut Binary| {
                binary.linking.is_some()
                    && is_library(path)
                    && named.is_match(path.to_short_string())
            };
            taken.push((pattern, Vec::from_iter(binaries.extract_if(.., is_named))));
        }
        let of_pattern = |(pattern, libraries): (&String, Vec<(HostPath, Binary)>)| {
            let stubs = libraries.into_iter().map(|(path, library)| {
                let stub = stub_for(&path, &library, pattern, binaries, subject).with_context(|| {
                    format!("{path} cannot be replaced by a stub; have {pattern:?} under [pack] unused_gpu_code leave it out")
                });
                Ok((path, stub?))
            });
            Ok(Self { pattern: pattern.clone(), stubs: stubs.collect::<Result<_>>()? })
        };
        taken.into_iter().map(of_pattern).collect()
    }
}

fn is_library(path: &HostPath) -> bool {
    let name = path.name().to_lowercase();
    name.ends_with(".so") || name.contains(".so.") || name.ends_with(".dll")
}

/// `others` are the binaries that ship as they are.
fn stub_for(
    path: &HostPath,
    library: &Binary,
    pattern: &str,
    others: &BTreeMap<HostPath, Binary>,
    subject: &Subject,
) -> Result<Vec<u8>> {
    let open = |path: &HostPath| {
        anyhow::Ok(subject.host.open(path).context("it is gone")?.data.content.open()?)
    };
    let linking = library.linking.clone().unwrap_or_default();
    let name = linking.soname.as_deref().unwrap_or(path.name());
    let message = |function: &str| {
        format!(
            "\n{} {} {function} was called. Take {pattern:?} out of [pack] unused_gpu_code.\n",
            path.name(),
            Job::STUB_WAS_CALLED
        )
    };
    let stub = stub::of(open(path)?, &linking, &message).map_err(|why| anyhow!(why))?;
    // A call can be caught, and the reading of a variable cannot.
    for (user, binary) in others {
        let Some(linking) = &binary.linking else { continue };
        if !stub.data.is_empty()
            && let Some(variable) =
                stub::imports(open(user)?, linking, name).intersection(&stub.data).next()
        {
            bail!("{user} uses its variable {variable}");
        }
        if !stub.copies.is_empty()
            && let Some(symbol) =
                stub::undefined(open(user)?, linking, name).intersection(&stub.copies).next()
        {
            bail!("{user} has no copy of its C++ symbol {symbol}");
        }
    }
    Ok(stub.bytes)
}
