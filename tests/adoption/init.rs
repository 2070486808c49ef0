use crate::support::{Sandbox, assert_has, snapshot};

const ENVIRONMENT: &str = "name: rl  # for the lab
channels:
  - pytorch
  - defaults
dependencies:
  - python=3.10
  - conda-forge::numpy=1.21.2=py310h20f2e39_0
  - libgcc-ng=9.3.0=h5101ec6_17
  - pytorch=1.12.1=*cuda*
  - cudatoolkit=11.3
  - nccl  # [linux]
  - pip
  - pip:
      - gym[atari]>=0.21 ; python_version >= '3.8'
      - -r more/requirements.txt
variables:
  SCALE: 3.10
prefix: /home/me/envs/rl
";

const REQUIREMENTS: &str = "# Training
--extra-index-url https://wheels.example/whl/cu113
torch==1.12.1+cu113 \\
    --hash=sha256:00  # pinned

--prefer-binary
";

pub const WAYS_TO_SAVE: [fn(&str) -> Vec<u8>; 2] =
    [|text| text.as_bytes().to_vec(), as_windows_saves];

fn as_windows_saves(text: &str) -> Vec<u8> {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub fn recipe(sandbox: &Sandbox) -> toml::Table {
    sandbox.ok("matrix app");
    sandbox.read("app/recipe.toml").parse().unwrap()
}

#[test]
fn an_environment_and_its_requirements_become_one_recipe_however_they_were_saved() {
    let expected = toml::toml! {
        channels = ["pytorch", "conda-forge"]
        conda = ["python=3.10", "conda-forge::numpy=1.21.2", "pytorch=1.12.1=*cuda*", "cudatoolkit=11.3", "pip"]
        pypi = ["gym[atari]>=0.21 ; python_version >= '3.8'", "torch==1.12.1+cu113"]
        indexes = ["https://wheels.example/whl/cu113"]
        variables = { SCALE = "3.10" }
        when = { linux = { conda = ["nccl"] } }
    };
    for save in WAYS_TO_SAVE {
        let sandbox = Sandbox::new();
        sandbox.write("app/environment.yml", save(ENVIRONMENT));
        sandbox.write("app/more/requirements.txt", save(REQUIREMENTS));
        assert_has(
            &sandbox.ok("init app"),
            &[
                "line 4: conda-forge takes the place",
                "line 8: libgcc-ng is left out",
                "line 6: --prefer-binary",
            ],
        );
        assert_eq!(recipe(&sandbox)["env"].as_table(), Some(&expected));
        assert_eq!(
            recipe(&sandbox)["app"]["platforms"],
            toml::Value::from(vec!["linux-cuda113", "windows-cuda113"])
        );
    }
}

#[test]
fn a_line_that_cannot_be_kept_is_named_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    for (file, text, cause) in [
        ("r.txt", "numpy\n--frobnicate", "line 2: `--frobnicate` is no option"),
        (
            "r.txt",
            "hg+https://code.example/a#egg=a",
            "line 1: `hg+https://code.example/a#egg=a` is in a kind",
        ),
        ("r.txt", "git+https://me:secret@code.example/a", "line 1: this address holds credentials"),
        ("r.txt", "\nnumpy=1.2", "line 2: `numpy=1.2` is not a requirement"),
        ("r.txt", "-f wheels", "line 1: wheels is no folder"),
        (
            "r.txt",
            "-i https://me:secret@wheels.example/simple",
            "line 1: this address holds credentials",
        ),
        ("r.txt", "-r r.txt\n-r r.txt", "line 1: r.txt is not read"),
        ("e.yml", "dependencies:\n  - a\n - b", "line 3"),
        ("e.yml", "dependences:\n  - a", "lists no dependencies"),
        ("e.yml", "dependencies:\n- pip:\n- torch", "line 2: nothing stands under `pip:`"),
        ("e.yml", "dependencies:\n- pip: # [linux]\n  - gym", "line 3: pip takes no selector"),
        (
            "e.yml",
            "dependencies: [cuda-version=14.1]",
            "line 1: no platform of ours is for CUDA 14.1",
        ),
        ("r.txt", "torch==2.9.0+cu140", "line 1: no platform of ours is for CUDA 14.0"),
        ("r.txt", "torch==2.0.1+rocm5.4.2", "line 1: no platform of ours is for ROCm"),
        ("e.yml", &"[".repeat(200), "line 1"),
    ] {
        sandbox.write(file, text);
        sandbox.fails(&format!("init app --from {file}"), &[file, cause]);
        assert!(!sandbox.path("app").exists());
    }
}

