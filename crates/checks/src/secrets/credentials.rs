//! The files in which scientists' tools keep passwords and tokens.

use std::io::{self, Read};
use std::sync::LazyLock;

use boincpack_support::decoding::decode_lossy;
use globset::{GlobBuilder, GlobSet};
use regex::bytes::{Regex, RegexBuilder};

/// Files that exist only to hold a secret. Each pattern is the end of a path.
const STORES: [&str; 8] = [
    // Git, databases and web servers.
    ".git-credentials git/credentials .pgpass pgpass.conf .mylogin.cnf .htpasswd",
    // Models and data sets.
    "kaggle.json .kaggle/access_token huggingface/token huggingface/stored_tokens .huggingface/token",
    "hf_token .hf_token .httr-oauth .cdsapirc .ecmwfapirc .edl_token",
    // Clouds.
    ".passwd-s3fs .vault-token application_default_credentials.json gcloud/credentials.db",
    "gcloud/access_tokens.db .azure/accessTokens.json .azure/msal_token_cache.* .globus/cli/storage.db",
    // Clusters and grids.
    "*.keytab krb5cc_* bt_u[0-9]* .irods/.irodsA munge.key",
    // Anaconda's client.
    "binstar/*.token .anaconda/keyring",
    // SSH, whatever the key's format.
    "id_rsa id_dsa id_ecdsa id_ed25519",
];

/// Files of settings, which count only if they hold a secret.
const SETTINGS: [&str; 12] = [
    // Variables, and the recipe's own.
    ".env .env.* *.env .envrc .flaskenv .Renviron .Rprofile activate.d/* recipe.toml",
    ".bashrc .bash_profile .profile .zshrc .bash_history .zsh_history .Rhistory",
    // Downloads and repositories.
    ".netrc _netrc netrc .wgetrc .curlrc .dodsrc .gitconfig gh/hosts.yml .dvc/config .dvc/config.local",
    // Packages.
    ".pypirc pip.conf pip.ini .condarc condarc condarc.d/* .mambarc uv.toml auth.toml .npmrc .yarnrc.yml",
    ".cargo/credentials* .mamba/auth/* .m2/settings.xml .docker/config.json .dockercfg containers/auth.json",
    // Clouds and clusters.
    ".aws/* .aws/*/cache/* .s3cfg .boto rclone.conf .rclone.conf .mc/config.json clouds.yaml *openrc.sh",
    ".kube/config kubeconfig .databrickscfg .modal.toml .globus.cfg .apptainer/remote.yaml .singularity/remote.yaml",
    // Databases.
    ".my.cnf .pg_service.conf .odbc.ini",
    // Experiments and data.
    "wandb/settings .comet.config clearml.conf .mlflow/credentials .synapseConfig .pmgrc.yaml qiskit-ibm.json",
    ".openml/config openml/config .osfcli.config .copernicusmarine-credentials earthengine/credentials",
    // What people and many tools call such a file.
    "credentials .credentials credentials.{json,toml,yaml,yml,ini,csv,txt} client_secret*.json token.json",
    ".secrets secrets.{json,toml,yaml,yml,ini}",
];

/// Such a file is meant to be copied and filled in.
const EXAMPLES: &str = "*.example *.sample *.template *.dist example.env sample.env";

/// Settings are smaller than this.
const LARGEST_READ: u64 = 1 << 20;

/// Each is followed by a value, which the pattern captures.
const BEFORE_A_SECRET: [&str; 6] = [
    // `DB_PASSWORD=`, `"token":` and `<password>`.
    r#"(?:pass(?:word|wd|phrase)|(?:^|[^a-z])pass|[_-]pwd|secret|token|auth|(?:api|access|secret|account)[_-]?key)["']?[ \t]*[=:>][ \t]*["']?[ \t]*([^\s"',<]*)"#,
    // Many a key is no secret, as in `SORT_KEY=name`, but those are short.
    r#"key["']?[ \t]*[=:][ \t]*["']?([\w+/=-]{20,})"#,
    // netrc.
    r#"(?:^|\s)password\s+"?([^\s"=:]+)"#,
    // A password in a URL.
    r"://[^\s/@:]*:([^\s/@]+)@",
    // A token in the place of a user.
    r"://([^\s/@:]{20,})@",
    // A token in the URL of a conda channel.
    r"://[^\s/]+/(?:\S*/)?t/([^\s/]+)/",
];

static STORE_NAMES: LazyLock<GlobSet> = LazyLock::new(|| ends_of_paths(&STORES));
static SETTINGS_NAMES: LazyLock<GlobSet> = LazyLock::new(|| ends_of_paths(&SETTINGS));
static EXAMPLE_NAMES: LazyLock<GlobSet> = LazyLock::new(|| ends_of_paths(&[EXAMPLES]));
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let mut regex = RegexBuilder::new(&BEFORE_A_SECRET.join("|"));
    regex.unicode(false).case_insensitive(true).build().expect("our own pattern is sound")
});

