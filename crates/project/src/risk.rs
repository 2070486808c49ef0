//! What `--allow` can name.

use strum::{Display, EnumString, VariantNames};

/// Something that is refused unless `--allow` names it.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Risk {
    /// Another app would lose its plan class, or an older version some of its hosts.
    LostClass,
    /// The feeder would load more versions than it can.
    TooManyVersions,
    /// Older versions would still be sent, in classes that this release lacks.
    StaleClasses,
    /// Workunits that are queued name other files, or would have no version.
    QueuedWorkunits,
    /// Every volunteer would get a beta release.
    PublicBeta,
    /// A cell of the beta release has no valid result.
    Untested,
    /// A cell would be left with no version.
    LastVersion,
    /// The stable app would go back to older content.
    Downgrade,
    /// The feeder would load more apps than it can.
    TooManyApps,
    /// A cell of the beta release mostly fails, or fails more often than the stable version's.
    Failing,
    /// The job has not been run on a Windows cell, for want of Wine, or has had no bare host.
    Untried,
    /// What an administrator has set in a plan class would be replaced.
    ClassEdits,
    /// The validator takes any two results to agree, or does not know the recipe's rules.
    BlindValidator,
    /// A batch would be removed with results that have not been fetched, or are still to come.
    Unfetched,
}
