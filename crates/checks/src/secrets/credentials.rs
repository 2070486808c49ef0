//! The files in which scientists' tools keep passwords and tokens.

use std::io::{self, Read};
use std::sync::LazyLock;

use boincpack_support::decoding::decode_lossy;
use globset::{GlobBuilder, GlobSet};
use regex::bytes::{Regex, RegexBuilder};

/// Files that exist only to hold a secret. Each pattern is the end of a path.
const STORES: [&str; 9] = [
    // Git, databases and web servers.
    ".git-credentials git/credentials .pgpass pgpass.conf .mylogin.cnf .htpasswd",
    // Models and data sets.
    "kaggle.json .kaggle/access_token huggingface/token huggingface/stored_tokens .huggingface/token",
    "hf_token .hf_token .httr-oauth .cdsapirc .ecmwfapirc .edl_token",
    // Clouds.
    ".passwd-s3fs .vault-token application_default_credentials.json gcloud/credentials.db",
    "gcloud/access_tokens.db .azure/accessTokens.json .azure/msal_token_cache.* .globus/cli/storage.db",
    // Clusters and grids.
    "*.keytab krb5cc_* bt_u*[0-9] .irods/.irodsA munge.key",
    // What people call such a file.
    ".token {api_key,apikey,access_token,password}.txt *_accessKeys.csv .ads/dev_key .smbcredentials",
    // Anaconda's client.
    "binstar/*.token .anaconda/keyring",
    // SSH, whatever the key's format.
    "id_rsa id_dsa id_ecdsa id_ed25519",
];

/// Files of settings, which count only if they hold a secret.
const SETTINGS: [&str; 14] = [
    // Variables, and the recipe's own.
    ".env .env.* *.env .envrc .flaskenv .Renviron .Rprofile activate.d/* recipe.toml $APP/**/{requirements*.txt,environment.y*ml}",
    ".bashrc .bash_profile .profile .zshrc .bash_history .zsh_history .Rhistory",
    // Downloads and repositories.
    ".netrc _netrc netrc .wgetrc .curlrc .dodsrc .gitconfig gh/hosts.yml .dvc/config .dvc/config.local",
    // Packages.
    ".pypirc pip.conf pip.ini .condarc condarc condarc.d/* .mambarc uv.toml auth.toml .npmrc .yarnrc.yml",
    ".cargo/credentials* .mamba/auth/* .m2/settings.xml .docker/config.json .dockercfg containers/auth.json",
    "direct_url.json pdm.toml {pdm,pixi,.pixi}/config.toml",
    // Clouds and clusters.
    ".aws/* .aws/*/cache/* .s3cfg .boto rclone.conf .rclone.conf .mc/config.json clouds.yaml *openrc.sh",
    ".kube/config kubeconfig .databrickscfg .modal.toml .globus.cfg .apptainer/remote.yaml .singularity/remote.yaml",
    // Databases.
    ".my.cnf .pg_service.conf .odbc.ini",
    // Experiments and data.
    "wandb/settings .comet.config clearml.conf .mlflow/credentials .synapseConfig .pmgrc.yaml qiskit-ibm.json",
    ".openml/config openml/config .osfcli.config .copernicusmarine-credentials earthengine/credentials",
    "jupyter_{server,notebook}_config.* .ngc/config .hgrc",
    // What people and many tools call such a file.
    "credentials .credentials credentials.{json,toml,yaml,yml,ini,csv,txt} client_secret*.json token.{json,txt}",
    ".secrets secrets.{json,toml,yaml,yml,ini}",
];

/// Such a file is meant to be copied and filled in.
const EXAMPLES: &str = "*.example *.sample *.template *.dist example.env sample.env";

/// Settings are smaller than this.
const LARGEST_READ: u64 = 1 << 20;

/// What editors and people add to the name of a copy.
const BACKUP_ENDINGS: [&str; 5] = ["~", ".bak", ".old", ".orig", ".save"];

