//! No input makes a reader of BOINC's XML or keys panic.
#![no_main]

use boincpack_boinc::signing::{PrivateKey, PublicKey};
use boincpack_boinc::{Version, init_data, job, server, shared_memory};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = init_data::InitData::parse(bytes).disk_limits.room(1 << 40, 1 << 30, 1 << 20);
    let _ = (shared_memory::TaskStatus::parse(bytes), server::parse_version_xml(bytes));
    for task in job::parse(bytes).unwrap_or_default() {
        assert!(task.weight.is_finite() && task.weight >= 0.0);
    }
    let text = String::from_utf8_lossy(bytes);
    let _ = (PrivateKey::parse(&text), PublicKey::parse(&text));
    if let Ok(version) = text.parse::<Version>() {
        assert_eq!(version.to_string().parse(), Ok(version));
    }
});
