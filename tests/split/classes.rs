use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use boincpack_binaries::sample::{SampleDll, fat_binary, library_of, library_with_data};
use boincpack_model::Cell;
use boincpack_target::ComputeCapability;

use super::{ENTRY, split_recipe};
use crate::support::{Sandbox, assert_has, noise};

fn unpack(sandbox: &Sandbox, group: &str, to: &str) {
    let cells = sandbox.manifest("dist").cells;
    let cell = cells.iter().find(|cell| cell.group.as_deref() == Some(group)).unwrap();
    sandbox.ok(&format!("unpack dist/{} --to {to}", cell.folder));
}

#[test]
fn every_card_has_one_class_and_gets_only_its_code() {
    let sandbox = split_recipe(r#"["linux-cuda102", "linux-cuda113"]"#);
    assert_has(&sandbox.ok("release r --quick --verbose"), &["split_gpu_code spares each host"]);
    sandbox.ok("verify dist");
    sandbox.ok("lint dist/plan_class_spec.xml");
    let cells = sandbox.manifest("dist").cells;
    for (platform, admitted) in [("linux-cuda102", 35..=75), ("linux-cuda113", 35..=199)] {
        for card in 10..200 {
            let admits = |cell: &&Cell| {
                cell.platform == platform
                    && cell
                        .needs
                        .accelerator
                        .cuda()
                        .unwrap()
                        .cards
                        .contains(ComputeCapability::of_architecture(card))
            };
            assert_eq!(
                cells.iter().filter(admits).count(),
                usize::from(admitted.contains(&card)),
                "{platform} {card}"
            );
        }
    }
    let original = std::fs::read(sandbox.path("r/env/gpu.dat")).unwrap();
    for (group, kept) in [("sm61", "sm_61"), ("sm86", "sm_86"), ("sm90", "compute_86")] {
        unpack(&sandbox, group, group);
        let path = sandbox.path(&format!("{group}/gpu.dat"));
        let split = std::fs::read(&path).unwrap();
        let alone = fat_binary(&[kept], ENTRY);
        assert!(
            split.len() == original.len()
                && split[..1024] == original[..1024]
                && split[1024..].starts_with(&alone)
        );
        assert!(path.metadata().unwrap().blocks() * 512 < 2 * ENTRY as u64);
    }
    let names = |cell: &Cell| BTreeSet::from_iter(cell.files.keys().cloned());
    let [old, new] = ["sm61", "sm86"].map(|group| {
        names(cells.iter().rfind(|cell| cell.group.as_deref() == Some(group)).unwrap())
    });
    assert_eq!(
        new.difference(&old).count(),
        3,
        "a new card needs its code, a file list and an index"
    );

    sandbox.edit("r/recipe.toml", "= true", "= false");
    assert_has(
        &sandbox.ok("release r --quick --verbose"),
        &["split_gpu_code would spare each host"],
    );
}

#[test]
fn groups_widen_to_fit_boincs_limit_or_as_the_recipe_says() {
    let sandbox =
        split_recipe(r#"["linux-cuda102", "linux-cuda113", "windows-cuda102", "windows-cuda113"]"#);
    let plan = || sandbox.json("release r --dry-run");
    assert_eq!((&plan()["versions"], &plan()["is_widened"]), (&30.into(), &false.into()));
    sandbox.edit("r/recipe.toml", "[pack]", "[pack]\ngpu_groups = [\"8.0\"]");
    assert_eq!(plan()["versions"], 6);
    let starts = Vec::from_iter((50..63).map(|card| format!("\"{}.{}\"", card / 10, card % 10)));
    sandbox.edit("r/recipe.toml", "\"8.0\"", &starts.join(", "));
    sandbox.fails("release r --quick", &["[boinc-limit]", "56 versions"]);
}

#[test]
fn twins_widen_groups_only_where_both_channels_would_not_fit_a_project() {
    let versions_and_twins = |fourth: &str| {
        let platforms = ["linux-cuda113", "linux-cuda12", "windows-cuda113", fourth];
        let plan = split_recipe(&format!("{platforms:?}")).json("release r --dry-run");
        ["versions", "twins"].map(|key| plan[key].as_u64().unwrap())
    };
    assert_eq!(versions_and_twins("linux-cuda102"), [36, 8]);
    // Its 40 versions would need 10 twins.
    assert_eq!(versions_and_twins("windows-cuda12"), [36, 9]);
}

#[test]
fn an_unknown_container_stays_whole_and_a_split_dll_is_still_patched() {
    let sandbox = split_recipe(r#"["windows-cuda113"]"#);
    let mut unknown = fat_binary(&["sm_60", "sm_75"], 16);
    unknown[16] = 9;
    let containers = [&unknown[..], &fat_binary(&["sm_60", "sm_75"], 16)].concat();
    let mut dll = library_of(&containers);
    let flags = 88 + 240 + 40 + 36..88 + 240 + 80;
    dll[flags.clone()].copy_from_slice(&SampleDll::AS_NVIDIA_SHIPS.bytes()[flags.clone()]);
    sandbox.write("r/env/gpu.dll", &dll);
    let mut installed = Vec::new();
    for (from, when) in [("[pack]", "[pack]\npatch_dlls = \"build\""), ("build", "host")] {
        sandbox.edit("r/recipe.toml", from, when);
        assert_has(
            &sandbox.ok("release r --quick"),
            &["warning [gpu-split] $ENV/gpu.dll: 176 B of the 2.7 MB of GPU code"],
        );
        sandbox.ok("verify dist");
        unpack(&sandbox, "sm75", from);
        installed.push(std::fs::read(sandbox.path(&format!("{from}/gpu.dll"))).unwrap());
    }
    assert!(installed[0] == installed[1] && installed[0][flags.clone()] != dll[flags]);
    assert!(installed[0][1024..].starts_with(&[unknown, fat_binary(&["sm_75"], 16)].concat()));
}

#[test]
fn groups_with_equal_files_are_one_class_and_a_needless_split_is_not_made() {
    let sandbox = split_recipe(r#"["linux-cuda13"]"#);
    let code = fat_binary(&["sm_75", "sm_80", "sm_90a", "sm_100f", "compute_75"], ENTRY);
    let library = library_with_data(&code, &fat_binary(&["sm_100a", "sm_120a"], ENTRY));
    sandbox.write("r/env/gpu.dat", &library);
    sandbox.add_tables("[resources]\ngpu_tiers = { small = \"2 GB\", large = \"8 GB\" }");
    assert_has(&sandbox.run("release r --quick").2, &["8 groups of linux-cuda13 become 6"]);
    sandbox.ok("verify dist");
    let classes = || {
        let cells = sandbox.manifest("dist").cells.into_iter();
        Vec::from_iter(
            cells.map(|cell| cell.other_channels_class.replace("Demo_linux_cuda13_", "")),
        )
    };
    let ranges = ["75_79", "80_89", "90_99", "100_119", "120_129", "130_up"];
    assert_eq!(classes(), ranges.map(|range| format!("small_sm{range}")));

    let joined = boincpack_trial::Offer::open(&sandbox.path("dist"), "linux-cuda13/small/sm86");
    assert_eq!(joined.unwrap().name(), "linux-cuda13/small/sm80");

    unpack(&sandbox, "sm120", "e");
    let split = std::fs::read(sandbox.path("e/gpu.dat")).unwrap();
    let embedded = 1024 + code.len();
    let mut expected = library[embedded..].to_vec();
    expected[16 + 64..][..ENTRY].fill(0);
    assert!(split[embedded..] == expected);

    sandbox.write("r/env/gpu.dat", library_of(&fat_binary(&["sm_75", "compute_75"], 100)));
    sandbox.write("r/env/data", noise(1, 100_000));
    assert_has(
        &sandbox.run("release r --quick").2,
        &["is not split, as that would spare next to nothing"],
    );
    assert_eq!(classes(), ["small"]);
}

#[test]
fn twins_that_would_stop_the_feeder_are_refused_in_a_release_and_in_a_merge() {
    let platforms = ["linux-cuda113", "linux-cuda12", "windows-cuda113", "windows-cuda12"];
    let sandbox = split_recipe(&format!("{platforms:?}"));
    let names = Vec::from_iter((50..=60).map(|card| format!("sm_{card}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    sandbox.write("r/env/gpu.dat", library_of(&fat_binary(&names, 1000)));
    let starts = Vec::from_iter((51..=60).map(|card| format!("{}.{}", card / 10, card % 10)));
    sandbox.edit("r/recipe.toml", "[pack]", &format!("[pack]\ngpu_groups = {starts:?}"));
    let refusal = ["error [boinc-limit]", "dividing the hosts takes"];
    sandbox.fails("release r --quick --unsigned", &refusal);
    assert!(!sandbox.path("dist").exists());
    for platform in platforms {
        sandbox.ok(&format!("release r --quick --unsigned --platform {platform} --out {platform}"));
    }
    sandbox.fails(&format!("merge {}", platforms.join(" ")), &refusal);
}