#[test]
fn the_platforms_follow_the_packages() {
    for (file, text, tag) in [
        ("requirements.txt", "torch==2.5.1\nnvidia-cublas-cu12", "cuda12"),
        (
            "requirements.txt",
            "torch==2.0+cpu; os_name == 'nt'\ntorch==2.0+cu118; os_name != 'nt'",
            "cuda12",
        ),
        ("environment.yml", "dependencies: [pytorch=1.12.1=py3.8_cuda10.2_cudnn7_0]", "cuda102"),
        ("requirements.txt", "torch", "cuda12"),
        ("requirements.txt", "torch\nfaiss-cpu", "cuda12"),
        ("requirements.txt", "torch==2.1.0 -i https://wheels.example/cu121", "cuda12"),
        ("environment.yml", "dependencies: [openmm]", "cuda12"),
        ("environment.yml", "dependencies: [scipy]", "cpu"),
        ("requirements.txt", "torch>=1.8", "cuda12"),
        ("requirements.txt", "torch>=1.8,<2", "cuda102"),
        ("requirements.txt", "torch\n-i https://wheels.example/whl/cpu", "cpu"),
        ("environment.yml", "dependencies: [pytorch=1.12.1=py3.9_cpu_0]", "cpu"),
        ("environment.yml", "dependencies: [pytorch=2.1.0=cpu_mkl*]", "cpu"),
        ("environment.yml", "dependencies: [pytorch 1.10.*, pyarrow=9=py39_0_cpu]", "cuda102"),
        ("environment.yml", "dependencies: [cpuonly, blas=1.0=mkl, ncurses=6.4]", "cpu"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("app/{file}"), text);
        sandbox.ok("init app");
        assert_eq!(
            recipe(&sandbox)["app"]["platforms"][0].as_str(),
            Some(&*format!("linux-{tag}")),
            "{text}"
        );
        assert!(!sandbox.read("app/recipe.toml").contains("ncurses"));
    }
}

#[test]
fn a_list_that_was_frozen_on_linux_keeps_its_python_and_serves_windows_too() {
    let sandbox = Sandbox::new();
    let frozen = "# This file is autogenerated by pip-compile with Python 3.12\ntorch==2.2.0+cu121\n\
                  nvidia-nccl-cu12==2.19.3\n    # via torch\n";
    sandbox.write("app/frozen.txt", frozen);
    sandbox.write("app/environment.yml", "dependencies:\n- numpy-base\n- pip:\n  - -r file:frozen.txt\nvariables: { CUDA_VISIBLE_DEVICES: 1 }");
    assert_has(
        &sandbox.ok("init app"),
        &["line 2: the default index has no +cu121", "drivers from 570"],
    );
    let expected = toml::toml! {
        channels = ["conda-forge"]
        conda = ["python=3.12"]
        pypi = ["torch==2.2.0+cu121", "nvidia-nccl-cu12==2.19.3 ; sys_platform == 'linux'"]
    };
    assert_eq!(recipe(&sandbox)["env"].as_table(), Some(&expected));
}

#[test]
fn init_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("app/app/main.py", "mine");
    assert_has(&sandbox.ok("init app"), &["Kept your own app/app/main.py"]);
    let before = snapshot(&sandbox.root);
    sandbox.fails("init app", &["overwrites nothing"]);
    assert!(sandbox.read("app/app/main.py") == "mine" && snapshot(&sandbox.root) == before);
}

