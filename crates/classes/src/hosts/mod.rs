//! Which cell each kind of host gets, by the rules of BOINC's scheduler.

mod findings;
mod kinds;
mod traits;

use crate::Host;

pub use findings::findings;
pub use kinds::{HostKind, kinds, notes, table};

use boincpack_model::Cell;

/// The cell that `host` should get, of `cells` for its system.
pub fn best<'a>(cells: impl IntoIterator<Item = &'a Cell>, host: &Host) -> Option<&'a Cell> {
    highest_ranked(cells.into_iter().filter(|cell| host.fits(&cell.needs)))
}

/// Like [`best`], but among all whose files can run on `host`, whether or not it gets them.
pub fn best_that_runs<'a>(
    cells: impl IntoIterator<Item = &'a Cell>,
    host: &Host,
) -> Option<&'a Cell> {
    let originals = cells.into_iter().filter(|cell| cell.twin.is_none());
    highest_ranked(originals.filter(|cell| host.fits(cell.runs_on())))
}

fn highest_ranked<'a>(cells: impl Iterator<Item = &'a Cell>) -> Option<&'a Cell> {
    let order = |cell: &Cell| {
        let accelerator = &cell.needs.accelerator;
        (accelerator.cuda().is_some(), cell.needs.rank, accelerator.is_gpu())
    };
    cells.reduce(|best, cell| if order(cell) >= order(best) { cell } else { best })
}
