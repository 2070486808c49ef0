//! Keeping a lock within its platform's CUDA, and the drivers that a class then asks for.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use boincpack_binaries::sample::{fat_binary, library_of};
use boincpack_trial::http::Response;

use super::emitting::class;
use super::with_packages;
use crate::support::channel::{Package, publish_wheel, serve};
use crate::support::{Sandbox, assert_has};

const CUDA_12: &str = r#"["linux-cuda12"]"#;

/// The runtime and the compiler in three versions.
fn toolkit() -> Vec<Package> {
    let packages = ["12.6", "12.8", "12.9"].map(|version| {
        let pin = format!("cuda-version {version}.*");
        let part = |name, file: &str| {
            Package::new("noarch", name, &format!("{version}.1")).depends(&[&pin]).file(file, "")
        };
        [
            Package::new("noarch", "cuda-version", version),
            part("cuda-nvrtc", "lib/libnvrtc.so.12"),
            part("cuda-cudart", "lib/libcudart.so.12"),
        ]
    });
    packages.into_iter().flatten().collect()
}

fn drivers(sandbox: &Sandbox, name: &str) -> [String; 2] {
    class(sandbox, name, ["min_cuda_version", "min_driver_version"])
}

#[test]
fn a_solve_keeps_to_the_platforms_cuda_and_to_builds_for_the_gpu() {
    let mut packages = toolkit();
    packages.extend([
        Package::new("noarch", "learner", "1").depends(&["cuda-version 12.6.*"]),
        Package::new("noarch", "learner", "2"),
        Package::new("noarch", "learner", "3").depends(&["cuda-version 12.9.*"]),
    ]);
    let sandbox = with_packages(CUDA_12, "\"cuda-nvrtc\"", packages);
    sandbox.ok("release r --quick");
    assert_has(&sandbox.read("r/recipe.lock"), &["format = 1", "cuda-nvrtc-12.8.1"]);
    assert_eq!(drivers(&sandbox, "Demobeta_linux_cuda12"), ["12080", "57026"]);

    sandbox.edit("r/recipe.toml", "cuda-nvrtc", "learner");
    assert_has(&sandbox.run("lock r --upgrade").2, &["To keep to CUDA 12.8", "learner 1 (not 3)"]);
    assert_has(&sandbox.read("r/recipe.lock"), &["learner-1-0"]);
}

#[test]
fn a_recipe_that_asks_for_more_gets_it_with_a_newer_driver() {
    let both = r#"["linux-cuda12", "windows-cuda12"]"#;
    let sandbox = with_packages(both, "\"cuda-cudart\", \"cuda-nvrtc\"", toolkit());
    sandbox.add_tables("[env.when.linux]\nconda = [\"cuda-version=12.9\"]");
    let (status, findings, notes) = sandbox.run("release r --quick");
    assert!(status == 0 && !findings.contains("[cuda-runtime]"), "{findings}{notes}");
    assert_has(&notes, &["linux-cuda12 need CUDA 12.9, not 12.8", "driver 575"]);
    assert_has(&sandbox.read("r/recipe.lock"), &["format = 2", "cuda = \"12.9\""]);
    assert_eq!(drivers(&sandbox, "Demobeta_linux_cuda12"), ["12090", "57500"]);
    assert_eq!(drivers(&sandbox, "Demobeta_windows_cuda12"), ["12080", "57065"]);

    sandbox.add_tables("[plan_classes]\ncuda12 = \"cuda12\"");
    let notes = sandbox.run("release r --quick --platform windows-cuda12 --locked").2;
    assert_has(&notes, &["windows-cuda12 shares its class"]);
    assert_eq!(drivers(&sandbox, "cuda12_beta"), ["12090", "57500"]);
}

#[test]
fn a_lock_from_before_the_limit_stays_fresh_and_its_class_takes_the_compilers_driver() {
    let mut packages = toolkit();
    packages.retain(|package| package.version.starts_with("12.9"));
    let sandbox = with_packages(CUDA_12, "\"cuda-nvrtc\"", packages);
    sandbox.ok("lock r");
    sandbox.edit("r/recipe.lock", "cuda = \"12.9\"\n", "");
    sandbox.edit("r/recipe.lock", "format = 2", "format = 1");
    assert!(!sandbox.ok("release r --quick --locked").contains("[cuda-runtime]"));
    assert_eq!(drivers(&sandbox, "Demobeta_linux_cuda12"), ["12090", "57500"]);
}