#[test]
fn an_old_job_keeps_its_work_and_loses_its_unpacking() {
    let sandbox = Sandbox::with_own_cache();
    let job = "<job_desc>\n<!-- <task><application>old</application></task> -->\n<task>\n<application>7za</application>\n\
        <command_line>x old.txz -y</command_line></task>\n<task><application>bin/python</application>\
        <command_line>run.py --device $GPU_DEVICE_NUM \"a b\" #\\d</command_line><weight>99</weight>\
        <setenv>PATH=$PWD/bin</setenv><setenv>MODE=a&amp;b</setenv></task>\
        <task><daemon/><application>forever</application></task></job_desc>";
    sandbox.write("job.xml", job);
    let mut archive = tar::Builder::new(Vec::new());
    crate::support::channel::add_to_tar(
        &mut archive,
        "bin/python",
        b"#!/bin/sh\nprintf '%s\\n' \"ran $*, $MODE\"\n",
    );
    sandbox.write("old.tar", archive.into_inner().unwrap());
    sandbox.fails("init app --from job.xml --from old.tar", &["--platform"]);
    assert_has(
        &sandbox.ok("init app --from job.xml --from old.tar --platform Linux-CUDA113"),
        &[
            "line 4: `7za x old.txz -y` is left out",
            "daemon `forever` is left out",
            "workunit's command line",
        ],
    );
    sandbox.write("app/sample/run.py", "");
    sandbox.ok("release app --quick");
    assert_has(&sandbox.ok("try"), &["ran run.py --device 0 a b #\\d, a&b"]);
}

