//! What an app that compiles on the host finds there.

use super::{LINUX, WINDOWS, ready_folder, release_and_unpack, with_packages};
use crate::support::channel::Package;
use crate::support::{Sandbox, assert_has};

#[test]
fn cudas_headers_ship_with_its_compiler_and_no_others_do() {
    for (platform, subdir, top, compiler) in [
        (LINUX, "linux-64", "", "lib/libnvrtc.so.11"),
        (WINDOWS, "win-64", "Library/", "Library/bin/nvrtc64_112_0.dll"),
    ] {
        let headers =
            ["cuda_runtime.h", "cub/cub.cuh", "zlib.h"].map(|name| format!("{top}include/{name}"));
        let packages = vec![
            Package::new(subdir, "cuda-nvrtc", "11.3").file(compiler, ""),
            Package::new(subdir, "cuda-cudart-dev", "11.3").file(&headers[0], ""),
            Package::new(subdir, "cccl", "2").file(&headers[1], ""),
            Package::new(subdir, "zlib", "1").file(&headers[2], ""),
        ];
        let sandbox =
            with_packages(platform, r#""cuda-nvrtc", "cuda-cudart-dev", "cccl", "zlib""#, packages);
        let shipped = |to: &str| {
            release_and_unpack(&sandbox, to);
            headers.each_ref().map(|header| sandbox.path(to).join(header).exists())
        };
        assert_eq!(shipped("with"), [true, true, false]);
        let version = boincpack_release::VersionDir::open(&sandbox.path(&sandbox.cell("dist", 0)));
        let toolkit = format!("$ENV/{top}");
        assert_eq!(
            version.unwrap().index.job.variables["CUDA_PATH"],
            toolkit.trim_end_matches('/')
        );
        sandbox.edit("r/recipe.toml", "[env]", "[env]\nexclude = [\"**/*nvrtc*\"]");
        assert_eq!(shipped("without"), [false; 3]);
    }
}

#[test]
fn keeping_include_keeps_the_headers_on_windows_too() {
    let sandbox = ready_folder(WINDOWS);
    sandbox.write("r/env/Library/include/own.h", "");
    sandbox.edit("r/recipe.toml", "[env]", "[env]\nkeep = [\"include\"]");
    release_and_unpack(&sandbox, "e");
    assert!(sandbox.path("e/Library/include/own.h").exists());
}

#[test]
fn a_conda_python_looks_like_one_and_has_its_headers_for_triton() {
    let sandbox = Sandbox::new();
    let triton = Package::new("noarch", "triton", "3");
    triton
        .file("lib/python3.9/site-packages/triton/__init__.py", "")
        .publish(&sandbox.path("r/own"));
    let env = "channels = [\"./own\", \"conda-forge\"]\nconda = [\"python=3.9\", \"triton\"]\nbytecode = false";
    sandbox.recipe(LINUX, &format!("{env}\n{}", crate::support::LITTLE_OF_PYTHON), "python");
    release_and_unpack(&sandbox, "e");
    assert!(sandbox.path("e/conda-meta").is_dir());
    assert_has(&sandbox.read("e/include/python3.9/Python.h"), &["Py_PYTHON_H"]);
    assert!(!sandbox.path("e/include/zlib.h").exists());
}

#[test]
fn the_toolkits_wheels_can_be_found_by_plain_names_if_the_recipe_asks_for_them() {
    let sandbox = Sandbox::new();
    let env = "conda = ['python=3.9']\nbytecode = false\npypi = ['CUDA_Toolkit==0.1']\nindexes = ['cuda_toolkit']";
    sandbox.recipe(
        r#"["linux-cpu"]"#,
        &format!("{env}\n{}", crate::support::LITTLE_OF_PYTHON),
        "python",
    );
    let files = [("nvidia/cublas/lib/libcublas.so.12", "library")];
    crate::support::channel::publish_wheel(
        &sandbox.path("r"),
        "cuda_toolkit",
        "0.1",
        "py3-none-any",
        "",
        &files,
    );
    super::release_and_unpack(&sandbox, "e");
    assert_eq!(
        ["so", "so.12"].map(|end| sandbox.read(&format!("e/lib/libcublas.{end}"))),
        ["library"; 2]
    );
}
