//! Stacks that are too large for every run. `ci/full-size` runs these.

use boincpack_trial::Offer;
use boincpack_trial::stand_in::StandInHost;

use crate::real_client::Volunteer;
use crate::split::real::assert_cuobjdump_agrees;
use crate::support::{Sandbox, assert_has, snapshot, wait_until, workspace};

#[test]
#[ignore = "it downloads 4 GB; run ci/full-size"]
fn pythongpu_runs_again_and_upgrades_with_only_what_it_must() {
    let recipe = workspace().join("recipes/pythongpu");
    for platform in ["linux-cuda102", "linux-cuda113"] {
        let sandbox = Sandbox::new();
        for path in snapshot(&recipe).keys() {
            sandbox.write(&format!("r/{path}"), std::fs::read(recipe.join(path)).unwrap());
        }
        sandbox.ok(&format!("release r --locked --quick --platform {platform} --out old"));
        sandbox.edit("r/recipe.toml", "[env]", "[env]\npypi = [\"iniconfig\"]");
        sandbox.ok(&format!("release r --quick --platform {platform} --version 99.00 --out new"));
        let update = sandbox.json("diff old new")["cells"][0]["download_size"].as_u64().unwrap();

        let [old, new] =
            ["old", "new"].map(|release| Offer::open(&sandbox.path(release), platform).unwrap());
        let mut volunteer = Volunteer::new(&sandbox, &old);
        let input = std::fs::metadata(recipe.join("sample/config.yaml")).unwrap().len();
        for (offer, download, unpacked_unit) in [
            (&old, old.cell.download_size, Some("GB")),
            (&old, 0, None),
            (&new, update, Some("MB")),
        ] {
            let name = volunteer.get(offer, &offer.workunit(&[]).unwrap());
            let log = volunteer.finish(&name).stderr;
            println!("{platform}, {name}, {download} bytes downloaded:\n{log}");
            let mut ledger = volunteer.project.ledger();
            assert_eq!(
                std::mem::take(&mut ledger.downloaded).values().sum::<u64>(),
                download + input
            );
            let unpacked = log.lines().find_map(|line| line.strip_prefix("boincpack: unpacked "));
            assert_eq!(unpacked.and_then(|line| line.split(' ').nth(1)), unpacked_unit);
            let metrics: serde_json::Value =
                serde_json::from_slice(&ledger.uploads[&format!("{name}_1")]).unwrap();
            let length = |which: &str| metrics[format!("{which}_episode_length")].as_f64().unwrap();
            assert!(length("last") > 2.0 * length("first") && metrics["workers"] == 2, "{metrics}");
        }
    }
}

#[test]
#[ignore = "it downloads 4 GB; run ci/full-size"]
fn split_pytorch_and_cudnn_keep_their_cards_code() {
    let sandbox = Sandbox::new();
    sandbox.recipe(
        r#"["windows-cuda113"]"#,
        "conda = [\"python=3.9\"]\npypi = [\"nvidia-cudnn-cu11==8.9.4.25\"]",
        "python",
    );
    // This cuDNN holds code for no other cards.
    sandbox.add_tables(
        "[resources]\nmin_compute_capability = \"5.0\"\nmax_compute_capability = \"9.0\"",
    );
    let cases: [(&str, &str, &[&str]); 2] = [
        ("r", "windows-cuda113", &["cudnn_ops_train64_8.dll", "cudnn_adv_train64_8.dll"]),
        (
            "pythongpu",
            "linux-cuda113",
            &["libtorch_cuda.so", "libcudnn_cnn_infer.so", "libcudnn_ops_train.so"],
        ),
    ];
    for (recipe, platform, libraries) in cases {
        sandbox
            .ok(&format!("release {recipe} --quick --platform {platform} --no-checks --out whole"));
        println!(
            "{}",
            sandbox.ok(&format!(
                "release {recipe} --quick --platform {platform} --split-gpu-code --out split"
            ))
        );
        let groups = [("sm75", "sm_75.cubin"), ("sm86", "sm_86.cubin")];
        assert_cuobjdump_agrees(
            &sandbox.path("whole"),
            &sandbox.path("split"),
            platform,
            libraries,
            &groups,
        );
    }
    sandbox.ok("try split --card 7.5");
}

