//! The rules, on files.

use std::io::{Cursor, Write};
use std::process::Command;

use boincpack_boinc::validation::{Comparison, OutputRules, Rule, Tolerance, Validation};
use zip::write::SimpleFileOptions;

use crate::{Disagreement, Judge};

const CLOSE: Comparison = Comparison::Within(Tolerance { relative: 1e-6, absolute: 1e-9 });

/// The rules for one output.
struct Case(OutputRules, tempfile::TempDir);

impl Case {
    fn new(name: &str, comparison: Comparison) -> Self {
        let rules = OutputRules {
            names: vec![name.to_owned()],
            optional: Vec::new(),
            max_size: 1_000_000,
            validation: Validation::default(),
        };
        Self(rules, tempfile::tempdir().unwrap()).with(name, comparison, false)
    }

    fn with(mut self, key: &str, comparison: Comparison, allow_nan: bool) -> Self {
        self.0.validation.0.insert(key.to_owned(), Rule { comparison, allow_nan });
        self
    }

    fn judge(&self) -> Judge<'_> {
        Judge { rules: &self.0, scratch: self.1.path(), command: &|program| Command::new(program) }
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> std::path::PathBuf {
        std::fs::write(self.1.path().join(name), bytes).unwrap();
        self.1.path().join(name)
    }

    /// Empty for a valid file.
    fn fault(&self, bytes: impl AsRef<[u8]>) -> String {
        let invalid = self.judge().check(&self.0.names[0], Some(&self.file("a", bytes))).unwrap();
        invalid.map(|invalid| invalid.cause).unwrap_or_default()
    }

