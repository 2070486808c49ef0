//! Opening a project: its settings, key and database.

use anyhow::{Context, Result, anyhow};
use boincpack_boinc::signing::PublicKey;
use boincpack_boinc::xml::{Element, without_comments};
use boincpack_release::PUBLIC_KEY_FILE;
use boincpack_server::database::{Database, Parameter, Row};
use boincpack_support::decoding::decode_lossy;
use boincpack_support::progress::Reporter;

use crate::daemons::Daemons;
use crate::set_up::ONE_RESULT_PER_USER;
use crate::shell::Shell;

/// An open project.
pub struct Project<'a> {
    /// As the user wrote it.
    pub place: String,
    /// The key that its volunteers trust.
    pub key: PublicKey,
    pub(crate) shell: Shell,
    pub(crate) download_dir: String,
    pub(crate) daemons: Daemons,
    /// Whether the replicas of a job go to different volunteers.
    pub(crate) keeps_replicas_apart: bool,
    pub(crate) reporter: &'a dyn Reporter,
    /// Or why there is none.
    database: Result<Database, String>,
}

impl<'a> Project<'a> {
    /// `place` is a folder, or `[user@]host:folder`.
    pub fn open(place: &str, reporter: &'a dyn Reporter) -> Result<Self> {
        let shell = Shell::new(place);
        let config = shell
            .ensure_input_arrives()
            .and_then(|()| shell.read("config.xml"))
            .with_context(|| format!("cannot open the project {place}"))?;
        let advice = match config {
            Some(_) => {
                "copy the public half of the project's code-signing key there; `keygen` makes a key"
            }
            None => "name a project's root folder",
        };
        let config = without_comments(decode_lossy(&config.unwrap_or_default()).as_bytes());
        let config = Element(&config);
        let folder = |name, usual: &str| {
            config.text(name).filter(|path| !path.is_empty()).unwrap_or(usual.to_owned())
        };

        let path = format!("{}/{PUBLIC_KEY_FILE}", folder("key_dir", "keys"));
        let key = shell.read(&path)?.with_context(|| format!("{place} has no {path}; {advice}"))?;
        let key = PublicKey::parse(&decode_lossy(&key))
            .with_context(|| format!("cannot use {path} of {place}"))?;
        let database =
            Database::of(config).ok_or("config.xml names none".to_owned()).and_then(|database| {
                let probe = shell.query(&database, "SELECT COUNT(*) FROM app", &[]);
                probe.map(|_| database).map_err(|error| format!("{error:#}"))
            });
        let download_dir = folder("download_dir", "download");
        let daemons = Daemons::of(config);
        let keeps_replicas_apart = config.flag(ONE_RESULT_PER_USER);
        let place = place.to_owned();
        Ok(Self {
            place,
            key,
            shell,
            download_dir,
            daemons,
            keeps_replicas_apart,
            reporter,
            database,
        })
    }

    /// Whether its database can be read.
    pub fn has_database(&self) -> bool {
        self.database.is_ok()
    }

    /// Says what will be missed if there is no database.
    pub(crate) fn warn_without_database(&self, consequence: &str) {
        if let Err(why) = &self.database {
            self.reporter.note(&format!(
                "warning: cannot read the project's database, so {consequence}: {why}"
            ));
        }
    }

    pub(crate) fn query(&self, statement: &str, parameters: &[Parameter]) -> Result<Vec<Row>> {
        let database = self.database.as_ref().map_err(|why| anyhow!("{why}"));
        let rows = database.and_then(|database| self.shell.query(database, statement, parameters));
        rows.with_context(|| {
            format!(
                "cannot use the database of {}; check the db_ settings in its config.xml",
                self.place
            )
        })
    }
}