#[test]
fn a_comment_may_be_in_latin_1_and_a_value_may_not() {
    let job = "<job_desc><task><application>run</application>@</task></job_desc>";
    for (name, text, comment, value) in [
        ("requirements.txt", "numpy\n@\n", "# caf?", "--find-links caf?"),
        ("environment.yml", "dependencies: [numpy]\n@\n", "# caf?", "variables: {A: 'a # caf?'}"),
        ("job.xml", job, "<!-- caf? -->", "<command_line>caf?</command_line>"),
    ] {
        let sandbox = Sandbox::new();
        let save = |part| sandbox.write(name, in_latin_1(&text.replace('@', part)));
        save(value);
        sandbox.fails(&format!("init a --from {name}"), &[name, "save it as UTF-8"]);
        save(comment);
        sandbox.ok(&format!("init a --from {name}"));
    }
    let sandbox = crate::builder::ready_folder(r#"["linux-cpu"]"#);
    let recipe = sandbox.read("r/recipe.toml");
    sandbox.write("r/recipe.toml", in_latin_1(&format!("# caf?\n{recipe}")));
    sandbox.ok("lock r");
    sandbox.write("r/recipe.toml", in_latin_1("# caf?\n[app]\nname = 'open"));
    sandbox.fails("lock r", &["recipe.toml, line 3"]);
    sandbox.write("r/recipe.toml", in_latin_1(&recipe.replace("made-up", "# caf?")));
    sandbox.fails("lock r", &["recipe.toml", "save it as UTF-8"]);
}

/// With an accented letter in the place of each `?`.
fn in_latin_1(text: &str) -> Vec<u8> {
    text.bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect()
}

#[test]
fn every_spelling_of_pips_is_kept() {
    let sandbox = Sandbox::new();
    let lines = "-e .\n--editable lib[gpu]\n-e git+ssh://git@code.example/a.git@v1#egg=a\n.\\\\dist\\\\b-1-py3-none-any.whl\n\
                 c @ https://files.example/c.zip ; os_name == 'nt'\nd (>=1) --hash sha256:00 --config-settings x=y\n\
                 --pre --no-binary=d,E -f https://files.example/links.html\n-c limits.txt\n";
    sandbox.write("app/needs/any.name", lines.replace("\\\\", "\\"));
    sandbox.write("app/needs/limits.txt", "d<3\n");
    assert_has(
        &sandbox.ok("init app --from app/needs/any.name"),
        &["line 6: --config-settings x=y is left out"],
    );
    let expected = toml::toml! {
        channels = ["conda-forge"]
        conda = ["python=3.13"]
        pypi = [
            "./needs", "./needs/lib[gpu]", "git+ssh://git@code.example/a.git@v1#egg=a", "./needs/dist/b-1-py3-none-any.whl",
            "c @ https://files.example/c.zip ; os_name == 'nt'", "d (>=1)"
        ]
        build = ["d", "e"]
        constraints = ["d<3"]
        prereleases = true
        find_links = ["https://files.example/links.html"]
    };
    assert_eq!(recipe(&sandbox)["env"].as_table(), Some(&expected));
}

#[test]
fn every_spelling_of_condas_is_kept() {
    let sandbox = Sandbox::new();
    let text = "description: a lab\nshared: &shared six\nplatforms: [linux-64]\ndependencies:\n- python >=3.11,<3.13\n- *shared\n\
                - lab/label/dev/linux-64::a[version='>=1.2']\n- https://conda.example/own/linux-64/b-1.0-h1_0.conda#00\n- c 1.0|2.0\n";
    sandbox.write("app/environment.yml", text);
    assert_has(&sandbox.ok("init app"), &["`description` is left out"]);
    let expected = toml::toml! {
        channels = ["conda-forge", "lab/label/dev", "https://conda.example/own"]
        conda = ["python >=3.11,<3.13", "six", "lab/label/dev::a[version='>=1.2']", "c 1.0|2.0"]
        pypi = []
        when = { linux = { conda = ["https://conda.example/own::b ==1.0 h1_0"] } }
    };
    assert_eq!(recipe(&sandbox)["env"].as_table(), Some(&expected));
    assert_eq!(recipe(&sandbox)["app"]["platforms"], toml::Value::from(vec!["linux-cpu"]));
}

#[test]
fn a_job_for_each_system_becomes_one_that_varies() {
    let sandbox = Sandbox::new();
    let task = |program, line, more| {
        format!(
            "<task><application>{program}</application><command_line>{line}</command_line>{more}</task>"
        )
    };
    let streams = "<stdin_filename>in</stdin_filename><stdout_filename>log</stdout_filename>";
    let linux = task("/bin/bash", "run.sh", streams) + &task("bin/python", "tidy.py", "");
    sandbox.write("app/job_a.xml", format!("<job_desc>{linux}</job_desc>"));
    let windows = task("C:/Windows/system32/cmd.exe", "/c run.bat", streams);
    sandbox.write("app/job_b.xml", format!("<job_desc>{windows}</job_desc>"));
    sandbox.ok("init app");
    let expected = toml::toml! {
        [[task]]
        name = "task1"
        weight = 1
        stdin = "in"
        stdout = "log"
        when = { linux = { run = ["bash", "run.sh"] }, windows = { run = ["cmd", "/c", "run.bat"] } }

        [[task]]
        name = "task2"
        when = { linux = { run = ["python", "tidy.py"], weight = 1 }, windows = { skip = true } }
    };
    let recipe = recipe(&sandbox);
    assert_eq!(recipe["task"], expected["task"]);
    assert_eq!(recipe["env"]["when"]["linux"]["conda"], toml::Value::from(vec!["bash"]));
    assert_eq!(
        recipe["workunit"]["inputs"],
        toml::Value::from(vec!["in", "run.bat", "run.sh", "tidy.py"])
    );
}

#[test]
fn an_r_project_gets_an_r_script_and_no_python() {
    for (file, text, conda, program) in [
        ("environment.yml", "dependencies: [r-base=4.4, r-dplyr]", "r-base=4.4 r-dplyr", "Rscript"),
        ("analysis.R", "1", "r-base", "Rscript"),
        ("environment.yml", "dependencies: [r-base, python=3.12]", "r-base python=3.12", "python"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(&format!("app/{file}"), text);
        sandbox.ok("init app");
        let recipe = recipe(&sandbox);
        assert_eq!(recipe["env"]["conda"], Vec::from_iter(conda.split(' ')).into());
        assert_eq!(recipe["task"][0]["run"][0].as_str(), Some(program));
    }
}

#[test]
fn a_value_of_the_wrong_type_is_told_what_to_be() {
    let sandbox = Sandbox::new();
    sandbox.ok("init app");
    let whole = sandbox.read("app/recipe.toml");
    for (right, wrong, advice) in [
        ("= 1e13", "= \"1e13\"", "write a number with no quotes"),
        ("= 1e13", "= 1e13\nquorum = -2", "write a whole number"),
        ("= 1e13", "= 1e13\nquorum = 2.5", "write a whole number"),
        ("[\"app\"]", "\"app\"", "write a list in square brackets"),
        ("\"progress\"", "[\"progress\"]", "write one text in quotes"),
        ("[[task]]", "[task]", "[[task]]"),
        ("[env]", "[env]\nbytecode = \"no\"", "write true or false"),
        ("[env]", "[env]\nvariables = 3", "write a table"),
        ("[env]", "[pack]\npatch_dlls = \"hosts\"\n[env]", "`host`"),
    ] {
        sandbox.write("app/recipe.toml", whole.replacen(right, wrong, 1));
        let (status, _, errors) = sandbox.run("matrix app");
        assert!(status == 1 && !errors.contains("expected"), "{errors}");
        assert_has(&errors, &["recipe.toml, line ", advice]);
    }
}