    fn compare(&self, a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> Vec<Disagreement> {
        let [a, b] = [self.file("a", a), self.file("b", b)];
        let [there, back] = [[&a, &b], [&b, &a]].map(|pair| {
            self.judge().compare(&self.0.names[0], pair.map(|file| Some(file.as_path()))).unwrap()
        });
        assert_eq!(there.len(), back.len());
        there
    }
}

fn array(description: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': {description}, 'fortran_order': False, 'shape': {shape}, }}  \n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn doubles(values: &[f64]) -> Vec<u8> {
    let data = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
    array("'<f8'", &format!("({},)", values.len()), &data)
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn numbers_in_text_agree_within_the_tolerance_and_all_else_must_be_equal() {
    let case = Case::new("out", CLOSE);
    for (a, b) in [
        ("e,1.00000001\n", "e,1.00000002\r\n"),
        ("1\n2\n", "0.999999999\r\r\n2"),
        ("{\"e\": [-1.5e-03, 2]}", "{\"e\": [-1.5000001e-003, 2.0]}"),
        ("x=  1e-12 y", "x= -1e-12 y"),
        ("E=-76.40000001eV.", "E=-76.40000002eV."),
        ("\u{feff}1.00000001±0.30000001°", "\u{feff}1.00000002±0.30000002°"),
        ("1.00000001-2.00000001", "1.00000002-2.00000002"),
        ("(1.00000001+2j)", "(1.00000002+2.00000001j)"),
        ("1.0D-05 .5 3.", "0.10000001D-04 0.5 3.0000001"),
    ] {
        assert_eq!(case.compare(a, b), [], "{a}");
    }
    let long = "7".repeat(1005);
    for (a, b) in [
        ("1.0", "1.00001"),
        ("1e-8", "-1e-8"),
        ("1\n2\n", "1\n"),
        ("1\n\n2", "1\n2"),
        ("1,2", "1;2"),
        ("1 2", "12"),
        ("mol_123456789", "mol_123456788"),
        ("mol-123456789", "mol-123456788"),
        ("1.00000001.3", "1.00000002.3"),
        ("0,001", "0,1"),
        ("123456789e1", "123456788e1"),
        ("1.5eV", "1.5J"),
        ("1.0", "nan"),
        ("1e308", "inf"),
        ("1\0 1.00000001", "1\0 1.00000002"),
        (&format!("{long}0001"), &format!("{long}0002")),
    ] {
        assert_eq!(case.compare(a, b).len(), 1, "{a}");
    }
}

#[test]
fn an_exact_rule_passes_only_line_ends_and_only_in_text() {
    let case = Case::new("out", Comparison::Exact);
    assert_eq!(case.compare("a 1\nb\n", "a 1\r\nb\r\n"), []);
    for (a, b) in [
        ("1.0", "1.00"),
        ("a b", "a  b"),
        ("é\rA", "é\nA"),
        ("\0\n", "\0\r\n"),
        ("9007199254740993", "9007199254740992"),
    ] {
        assert_eq!(case.compare(a, b).len(), 1, "{a}");
    }
    let found = case.compare("a\n1.0 1e-20\n", "a\n1.00000001 -1e-20\n").remove(0);
    assert_eq!(found.cause, "out: line 2 has `1.0` in one and `1.00000001` in the other");
    assert_eq!(found.tolerance, Some(Tolerance { relative: 1e-7, absolute: 1e-19 }));
    assert_eq!(case.compare("1.0 a", "1.1 b")[0].tolerance, None);
}

#[test]
fn a_nan_or_an_infinity_is_invalid_unless_allowed() {
    let case = Case::new("out.csv", Comparison::Exact);
    let allowed = Case::new("out.csv", CLOSE).with("out.csv", CLOSE, true);
    for text in [
        "1,NaN",
        "-nan(ind)",
        "[-Infinity]",
        "e=inf.",
        "1.5-inf",
        "(nan+nanj)",
        "1e999",
        "-1.#IND00",
        "\u{1}nan",
        "1.0E+400",
        "\u{feff}nan",
        "\"nan\"",
    ] {
        assert!(case.fault(format!("a\n{text}")).contains("line 2 holds"), "{text}");
        assert_eq!(allowed.fault(text), "");
    }
    for text in [
        "info banana nano inf-norm np.inf nan.txt inférieur",
        r#""a\nan""#,
        "123e456",
        "day,sus,inf\n1,2,3",
        r#"{"inf": 3}"#,
        &"9".repeat(400),
    ] {
        assert_eq!(case.fault(text), "", "{text}");
    }
    for text in [
        "energy,nan",
        "energy,nan\nsteps,5",
        "a,nan,nan\nb,1,2",
        "nan\n1",
        "a,1,nan\nb,2,3",
        "e = inf\n1",
    ] {
        assert!(case.fault(text).contains("line 1 holds"), "{text}");
    }
    assert!(case.fault(b"\xff\xfen\0a\0n\0").contains("zero bytes"));
    assert!(allowed.fault("1,2\0\0").contains("zero bytes"));
    assert_eq!(allowed.compare("nan inf 1.0", "NaN Inf 1.00000001"), []);
    assert_eq!(allowed.compare("inf", "-inf").len(), 1);
    assert_eq!(Case::new("log", Comparison::Any).fault("nan"), "");
}

#[test]
fn arrays_are_read_by_their_type_and_shape() {
    let case = Case::new("a.npy", CLOSE);
    assert_eq!(case.compare(doubles(&[1.0, 0.0]), doubles(&[1.000_000_01, -1e-12])), []);
    assert!(
        case.compare(doubles(&[1.0, 2.0]), doubles(&[1.0, 2.1]))[0].cause.contains("item 1 is 2.0")
    );
    assert!(
        case.compare(doubles(&[1.0; 2]), array("'<f8'", "(2, 1)", &[0; 16]))[0]
            .cause
            .contains("[2,1]")
    );
    assert_eq!(
        case.compare(array("'<i4'", "()", &[0xff; 4]), array("'>i8'", "()", &[0xff; 8])),
        []
    );
    assert_eq!(
        case.compare(array("'|S2'", "()", b"ab"), array("'|S2'", "()", b"ac"))[0].tolerance,
        None
    );
    let record = "[(\"it's\", '<U1'), ('xy', '<f2', (2,))]";
    assert_eq!(case.fault(array(record, "(1,)", b"a\0\0\0\0\x3c\0\x3c")), "");
    for (bytes, cause) in [
        (array(record, "(1,)", b"a\0\0\0\0\x3c\0\x7c"), "item 0 holds inf"),
        (array("'>c8'", "(1,)", &[[0; 4], f32::NAN.to_be_bytes()].concat()), "holds NaN"),
        ([doubles(&[1.0]), doubles(&[f64::NAN])].concat(), "holds NaN"),
        (array("'<f8'", "(1000000000000,)", &[0; 8]), "cut short"),
        (array("'<f8'", "(-1,)", &[]), "damaged"),
        (array("'nonsense'", "(1,)", &[]), "damaged"),
        (array(&"[".repeat(9000), "()", &[]), "damaged"),
        (b"1.0".to_vec(), "no NumPy array"),
    ] {
        assert!(case.fault(&bytes).contains(cause), "{cause}: {}", case.fault(&bytes));
    }
    assert_eq!(case.fault(array("'|S0'", "(18446744073709551615,)", &[])), "");
}

#[test]
fn an_archives_files_have_its_rule_or_their_own() {
    let case = Case::new("r.zip", CLOSE).with("*.log", Comparison::Any, true).with(
        "r.zip/count",
        Comparison::Exact,
        false,
    );
    let result = |value: f64, count: &str, log: &str| {
        let arrays = zip(&[("x.npy", &doubles(&[value]))]);
        zip(&[
            ("d/e.csv", value.to_string().as_bytes()),
            ("s.npz", &arrays),
            ("count", count.as_bytes()),
            (log, b"nan"),
        ])
    };
    assert_eq!(case.fault(result(1.0, "1", "a.log")), "");
    assert_eq!(case.compare(result(1.0, "1", "a.log"), result(1.000_000_01, "1", "b.log")), []);
    let found = case.compare(result(1.0, "1", "a.log"), result(1.001, "1.0", "a.log"));
    assert_eq!(Vec::from_iter(found.iter().map(|one| one.key.as_str())), ["r.zip/count", "r.zip"]);
    assert!(case.compare(zip(&[("a", b"")]), zip(&[]))[0].cause.contains("only one"));
    let with_nan = zip(&[("s.npz", &zip(&[("x.npy", &doubles(&[f64::NAN]))]))]);
    assert_eq!(case.fault(with_nan), "r.zip/s.npz/x.npy: its item 0 holds NaN");
    assert!(case.fault(zip(&[("../\u{1b}a", b"")])).contains(r"../\u{1b}a could write"));
    assert!(case.fault(zip(&[("a", &vec![0; 20_000_001])])).contains("20 times"));
    assert!(case.fault(vec![0; 1_000_001]).contains("larger than 1.0 MB"));
    assert_ne!(case.fault("no zip"), "");
}

#[test]
fn no_wider_rule_hides_the_rule_for_an_archives_file() {
    let result = |text: &str| {
        zip(&[("out/e.csv", text.as_bytes()), ("m.npz", &zip(&[("w.csv", text.as_bytes())]))])
    };
    let any = || Case::new("r.zip", Comparison::Any);
    let script = cfg!(unix).then(|| Case::new("r.zip", Comparison::Script("#!/bin/sh".into())));
    let cases = [
        Case::new("r.zip", CLOSE).with("*", Comparison::Any, true),
        any().with("*.csv", CLOSE, false),
        any().with("out", Comparison::Any, true).with("out/*.csv", CLOSE, false),
        any().with("m.npz/w.csv", CLOSE, false),
    ];
    for case in cases.into_iter().chain(script.map(|case| case.with("out/e.csv", CLOSE, false))) {
        assert_eq!(case.compare(result("1.0"), result("1.00000001")), []);
        assert_eq!(case.compare(result("1.0"), result("2.0")).len(), 1, "{:?}", case.0);
        assert_ne!(case.fault(result("nan")), "", "{:?}", case.0);
    }
}

#[cfg(unix)]
#[test]
fn a_script_judges_one_file_and_compares_two_and_its_own_failure_is_no_verdict() {
    let script = "#!/bin/sh\ngrep -q crash \"$1\" && exit 2\ngrep -q good \"$1\" || { echo not good; exit 1; }\n\
                  [ $# = 1 ] || [ \"$(wc -c <\"$1\")\" = \"$(wc -c <\"$2\")\" ]";
    let case = Case::new("out", Comparison::Script(script.to_owned()));
    assert_eq!([case.fault("good"), case.fault("bad")], ["", "out: the script says no: not good"]);
    assert_eq!(
        [case.compare("good 1", "good 2").len(), case.compare("good", "good 2").len()],
        [0, 1]
    );
    assert!(case.judge().check("out", Some(&case.file("a", "crash"))).is_err());
    let by_name = "#!/bin/sh\n[ ${1##*/} = e.csv ] || { echo ModuleNotFoundError; exit 1; }";
    let [named, other] =
        ["d/e.csv", "f"].map(|name| Case::new(name, Comparison::Script(by_name.into())));
    assert_eq!(named.fault(""), "");
    assert!(other.judge().check("f", Some(&other.file("a", ""))).is_err());
    assert_eq!(std::fs::read_dir(case.1.path()).unwrap().count(), 2);
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(28),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_suggested_tolerance_does(pairs in proptest::collection::vec((-1e9..1e9f64, -12..1, -30..30), 1..9)) {
        let text = |noise: f64| String::from_iter(pairs.iter().map(|(value, gap, scale)| {
            format!("{:e}\n", value * 10f64.powi(*scale) * (1.0 + noise * 10f64.powi(*gap)))
        }));
        let found = Case::new("out", Comparison::Exact).compare(text(0.0), text(-1.5));
        let tolerant = Case::new("out", Comparison::Within(found[0].tolerance.unwrap()));
        assert_eq!(tolerant.compare(text(0.0), text(-1.5)), []);
    }

    #[test]
    fn a_damaged_archive_gets_a_verdict(at: usize, byte: u8, text in "[-+.0-9eEdnaif±é \r\n]{0,30}") {
        let case = Case::new("r.npz", CLOSE);
        let whole = zip(&[("x.npy", &doubles(&[1.0, 2.0])), ("t", text.as_bytes())]);
        let mut damaged = whole.clone();
        damaged[at % whole.len()] = byte;
        if case.fault(&damaged).is_empty() {
            assert_eq!(case.compare(&damaged, &damaged), []);
        }
        case.compare(whole, damaged);
    }
}