#[test]
fn an_adopted_compiler_narrows_its_class_or_is_refused() {
    let sandbox = super::ready_folder(r#"["linux-cuda113", "windows-cuda113"]"#);
    sandbox.write("r/env/nvrtc-builtins64_118.dll", "");
    assert_has(&sandbox.run("release r --quick").2, &["is of CUDA 11.8, not 11.3", "driver 520"]);
    assert_eq!(drivers(&sandbox, "Demobeta_windows_cuda113"), ["11080", "52000"]);
    sandbox.write("r/env/nvrtc-builtins64_121.dll", "");
    let refusals =
        ["error [cuda-runtime]", "PTX for CUDA 12.1", "error [gpu-compiler]", "3.5, 3.7"];
    sandbox.fails("check r", &refusals);
}

#[test]
fn an_app_that_needs_no_ptx_admits_older_drivers() {
    let sandbox = with_packages(CUDA_12, "\"cuda-cudart\"", toolkit());
    sandbox.add_tables("[resources]\nolder_drivers = true\nmin_compute_capability = \"7.5\"");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"gpu.dat\"]");
    sandbox.add_tables("[check]\ngpu_libraries = [\"$APP/gpu.dat\"]");
    let mut ptx = fat_binary(&["compute_75"], 8);
    // PTX 8.7, of CUDA 12.8.
    ptx[40..44].copy_from_slice(&[7, 0, 8, 0]);
    sandbox.write("r/gpu.dat", library_of(&ptx));
    // No driver for a 10.0 card is too old for it.
    sandbox.fails("check r", &["error [gpu-code]", "capability 7.5, 8.0, 8.6, 8.9, 9.0\n"]);

    let cubins = fat_binary(&["sm_75", "sm_80", "sm_90"], 8);
    let mut with_zstd = cubins.clone();
    with_zstd[16 + 41] |= 0x80;
    sandbox.write("r/gpu.dat", library_of(&[&ptx[..], &with_zstd].concat()));
    sandbox.fails("check r", &["capability 7.5\n", "drop older_drivers"]);
    sandbox.write("r/gpu.dat", library_of(&[ptx, cubins].concat()));
    assert!(!sandbox.ok("release r --quick").contains("[cuda-runtime]"));
    assert_eq!(drivers(&sandbox, "Demobeta_linux_cuda12"), ["12000", "52500"]);
    sandbox.edit("r/recipe.toml", "cuda-cudart", "cuda-nvrtc");
    assert_has(
        &sandbox.ok("check r"),
        &["warning [cuda-runtime]", "drop [resources] older_drivers"],
    );
}

#[test]
fn cuda_13_starts_at_turing_and_a_compiler_names_the_cards_that_it_refuses() {
    let sandbox = super::ready_folder(r#"["linux-cuda13", "windows-cuda13", "windows-cuda113"]"#);
    sandbox.write("r/env/nvrtc-builtins64_113.dll", "");
    assert_has(
        &sandbox.ok("release r --quick"),
        &[
            "warning [gpu-compiler]",
            "CUDA 11.3 refuses compute capability 8.9, 9.0, 10.0, 10.3, 12.0",
        ],
    );
    for name in ["Demobeta_linux_cuda13", "Demobeta_windows_cuda13"] {
        assert_eq!(
            class(&sandbox, name, ["min_cuda_version", "min_nvidia_compcap"]),
            ["13000", "705"]
        );
    }
    sandbox.add_tables("[resources]\nmax_compute_capability = \"8.6\"");
    assert!(!sandbox.ok("check r").contains("[gpu-compiler]"));
}

#[test]
fn wheels_keep_to_the_platforms_cuda_or_to_the_least_that_the_recipe_allows() {
    let mut sandbox = Sandbox::new();
    let index = sandbox.path("index");
    let publish = |name, version, needs: &str| {
        publish_wheel(&index, name, version, "py3-none-any", needs, &[]);
        // An index spells names with hyphens.
        let _ = std::os::unix::fs::symlink(name, index.join(name.replace('_', "-")));
    };
    for (cuda, fft) in [("13.0.1", "12.0.1"), ("13.1.1", "12.1.1"), ("13.2.1", "12.2.1")] {
        publish("nvidia_cuda_nvrtc", cuda, "");
        publish("nvidia_cufft", fft, "");
        let extra = format!(
            "Provides-Extra: cufft\nRequires-Dist: nvidia-cufft=={fft}; extra == 'cufft'\n"
        );
        publish("cuda_toolkit", cuda, &extra);
    }
    publish("nvidia_nccl_cu13", "2", "");
    publish("nvidia_nccl_cu14", "2", "");
    publish("learner", "1", "Requires-Dist: nvidia-nccl-cu13\n");
    publish("learner", "2", "Requires-Dist: nvidia-nccl-cu14\n");
    publish("solver", "1", "");
    publish("solver", "2", "Requires-Dist: nvidia-cuda-nvrtc>=13.2\n");
    let is_down = Arc::new(AtomicBool::new(false));
    let server = serve(&index, {
        let is_down = is_down.clone();
        move |path| {
            (is_down.load(SeqCst) && path.contains("cuda-toolkit")).then(|| Response::new(500, ""))
        }
    });
    sandbox.variables.push(("UV_DEFAULT_INDEX", server.url()));
    for (compiler, expected) in [
        ("", ["nvrtc-13.0.1", "cufft-12.0.1", "learner-1", "format = 1"]),
        (">=13.1", ["nvrtc-13.1.1", "cufft-12.1.1", "learner-1", "cuda = \"13.1\""]),
    ] {
        let wheels = format!("[\"nvidia-cuda-nvrtc{compiler}\", \"nvidia-cufft\", \"learner\"]");
        let env = format!("conda = [\"python=3.9\"]\nbytecode = false\npypi = {wheels}");
        sandbox.recipe(r#"["linux-cuda13"]"#, &env, "python");
        sandbox.ok("lock r --upgrade");
        assert_has(&sandbox.read("r/recipe.lock"), &expected);
    }
    let env = "conda = [\"python=3.9\"]\nbytecode = false\npypi = [\"solver\"]";
    sandbox.recipe(r#"["linux-cuda13"]"#, env, "python");
    sandbox.ok("lock r --upgrade");
    assert_has(&sandbox.read("r/recipe.lock"), &["solver-2", "cuda = \"13.2\""]);
    // An index that is down is no reason to give up the limit.
    is_down.store(true, SeqCst);
    sandbox.variables.push(("UV_HTTP_RETRIES", "0".to_owned()));
    sandbox.fails("lock r --upgrade", &["500"]);
}