/// Each captures a value that may be a secret.
const BEFORE_A_SECRET: [&str; 10] = [
    // `DB_PASSWORD=`, `"secret":` and `<password>`.
    r#"(?:pass(?:word|wd|phrase)|(?:^|[^a-z])pass|[_-]pwd|secret|(?:api|access|secret|account)[_-]?key)["']?[ \t]*[=:>][ \t]*["']?[ \t]*([^\s"',<]*)"#,
    // Many a token is no secret, as in `PAD_TOKEN=[PAD]`, but those are short.
    r#"(?:token|auth)["']?[ \t]*[=:>][ \t]*["']?[ \t]*([^\s"',<]{8,})"#,
    // So are the words in a key such as `SORT_KEY=molecular_weight`.
    r#"key["']?[ \t]*[=:][ \t]*["']?[\w+/=-]*?([a-z0-9+/]{20,}|[0-9a-f-]{32,})"#,
    // A flag, and its value as the next word of a recipe's command line.
    r#""--(?:password|token|api-key|secret)",\s*"([^"-][^"]*)"#,
    // The tokens of GitHub, GitLab, Hugging Face, the Python index, OpenAI and AWS, under any name.
    r"\b((?:gh[pousr]_|github_pat_|glpat-|hf_)[a-z0-9]{20}|(?:pypi|sk)-[\w-]{20}|(?-i:AKIA[0-9A-Z]{16}))",
    // curl's `user = "name:password"`.
    r#"^\s*(?:-u|-*user)[ \t=:]+"?[^\s:"/]+:([^\s"]+)"#,
    // netrc.
    r#"(?:^|\s)password\s+"?([^\s"=:]+)"#,
    // A password in a URL.
    r"://[^\s/@:]*:([^\s/@]+)@",
    // A token in the place of a user.
    r"://([^\s/@:]{20,})@",
    // A token in the URL of a conda channel.
    r#"://[^\s/]+/(?:\S*/)?t/([^\s/"']{8,})"#,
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

/// In lower case, and as it was before it became a backup.
fn original_name(path: &str) -> String {
    let path = path.to_lowercase();
    BACKUP_ENDINGS.iter().fold(path.as_str(), |path, end| path.trim_end_matches(end)).to_owned()
}

/// Whether some tool keeps secrets in a file of this name.
pub fn has_telling_name(path: &str) -> bool {
    let path = original_name(path);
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
    let name = original_name(path);
    Ok(match STORE_NAMES.is_match(&name) {
        true => !text.trim().is_empty(),
        // netrc's words may be spread over lines.
        false if name.ends_with("netrc") && is_secret_line(&without_comments(&text)) => true,
        false => text.lines().any(is_secret_line),
    })
}

fn without_comments(text: &str) -> String {
    Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with('#'))).join(" ")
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
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphabetic() || "_%".contains(c));
    let is_variable = value
        .strip_prefix(['$', '%'])
        .is_some_and(|name| is_name(name) || !name.contains(char::is_lowercase));
    let is_number = value.parse::<f64>().is_ok() && (value.len() < 6 || value.contains('.'));
    let is_call = value.strip_suffix('(').is_some_and(|name| is_name(&name.replace('.', "")));
    is_variable
        || is_number
        || is_call
        || value.starts_with('[') && value.ends_with(']')
        || ["${", "$(", "{{", "`"].iter().any(|start| value.starts_with(start))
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
            ("a/.env.local", "export HF_TOKEN='abcdefgh'"),
            ("prod.env", "# DB_PASSWORD=123456"),
            ("_NETRC", "machine h\n  login me\n  password abc"),
            (".pgpass", "h:5432:db:me:abc"),
            (".cache/huggingface/token", "abc"),
            (".aws/credentials", "[default]\naws_secret_access_key = abc"),
            (".docker/config.json", r#"{"auths": {"h": {"auth": "YTpiYTpi"}}}"#),
            (".npmrc", "//h.example/:_authToken=abcdefgh"),
            (".config/rclone/rclone.conf", "[a]\npass = abc"),
            ("pip.ini", "index-url = https://me:abc@h.example/simple"),
            (".condarc", "channels:\n  - https://h.example/t/abcdefgh"),
            (".netrc.bak", "machine h\nlogin me\npassword\nabc"),
            (".env~", "DB_PASS=abc"),
            (".Renviron", "GITHUB_PAT=ghp_0123456789abcdefghij"),
            ("auth.toml", "[pypi-token]\npypi = \"pypi-0123456789abcdefghij\""),
            ("credentials.csv", "me,AKIA0123456789ABCDEF,x"),
            (".curlrc", "user = \"me:abc\""),
            ("api_key.txt", "abc"),
            ("$APP/app/requirements.txt", "-i https://me:abc@h.example/simple"),
            ("recipe.toml", r#"["work","--password","hunter2"]"#),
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
            (
                "recipe.toml",
                r#"["--high-pass=0.1","--pad-token=PAD","--sort-key=molecular_weight_descending"]"#,
            ),
            (
                ".env",
                "MAX_TOKEN=4096\nCACHE_KEY=resnet50_imagenet_pretrained_v2\nEOS_TOKEN=\"[SEP]\"",
            ),
            (
                "activate.d/a.sh",
                "GH_TOKEN=\"$own_token\"\nauth: basic\nDATA=https://h.example/t/2020/a",
            ),
            (".Rprofile", "token = Sys.getenv(\"T\")"),
            ("bt_u235.dat", "1"),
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
