//! Plan classes whose tags are each well written, and which still do not work as they read.

use boincpack_boinc::vendor_in_name;
use boincpack_boinc::xml::Element;
use boincpack_model::{Finding, FindingKind};
use boincpack_target::Vendor;

const EXPRESSIONS: [&str; 5] =
    ["os_regex", "cpu_vendor_regex", "cpu_model_regex", "project_prefs_regex", "gpu_type_regex"];

pub fn check(file: &str, text: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut line = 1;
    let mut counted_to = 0;
    for (place, class) in Element(text.as_bytes()).located("plan_class") {
        line += text[counted_to..place.start].matches('\n').count() as u32;
        counted_to = place.start;
        findings.extend(
            of_class(file, class)
                .into_iter()
                .map(|finding| Finding { line: Some(line), ..finding }),
        );
    }
    findings
}

fn of_class(file: &str, class: Element) -> Vec<Finding> {
    let name = class.text("name").unwrap_or_default();
    let mut findings = Vec::new();
    for tag in
        EXPRESSIONS.into_iter().filter(|tag| class.text(tag).is_some_and(|text| !compiles(&text)))
    {
        let cause = format!(
            "<{tag}> of {name} does not compile, so the scheduler would read no class at all"
        );
        findings.push(FindingKind::Xml.error(
            file,
            cause,
            "write an expression that `grep -E` takes",
        ));
    }
    let mut admits_no_host = |why: String, fix: &str| {
        findings.push(FindingKind::Xml.error(file, format!("no host fits {name}, as {why}"), fix));
    };
    let is_feature = |text: &String| {
        text.contains(|c: char| c.is_ascii_lowercase())
            && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
    };
    for feature in class.texts("cpu_feature").filter(|text| !is_feature(text)) {
        admits_no_host(
            format!("none lists the feature `{feature}`"),
            "write it as /proc/cpuinfo does, such as `sse4_2`",
        );
    }
    for bound in [
        "opencl_version",
        "opencl_driver_revision",
        "core_client_version",
        "os_version",
        "gpu_peak_flops",
    ] {
        let [least, most] =
            ["min", "max"].map(|end| class.number::<f64>(&format!("{end}_{bound}")).unwrap_or(0.0));
        if most > 0.0 && least > most {
            admits_no_host(format!("<max_{bound}> is below <min_{bound}>"), "correct one of them");
        }
    }
    if class.flag("opencl") && class.flag("without_opencl") {
        admits_no_host("it has both <opencl/> and <without_opencl/>".to_owned(), "remove one");
    }
    let vendor = match class.text("gpu_type").unwrap_or_default().as_str() {
        "nvidia" => Vendor::Nvidia,
        "amd" | "ati" => Vendor::Amd,
        other if other.starts_with("intel") => Vendor::Intel,
        _ => return findings,
    };
    let (title, word) = (vendor.title(), vendor.gpu_type());
    if vendor_in_name(&name) != Some(vendor) {
        let cause = format!(
            "{name} is for {title}, and the scheduler takes the vendor from a class's name"
        );
        findings.push(FindingKind::Xml.error(
            file,
            cause,
            format!("put `{word}` into the name, and no other vendor's word such as `ati`"),
        ));
    }
    if class.flag("opencl") && !name.contains("opencl") {
        let cause =
            format!("{name} has <opencl/>, and clients look for that word in a class's name");
        findings.push(FindingKind::Xml.warning(file, cause, "put `opencl` into the name"));
    }
    let has_driver_bound =
        ["min_driver_version", "max_driver_version"].iter().any(|tag| class.child(tag).is_some());
    if has_driver_bound && vendor != Vendor::Nvidia && class.flag("opencl") {
        let cause = format!(
            "{name} has a bound on the driver's version, which today's {title} drivers do not report"
        );
        findings.push(FindingKind::Xml.warning(file, cause, "use <min_opencl_driver_revision>"));
    }
    findings
}

/// The scheduler uses the C library's expressions.
#[cfg(unix)]
fn compiles(expression: &str) -> bool {
    let mut compiled = std::mem::MaybeUninit::uninit();
    // SAFETY: the text ends in NUL, and the expression is freed only if it was compiled.
    std::ffi::CString::new(expression).is_ok_and(|text| unsafe {
        let is_good = libc::regcomp(
            compiled.as_mut_ptr(),
            text.as_ptr(),
            libc::REG_EXTENDED | libc::REG_NOSUB,
        ) == 0;
        is_good.then(|| libc::regfree(compiled.as_mut_ptr())).is_some()
    })
}

#[cfg(not(unix))]
fn compiles(_: &str) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_must_say_what_the_tags_do_and_an_expression_must_compile() {
        let fixes = |name: &str, tags: &str| {
            let class = format!("<plan_class><name>{name}</name>{tags}</plan_class>");
            Vec::from_iter(check("f", &class).into_iter().map(|finding| finding.fix)).join("; ")
        };
        let intel = "<gpu_type>intel_gpu</gpu_type><opencl/>";
        assert_eq!(fixes("opencl_intel_gpu", intel), "");
        assert!(fixes("simulation_opencl_intel_gpu", intel).contains("no other vendor's"));
        assert!(fixes("intel_gpu", intel).contains("put `opencl`"));
        assert!(
            fixes(
                "opencl_intel_gpu",
                &format!("{intel}<min_driver_version>9</min_driver_version>")
            )
            .contains("revision")
        );
        assert_eq!(
            fixes("a", "<cpu_model_regex>(a</cpu_model_regex>").contains("grep"),
            cfg!(unix)
        );
    }
}
