//! `batch submit`: jobs as people write them down.

use std::os::unix::ffi::OsStrExt;

use super::daemons::{FETCH, SUBMIT, open_workunits, set_up_project};
use super::sql;
use crate::support::{BOINCPACK, assert_has, output_of, snapshot};

#[test]
fn any_name_comes_back_as_it_was_and_equal_files_are_sent_once() {
    let (sandbox, _database) = set_up_project();
    let names = ["-rf $(x)", "=1+1", "A", "a", "it's <b> & \"é\"", "line\nbreak", "results.csv"];
    for (number, name) in names.iter().enumerate() {
        sandbox.write(&format!("jobs/{name}/in"), (number / 2).to_string());
    }
    sandbox.write("jobs/a/extra", "0");
    sandbox.write("jobs/a/.DS_Store", "");
    sandbox.write("jobs/README", "");
    crate::support::write(
        &sandbox.path("jobs").join(std::ffi::OsStr::from_bytes(b"z\xe9/in")),
        "3",
    );
    let batch = "<i>l'été</i>\u{1b}";
    let run = |line: &str| {
        output_of(
            sandbox
                .command(BOINCPACK)
                .args(line.split(' ').map(|word| if word == "b" { batch } else { word })),
        )
    };
    assert_has(&run(SUBMIT), &["Submitted 8 jobs, and copied 4 files", r"<i>l'été</i>\u{1b}"]);
    assert_has(&run(SUBMIT), &["Submitted 0 jobs; 8 had been submitted before"]);
    assert_eq!(sql(&sandbox, "SELECT name, njobs, state FROM batch"), "_i_l__t___i__\t8\t1");
    assert_eq!(
        sql(&sandbox, "SELECT COUNT(*) FROM workunit WHERE xml_doc NOT LIKE '%<no_delete/>%'"),
        "0"
    );

    let workunits = open_workunits(&sandbox);
    assert_eq!(
        Vec::from_iter(workunits.iter().filter_map(|workunit| workunit.input("extra"))),
        ["0"]
    );
    workunits.iter().for_each(|workunit| workunit.succeed());
    run(FETCH);
    let folders = names[..5].iter().chain(&["line_break~6", "results.csv~7", "z%E9"]);
    for (number, folder) in folders.enumerate() {
        assert_eq!(sandbox.read(&format!("out/{folder}/out.csv")), (number / 2).to_string());
        assert_eq!(sandbox.read(&format!("out/{folder}/logs/run.txt")), "host 1");
    }
    assert_eq!(snapshot(&sandbox.path("out")).len(), 2 * 8 + 1);
    assert_has(
        &sandbox.read("out/results.csv"),
        &["\n'=1+1,succeeded,4.04,x86_64-pc-linux-gnu,Demobeta_linux_cpu,1,2.5,'=1+1,,"],
    );
}

#[test]
fn a_table_gives_the_same_jobs_however_it_was_saved() {
    let (sandbox, _database) = set_up_project();
    sandbox.write("t/données/1.txt", "one");
    sandbox.write("t/2.txt", "two");
    let clean = "name,in,extra,arguments,size\n../é,données/1.txt,2.txt,\"--label \"\"it's <a> & b\"\" C:\\x\",2.5\nb,2.txt,,,\n";
    let excel = "sep=;\r\n Name ;IN;extra;Arguments;Size;\r\n../é;données\\1.txt;2.txt;\"--label \"\"it's <a> & b\"\" C:\\x\";2,5;\r\nb ;2.txt\r\n;;;;;\r\n";
    let wide = Vec::from_iter(
        format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes),
    );
    let submit = SUBMIT.replace("jobs", "t/jobs.csv") + " --json -- --all";
    for (number, bytes) in [
        clean.into(),
        format!("\u{feff}{excel}").into(),
        excel.chars().map(|c| c as u8).collect(),
        wide,
    ]
    .into_iter()
    .enumerate()
    {
        sandbox.write("t/jobs.csv", bytes);
        assert_has(
            &sandbox.ok(&submit),
            &[if number == 0 { "\"submitted\": 2" } else { "\"submitted_before\": 2" }],
        );
    }
    let [first, second] = &open_workunits(&sandbox)[..] else { panic!() };
    assert_eq!((first.estimate, second.estimate), (2.5e13, 1e13));
    assert_eq!(
        (first.input("in"), first.input("extra"), second.input("extra")),
        (Some("one"), Some("two"), None)
    );
    assert_eq!(
        first.input("boincpack-arguments"),
        Some(r#"["--all","--label","it's <a> & b","C:\\x"]"#)
    );
    first.succeed();
    sandbox.ok(FETCH);
    assert_eq!(sandbox.read("out/.._é~1/out.csv"), "one");
    assert_has(&sandbox.read("out/results.csv"), &["\n../é,succeeded", "\nb,waiting"]);

    sandbox.write("t/2.txt", "changed");
    sandbox.fails(&submit, &["has its job `../é` with other inputs"]);
}