#[test]
#[ignore = "it downloads 1 GB; run ci/full-size"]
fn a_current_python_and_xgboost_run_on_cuda_12_and_on_the_cpu() {
    let sandbox = Sandbox::new();
    let env = "conda = [\"python=3.13\"]\n[env.when.cuda12]\npypi = [\"xgboost==3.1.*\"]\n[env.when.cpu]\npypi = [\"xgboost-cpu\"]";
    sandbox.recipe(
        r#"["linux-cuda12", "windows-cuda12", "linux-cpu", "windows-cpu"]"#,
        env,
        "python\", \"run.py",
    );
    sandbox.edit(
        "r/recipe.toml",
        crate::support::NO_TRIAL,
        "[workunit]\ninputs = [\"run.py\"]\noutputs = [\"model.json\"]",
    );
    let script = "import numpy, xgboost\ndata = xgboost.DMatrix(numpy.eye(4), label=numpy.arange(4))\n\
                  xgboost.train({}, data, 3).save_model('model.json')\n";
    sandbox.write("r/sample/run.py", script);
    println!("{}", sandbox.ok("release r --quick"));
    assert!(sandbox.manifest("dist").cells.iter().all(|cell| cell.checks.was_tried));
    sandbox.ok("try dist --platform linux-cuda12");
}

#[test]
#[ignore = "it downloads 4 GB; run ci/full-size"]
fn todays_pytorch_is_split_in_full_and_resumes_under_the_real_client() {
    let sandbox = Sandbox::new();
    let printed = sandbox.ok("release pytorch --locked --quick --verbose");
    println!("{printed}");
    assert!(!printed.contains("[gpu-split]") && !printed.contains("[gpu-code]"));
    let offer = Offer::open(&sandbox.path("dist"), "linux-cuda12").unwrap();
    let mut volunteer = Volunteer::new(&sandbox, &offer);
    let name = volunteer.get(&offer, &offer.workunit(&[]).unwrap());
    println!("{}", volunteer.finish(&name).stderr);
    let [model, metrics] =
        [0, 1].map(|n| volunteer.project.ledger().uploads[&format!("{name}_{n}")].clone());
    let metrics: serde_json::Value = serde_json::from_slice(&metrics).unwrap();
    let loss = |which: &str| metrics[format!("{which}_loss")].as_f64().unwrap();
    assert!(loss("last") < loss("first") / 4.0, "{metrics}");

    let host = StandInHost::new(sandbox.path("second host"), None);
    host.download(&offer).unwrap();
    let slot = host.slot(0, &offer, &offer.workunit(&[]).unwrap()).unwrap();
    let mut task = slot.start().unwrap();
    wait_until("the task has a checkpoint", || slot.folder.join("model.ckpt").exists());
    task.kill();
    wait_until("the task has ended", || task.poll().unwrap().is_some());
    let mut task = slot.start().unwrap();
    wait_until("the task has finished", || task.poll().unwrap().is_some());
    assert_has(&slot.stderr(), &["resuming after step"]);
    assert!(std::fs::read(slot.folder.join("model.bin")).unwrap() == model);

    sandbox.ok("release pytorch --locked --quick --no-checks --without split-gpu-code --out whole");
    assert_cuobjdump_agrees(
        &sandbox.path("whole"),
        &sandbox.path("dist"),
        "linux-cuda12",
        &["libtorch_cuda.so", "libcudnn_adv.so", "libcublas.so"],
        &[("sm86", "sm_86.cubin"), ("sm120", "sm_120.cubin")],
    );
}