/// The set takes paths in lower case, which it matches far faster than any case.
fn ends_of_paths(lists: &[&str]) -> GlobSet {
    let globs = lists.iter().flat_map(|list| list.split(' ')).map(|end| {
        let pattern = format!("**/{}", end.to_lowercase());
        GlobBuilder::new(&pattern)
            .literal_separator(true)
            .build()
            .expect("our own pattern is sound")
    });
    GlobSet::new(globs).expect("our own patterns are sound")
}

/// Whether some tool keeps secrets in a file of this name.
pub fn has_telling_name(path: &str) -> bool {
    let path = path.to_lowercase();
    (STORE_NAMES.is_match(&path) || SETTINGS_NAMES.is_match(&path))
        && !EXAMPLE_NAMES.is_match(&path)
}

/// Whether `file`, which lies at `path`, is such a file and has a secret in it.
pub fn are_in(path: &str, file: impl Read) -> io::Result<bool> {
    if !has_telling_name(path) {
        return Ok(false);
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_READ).read_to_end(&mut bytes)?;
    let text = decode_lossy(&bytes);
    Ok(match STORE_NAMES.is_match(path.to_lowercase()) {
        true => !text.trim().is_empty(),
        false => text.lines().any(is_secret_line),
    })
}

/// A secret that is commented out is still readable, but a comment's words are no netrc entry.
fn is_secret_line(line: &str) -> bool {
    let is_prose = line.trim_start().starts_with(['#', ';']) && !line.contains(['=', ':']);
    let mut values = SECRET
        .captures_iter(line.as_bytes())
        .filter_map(|found| found.iter().skip(1).flatten().next());
    !is_prose && values.any(|value| !is_stand_in(&String::from_utf8_lossy(value.as_bytes())))
}

/// Whether a value is a switch or a count, or says where the secret will come from.
fn is_stand_in(value: &str) -> bool {
    const NO_SECRET: [&str; 9] = ["", "#", "true", "false", "yes", "no", "none", "null", "{"];
    let is_variable = value.starts_with(['$', '%']) && !value.contains(char::is_lowercase);
    let is_count = value.parse::<u8>().is_ok();
    is_variable
        || is_count
        || ["${", "$(", "{{"].iter().any(|start| value.starts_with(start))
        || NO_SECRET.iter().any(|word| word.eq_ignore_ascii_case(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_found(path: &str, text: &str) -> bool {
        are_in(path, text.as_bytes()).unwrap()
    }

    #[test]
    fn each_tools_secret_is_found() {
        for (path, text) in [
            ("a/.env.local", "export HF_TOKEN='abc'"),
            ("prod.env", "# DB_PASSWORD=123456"),
            ("_NETRC", "machine h\n  login me\n  password abc"),
            (".pgpass", "h:5432:db:me:abc"),
            (".cache/huggingface/token", "abc"),
            (".aws/credentials", "[default]\naws_secret_access_key = abc"),
            (".docker/config.json", r#"{"auths": {"h": {"auth": "YTpi"}}}"#),
            (".npmrc", "//h.example/:_authToken=abc"),
            (".config/rclone/rclone.conf", "[a]\npass = abc"),
            ("pip.ini", "index-url = https://me:abc@h.example/simple"),
            (".condarc", "channels:\n  - https://h.example/t/abc/lab"),
            ("etc/conda/activate.d/vars.sh", "export LAB_KEY=0123456789abcdef0123"),
        ] {
            assert!(is_found(path, text), "{path}");
        }
    }

    #[test]
    fn settings_without_a_secret_pass() {
        for (path, text) in [
            (
                ".env",
                "OMP_NUM_THREADS=1\nTOKENIZERS_PARALLELISM=false\nSORT_KEY=name\nAPI_KEY=\nA=b",
            ),
            (".env", "HF_TOKEN=${HF_TOKEN}\nTOKEN_FILE=a\nUSE_AUTH=true\n# no password here"),
            (".env", "LOWPASS=0.5\nN_PASS=3\nHF_TOKEN= # fill this in"),
            (".env.example", "API_KEY=yours"),
            ("pip.conf", "[global]\nindex-url = https://me@h.example:8080/simple"),
            (
                ".condarc",
                "channels:\n  - https://h.example/t/$TOKEN/lab\nadd_anaconda_token: false",
            ),
            (".git-credentials", "\n"),
            ("tokenizer.json", r#"{"token": "abc"}"#),
        ] {
            assert!(!is_found(path, text), "{path}: {text}");
        }
    }
}