#[test]
fn every_job_is_checked_before_one_is_sent() {
    let (sandbox, _database) = set_up_project();
    let before = snapshot(&sandbox.path("p"));
    for path in ["good/in", "bare/extra", "misnamed/in", "misnamed/Extra.txt", "folder/in/x"] {
        sandbox.write(&format!("jobs/{path}"), "1");
    }
    sandbox.write("jobs/large/in", "");
    std::fs::File::create(sandbox.path("jobs/large/in")).unwrap().set_len(1 << 40).unwrap();
    sandbox.fails(
        SUBMIT,
        &[
            "4 jobs",
            "jobs/bare: it has no in",
            "has Extra.txt",
            "in is a folder",
            "raise [resources] slot_disk",
        ],
    );
    for (table, cause) in [
        ("name,in,seed\n", "column `seed` would reach no job"),
        ("name,extra\n", "no column `in`"),
        ("name,in,IN\n", "twice"),
        ("name,in\n", "holds no job"),
        ("name,in\na,jobs/good/in\na,jobs/good/in", "line 3: an earlier job has the name"),
        ("name,in\na,gone", "gone"),
        ("name,in\n,jobs/good/in", "no name"),
        ("name,in,arguments\na,jobs/good/in,--x 1,5", "under no heading"),
        ("name,in,arguments\na,jobs/good/in,--x 'y", "do not close"),
        ("name,in,size\na,jobs/good/in,nan", "its size is `nan`"),
        ("name;in;size\na;jobs/good/in;1,000", "its size is `1,000`"),
        ("name;in;size\na;jobs/good/in;1.500", "its size is `1.500`"),
        ("name,in,arguments\na,jobs/good/in,\"--x 1\nb,jobs/good/in,", "close its quote"),
        ("name,in,arguments\na,jobs/good/in,#NAME?", "for a formula"),
        ("My jobs\nname,in\n", "start with a row of headings"),
        ("PK\u{3}\u{4}", "save it as CSV"),
    ] {
        sandbox.write("t.csv", table);
        sandbox.fails(&SUBMIT.replace("jobs", "t.csv"), &["t.csv", cause]);
    }
    assert_eq!(
        (snapshot(&sandbox.path("p")), sql(&sandbox, "SELECT COUNT(*) FROM batch")),
        (before, "0".to_owned())
    );
}

#[test]
fn a_create_work_that_fails_quietly_is_noticed_and_the_next_run_finishes() {
    let (sandbox, _database) = set_up_project();
    (0..25).for_each(|number| sandbox.write(&format!("jobs/{number}"), number.to_string()));
    let whole = sandbox.read("p/bin/create_work");
    sandbox.write_script(
        "p/bin/create_work",
        &whole.replace("${rows#,}\"\n", "${rows#,}\"\necho trouble >&2; exit\n"),
    );
    sandbox.fails(SUBMIT, &["left 5 of 25 jobs without a workunit", "trouble"]);
    assert_has(&sandbox.ok("batch status --project p"), &["has stopped before 5 jobs"]);
    assert_eq!(sandbox.json(SUBMIT)["submitted"], 5);
    assert_eq!(sql(&sandbox, "SELECT COUNT(*) FROM workunit"), "25");
}
