//! Which drivers and cards go with each version of CUDA, as NVIDIA's release notes give them.

use crate::{CardRange, ComputeCapability, MajorMinor};

/// The first series of drivers for each version. Linux and Windows share these numbers.
const DRIVERS: [(MajorMinor, u32); 23] = [
    (MajorMinor(10, 0), 410),
    (MajorMinor(10, 1), 418),
    (MajorMinor(10, 2), 440),
    (MajorMinor(11, 0), 450),
    (MajorMinor(11, 1), 455),
    (MajorMinor(11, 2), 460),
    (MajorMinor(11, 3), 465),
    (MajorMinor(11, 4), 470),
    (MajorMinor(11, 5), 495),
    (MajorMinor(11, 6), 510),
    (MajorMinor(11, 7), 515),
    (MajorMinor(11, 8), 520),
    (MajorMinor(12, 0), 525),
    (MajorMinor(12, 1), 530),
    (MajorMinor(12, 2), 535),
    (MajorMinor(12, 3), 545),
    (MajorMinor(12, 4), 550),
    (MajorMinor(12, 5), 555),
    (MajorMinor(12, 6), 560),
    (MajorMinor(12, 8), 570),
    (MajorMinor(12, 9), 575),
    (MajorMinor(13, 0), 580),
    (MajorMinor(13, 1), 590),
];

/// The driver that came with a toolkit: that for Windows, whose number is the higher.
const TOOLKIT_DRIVERS: [(MajorMinor, MajorMinor); 4] = [
    (MajorMinor(10, 2), MajorMinor(441, 22)),
    (MajorMinor(11, 3), MajorMinor(465, 89)),
    (MajorMinor(12, 8), MajorMinor(570, 65)),
    (MajorMinor(13, 0), MajorMinor(580, 88)),
];

/// The first version whose drivers read GPU code that is compressed with zstd.
pub const FIRST_WITH_ZSTD: MajorMinor = MajorMinor(12, 4);

/// No driver older than this has `cuda`. A class also states the version of CUDA itself, which
/// holds for those that are newer than our list.
pub fn first_driver(cuda: MajorMinor) -> MajorMinor {
    let known = DRIVERS.iter().rfind(|(version, _)| *version <= cuda);
    MajorMinor(known.map_or(0, |(_, series)| *series), 0)
}

/// The newest version that `driver` is known to have.
pub fn of_driver(driver: MajorMinor) -> Option<MajorMinor> {
    DRIVERS.iter().rfind(|(_, series)| *series <= driver.0).map(|(version, _)| *version)
}

/// Whether to ask for `driver` says no more than to ask for `cuda`.
pub fn implies_driver(cuda: MajorMinor, driver: MajorMinor) -> bool {
    let with_toolkit = TOOLKIT_DRIVERS.iter().find(|(version, _)| *version == cuda);
    driver <= with_toolkit.map_or(first_driver(cuda), |(_, driver)| *driver)
}

/// The oldest version whose drivers run the machine code of `cuda`. Before 11, none older did.
pub fn oldest_compatible(cuda: MajorMinor) -> MajorMinor {
    if cuda.0 >= 11 { MajorMinor(cuda.0, 0) } else { cuda }
}

/// The first version that knows `card`. No older driver runs such a card.
pub fn first_for_card(card: ComputeCapability) -> MajorMinor {
    match card.architecture() {
        ..=75 => MajorMinor(10, 0),
        76..=80 => MajorMinor(11, 0),
        81..=86 => MajorMinor(11, 1),
        87..=90 => MajorMinor(11, 8),
        100 | 101 | 120 => MajorMinor(12, 8),
        _ => MajorMinor(12, 9),
    }
}

/// Whether the compilers of `cuda` take `card` as a target.
pub fn compiles_for(cuda: MajorMinor, card: ComputeCapability) -> bool {
    let oldest = match cuda.0 {
        ..=10 => 30,
        11 => 35,
        12 => 50,
        _ => 75,
    };
    CardRange::of_architectures(oldest, None).contains(card) && first_for_card(card) <= cuda
}
