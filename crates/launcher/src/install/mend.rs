//! Restoring the damaged files of an install that tasks may be running from.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use boincpack_support::files::attempt;

use super::frames::{self, Target};
use super::meter::{HASHING_THREADS, Meter, filter_in_parallel};
use super::plan::Plan;
use super::{Depth, Install, staged_name, swap_in};
use crate::{Error, sys};

impl Install<'_> {
    /// How often any task has found damage here: one byte is appended each time.
    pub(super) fn repairs(&self) -> u64 {
        fs::metadata(self.state.join("repairs")).map_or(0, |file| file.len())
    }

    fn count_repair(&self) -> io::Result<()> {
        let path = self.state.join("repairs");
        attempt("write", &path, || {
            fs::File::options().append(true).create(true).open(&path)?.write_all(b".")
        })
    }

    /// Each file is made whole elsewhere and then renamed, as the
    /// damaged one may be running or linked into another install.
    pub(super) fn mend(
        &self,
        plan: &Plan,
        depth: Depth,
        staging: &Path,
        meter: &Meter,
    ) -> Result<(), Error> {
        let damaged = filter_in_parallel(&plan.files, HASHING_THREADS, |file| match depth {
            Depth::Quick => meter.advance(0).map(|()| !file.has_shape_at(&plan.place_of(file))),
            Depth::Full => Ok(!file.is_at(&plan.place_of(file), meter)?),
        })?;
        let lost_links =
            plan.links.iter().filter(|(path, _)| !path.under(plan.root).is_symlink()).count();
        if damaged.len() + lost_links > 0 {
            self.count_repair()?;
        }
        plan.make_skeleton(meter)?;
        let Some(first) = damaged.first() else {
            return Ok(());
        };
        meter.host.log(&format!(
            "restoring {} missing or changed files, such as {}. If this recurs, a virus scanner may \
             be removing them: exclude BOINC's data directory from its scans",
            damaged.len(), first.path
        ));
        let size = damaged.iter().map(|file| file.placed.size()).sum();
        self.check_room(size, 0, meter.host)?;
        meter.expect(size);

        let targets: Vec<Target> =
            damaged.iter().map(|file| Target { file, place: staged_name(staging) }).collect();
        let jobs = frames::jobs(plan.contents, &targets);
        frames::write(&targets, &Vec::from_iter(&jobs), meter, &|_, _| Ok(()))?;
        let staged: Vec<PathBuf> = targets.iter().map(|target| target.place.clone()).collect();
        sys::flush_files(&staged, &|| meter.tick())?;
        for Target { file, place } in &targets {
            if !file.is_at(place, meter)? {
                return Err(Error::Failed(format!(
                    "{} is wrong again as soon as it is unpacked. A virus scanner may be removing \
                     it, or the disk may be failing or unable to hold programs",
                    file.path
                )));
            }
            swap_in(place, &plan.place_of(file))?;
        }
        Ok(())
    }
}
