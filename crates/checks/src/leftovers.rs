//! What assembling could not carry over, and what it carried over from the builder.

use anyhow::Result;
use boincpack_analysis::Subject;
use boincpack_environment::Environment;
use boincpack_model::{Finding, FindingKind};
use boincpack_pack::Root;
use boincpack_tree::HostFile;
use memchr::memmem;
use rayon::prelude::*;

/// Scripts and settings are smaller than this.
const LARGEST_SEARCHED: u64 = 1 << 20;

/// What does not ship as the packages had it. This is said even when the checks are off.
pub fn not_carried_over(environment: &Environment) -> Vec<Finding> {
    let links = environment.dangling_links.iter().map(|(link, target)| {
        let cause = format!("it links to {target}, which no package has, so it is left out");
        FindingKind::DanglingLink.warning(
            Root::Env.of_tree_path(link),
            cause,
            "add that package if it matters",
        )
    });
    let settings = environment.unset_variables.iter().map(|(script, variable)| {
        FindingKind::ActivationScript.warning(
            Root::Env.join(script),
            format!("setting {variable} needs a shell, so it is not set"),
            "if the app needs it, set it under [env.variables]",
        )
    });
    links.chain(settings).collect()
}

pub fn check(subject: &Subject) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    // An adopted environment has had its scripts run, and only it was ever on the builder's disk.
    let adopted = subject.recipe.adopted(subject.platform)?;
    for file in subject.host.files().filter(|_| adopted.is_none()) {
        // It links the host's OpenCL drivers in, which the launcher sees to.
        let is_done = subject.platform.opencl.is_some() && file.owner.name == "ocl-icd-system";
        if file.path.name().contains("-post-link.")
            && !is_done
            && does_more_than_talk(&file.text()?)
        {
            findings.push(FindingKind::PostLinkScript.warning(
                file.path,
                format!("conda would run this after installing {}, and hosts do not", file.owner),
                "read it; if the app needs what it does, do that in a first task",
            ));
        }
    }
    let folders = [Some(subject.recipe.folder.join(".")), adopted.clone()].into_iter().flatten();
    let folders = folders.filter_map(|folder| std::fs::canonicalize(folder).ok());
    let folders: Vec<String> = folders.map(|folder| format!("{}/", folder.display())).collect();
    let files = subject.host.files();
    let files: Vec<HostFile> =
        files.filter(|file| adopted.is_some() || file.path.root == Root::App).collect();
    let named = files.par_iter().filter_map(|file| builder_path(file, &folders).transpose());
    findings.extend(named.collect::<Result<Vec<_>>>()?);
    Ok(findings)
}

/// Many such scripts only leave a message for the user, such as a licence notice.
fn does_more_than_talk(script: &str) -> bool {
    let mut end_of_text = None;
    let mut is_in_quotes = false;
    for line in script.lines().map(|line| line.trim().trim_start_matches('@')) {
        let starts_in_quotes = is_in_quotes;
        is_in_quotes ^=
            end_of_text.is_none() && !line.starts_with('#') && line.matches('"').count() % 2 == 1;
        let command = line.split_whitespace().next().unwrap_or("#").to_lowercase();
        let is_talk = ["#", "::", "rem", "echo", "printf", "set"];
        match (end_of_text, line.split_once("<<")) {
            (Some(end), _) => end_of_text = end_of_text.filter(|_| line != end),
            (None, Some((_, rest))) if line.contains(".messages.txt") => {
                end_of_text = rest.split([' ', '\'', '"', '-', '>']).find(|word| !word.is_empty());
            }
            _ if starts_in_quotes || is_talk.iter().any(|start| command.starts_with(start)) => {}
            _ => return true,
        }
    }
    false
}

fn builder_path(file: &HostFile, folders: &[String]) -> Result<Option<Finding>> {
    let content = &file.data.content;
    if file.data.relocations.is_some() || content.size() > LARGEST_SEARCHED {
        return Ok(None);
    }
    let bytes = content.to_vec()?;
    // In a binary, such a path is nearly always a source file's name, kept for debugging.
    let offset = folders.iter().find_map(|folder| memmem::find(&bytes, folder.as_bytes()));
    Ok(offset.filter(|_| !bytes.contains(&0)).map(|offset| {
        let line = bytes[..offset].split(|byte| *byte == b'\n').count() as u32;
        let finding = FindingKind::BuilderPath.error(
            file.path,
            "it names a folder on the builder, which hosts do not have",
            "use a relative path, or the variable BOINCPACK_APP or BOINCPACK_ENV",
        );
        Finding { line: Some(line), ..finding.fatal_if(file.path.root == Root::App) }
    }))
}

#[cfg(test)]
mod tests {
    use super::does_more_than_talk;

    #[test]
    fn a_notice_is_no_work() {
        let notice = "#!/bin/bash\ncat << 'EOF' >> $PREFIX/.messages.txt\nBy using this\nEOF\necho \"two\nlines\"\n";
        assert!(!does_more_than_talk(notice));
        assert!(does_more_than_talk(&format!("{notice}ln -s a b\n")));
    }
}