#[test]
#[ignore = "it downloads 2 GB; run ci/full-size"]
fn cuda_13s_cublas_and_cudnn_are_split_in_full_on_both_systems() {
    let sandbox = Sandbox::new();
    let env = "conda = [\"python=3.12\"]\npypi = [\"nvidia-cublas\", \"nvidia-cudnn-cu13\"]";
    sandbox.recipe(r#"["linux-cuda13", "windows-cuda13"]"#, env, "python");
    sandbox.ok("release r --quick --no-checks --out whole");
    let printed =
        sandbox.ok("release r --quick --verbose --no-checks --split-gpu-code --out split");
    println!("{printed}");
    assert!(!printed.contains("[gpu-split]"));
    for (platform, libraries) in [
        ("linux-cuda13", ["libcublasLt.so", "libcudnn_engines_precompiled.so"]),
        ("windows-cuda13", ["cublasLt64_13.dll", "cudnn_engines_precompiled64_9.dll"]),
    ] {
        let groups = [("sm86", "sm_86.cubin"), ("sm90", "sm_90a.cubin"), ("sm120", "sm_120.cubin")];
        let whole = sandbox.path("whole");
        let split = sandbox.path("split");
        assert_cuobjdump_agrees(&whole, &split, platform, &libraries, &groups);
    }
}

#[test]
#[ignore = "it downloads 1 GB; run ci/full-size"]
fn openmm_returns_its_frames_under_the_real_client_and_under_wine() {
    let sandbox = Sandbox::new();
    sandbox.ok("release openmm --locked --quick");
    for platform in ["linux-cuda12", "windows-cuda12", "linux-opencl", "windows-opencl"] {
        let outcome = &sandbox
            .json(&format!("try dist --platform {platform} --keep kept --timeout 10min"))["cells"]
            [0];
        assert_has(
            outcome["stderr"].as_str().unwrap(),
            &[if platform.ends_with("opencl") { "running on OpenCL" } else { "running on " }],
        );
        let archive =
            std::fs::read(sandbox.path(&format!("kept/{platform}/outputs/results.zip"))).unwrap();
        assert_eq!(crate::host::jobs::members(&archive).len(), 21);
    }
}

#[test]
#[ignore = "it downloads 3 GB; run ci/full-size"]
fn science_apps_ship_from_one_line_and_the_edits_that_are_printed() {
    for (requirement, module) in
        [("atom-openmm", "atom_openmm"), ("gpu4pyscf-cuda12x", "geometric")]
    {
        let sandbox = Sandbox::new();
        sandbox.write("app/requirements.txt", requirement);
        sandbox.ok("init app");
        let refusal = sandbox.run("lock app").2;
        let line =
            refusal.lines().map(str::trim).find(|line| line.starts_with("build = ")).unwrap();
        sandbox.edit("app/recipe.toml", "[env]\n", &format!("[env]\n{line}\n"));
        follow_the_errors(&sandbox);
        sandbox.ok("release app --quick");
        assert!(sandbox.manifest("dist").checked && sandbox.manifest("dist").waivers.0.is_empty());
        let python = ["shell", "dist", "--", "python", "-c", &format!("import {module}")];
        crate::support::output_of(sandbox.command(crate::support::BOINCPACK).args(python));
    }
}

/// Makes the first edit that each error of `check` offers.
fn follow_the_errors(sandbox: &Sandbox) {
    let report = sandbox.run("check app").1;
    let mut recipe: toml::Table = sandbox.read("app/recipe.toml").parse().unwrap();
    for (error, fix) in
        report.lines().zip(report.lines().skip(1)).filter(|(line, _)| line.contains("error ["))
    {
        let value = toml::Value::from(fix.split('"').nth(1).expect(error));
        if fix.contains("\" to [env] pypi") {
            recipe["env"]["pypi"].as_array_mut().unwrap().push(value);
        } else {
            assert_has(fix, &["min_compute_capability = "]);
            recipe["resources"]
                .as_table_mut()
                .unwrap()
                .insert("min_compute_capability".to_owned(), value);
        }
    }
    sandbox.write("app/recipe.toml", recipe.to_string());
}
