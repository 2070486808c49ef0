//! Lines of a project that cannot all hold.

use super::init::recipe;
use crate::support::Sandbox;

#[test]
fn a_conflict_is_named_with_its_lines_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    let index =
        |name| format!("[[tool.uv.index]]\nname = '{name}'\nurl = 'https://{name}.example'\n");
    let two_ties = format!(
        "[tool.uv.sources]\na_b = {{ index = 'x' }}\nA-B = {{ index = 'y' }}\n{}{}",
        index("x"),
        index("y")
    );
    sandbox.write("limits.txt", "a<1");
    for (file, text, parts) in [
        ("r.txt", "A_b==1.0\nc\na-B>1.1", &["no version of a-b", "line 1", "line 3"][..]),
        (
            "r.txt",
            "a>=1 ; os_name == 'nt'\n-c limits.txt",
            &["no version of a", "limits.txt, line 1"],
        ),
        (
            "r.txt",
            "a @ git+https://x.example/a@v1\na @ git+https://x.example/a@v2",
            &["several places"],
        ),
        ("e.yml", "dependencies:\n- a=1.2\n- A ~=1.3.0", &["no version of a", "line 2", "line 3"]),
        ("e.yml", "dependencies: [a=1, {pip: [a==2]}]", &["conda and pip", "`a=1`", "`a==2`"]),
        ("e.yml", "dependencies: [x::a, y::a]", &["several places"]),
        (
            "e.yml",
            "dependencies: [a]\nvariables:\n  B: 1\n  B: 2",
            &["line 4", "duplicate mapping key: B not allowed"],
        ),
        (
            "p.toml",
            "[project]\nrequires-python = '>=3.12'\n[tool.poetry.dependencies]\npython = '~3.10'",
            &["no Python suits"],
        ),
        (
            "p.toml",
            "[project]\nrequires-python = '>=3.12'\n[tool.pixi.dependencies]\npython = '3.10.*'",
            &["no Python suits", "3.10.*"],
        ),
        (
            "p.toml",
            "[[tool.poetry.source]]\nname = 'pypi'\npriority = 'first'",
            &["`first` is no priority"],
        ),
        ("p.toml", &two_ties, &["a-b is tied both to"]),
        ("p.toml", "[tool.uv.sources]\na = { index = 'x' }", &["the index `x`"]),
        (
            "p.toml",
            "[tool.poetry.dependencies]\na = { version = '*', source = 'x' }",
            &["the source `x`"],
        ),
    ] {
        sandbox.write(file, text);
        sandbox.fails(&format!("init app --from {file}"), parts);
        assert!(!sandbox.path("app").exists());
    }
}

#[test]
fn lines_that_can_all_hold_are_kept() {
    let sandbox = Sandbox::new();
    let text = "dependencies:\n- python>=3.9\n- a ~=0.23.0\n- a>0.23,!=0.23.1\n- b~=6.0\n- graphviz=9\n- pip:\n  - graphviz<1 ; os_name == 'nt'\n  \
                - d==1 ; python_version < '3.9'\n  - d==2.1+own\n  - d==2.1\n";
    sandbox.write("app/environment.yml", text);
    sandbox.write("app/pyproject.toml", "[project]\nrequires-python = '<3.12'");
    sandbox.ok("init app");
    let expected = toml::toml! {
        channels = ["conda-forge"]
        conda = ["python>=3.9", "a ~=0.23.0", "a>0.23,!=0.23.1", "b~=6.0", "graphviz=9", "python=3.11"]
        pypi = ["graphviz<1 ; os_name == 'nt'", "d==1 ; python_version < '3.9'", "d==2.1+own", "d==2.1"]
    };
    assert_eq!(recipe(&sandbox)["env"].as_table(), Some(&expected));
}
