//! The project's database, through the client program on the project's own machine.

use anyhow::{Context, Result};
use boincpack_boinc::xml::Element;

/// The password is the first line of input, so that no command line holds it.
const CLIENT: &str = r#"IFS= read -r MYSQL_PWD; export MYSQL_PWD
    client=$(command -v mariadb || command -v mysql) || { echo "it has no mariadb or mysql program" >&2; exit 1; }
    exec "$client" --batch --skip-column-names --connect-timeout=10 "$@""#;

/// How to reach it.
pub struct Database {
    options: Vec<String>,
    password: String,
}

/// A value for a `?` in a statement.
#[derive(Clone, Copy)]
pub enum Parameter<'a> {
    /// A number.
    Number(u64),
    /// Any text, which is compared byte for byte.
    Text(&'a str),
}

/// One row of an answer.
pub struct Row(Vec<String>);

impl Row {
    /// A column, counted from 0.
    pub fn text(&self, column: usize) -> String {
        self.0.get(column).cloned().unwrap_or_default()
    }

    /// The same as a number.
    pub fn number<T: std::str::FromStr>(&self, column: usize) -> Result<T> {
        self.text(column)
            .parse()
            .ok()
            .with_context(|| format!("the database gave the odd row {:?}", self.0))
    }
}

impl Database {
    /// `None` if the project's `config.xml` names no database.
    pub fn of(config: Element) -> Option<Self> {
        let setting = |name| config.text(name).filter(|value| !value.is_empty());
        let address = setting("db_host").unwrap_or_default();
        let (host, port) = address.split_once(':').unwrap_or((&address, ""));
        let name = setting("db_name")?;
        let user = setting("db_user").unwrap_or_default();
        let options =
            [("database", name.as_str()), ("user", &user), ("host", host), ("port", port)];
        let options = options.iter().filter(|(_, value)| !value.is_empty());
        let options = options.map(|(option, value)| format!("--{option}={value}")).collect();
        Some(Self { options, password: setting("db_passwd").unwrap_or_default() })
    }

    /// Prepares `statement` on the server, and binds one parameter to each `?` in it.
    /// `run` gives what a shell script prints there, with these arguments and this input.
    pub fn query(
        &self,
        statement: &str,
        parameters: &[Parameter],
        run: impl FnOnce(&str, &[&str], &[u8]) -> Result<Vec<u8>>,
    ) -> Result<Vec<Row>> {
        let mut input = format!(
            "{}\nPREPARE statement FROM '{}';\n",
            self.password,
            statement.replace('\'', "''")
        );
        let names: Vec<String> =
            (0..parameters.len()).map(|number| format!("@p{number}")).collect();
        for (name, parameter) in names.iter().zip(parameters) {
            input += &match parameter {
                Parameter::Number(number) => format!("SET {name} = {number};\n"),
                Parameter::Text(text) => format!("SET {name} = X'{}';\n", hex::encode(text)),
            };
        }
        input += &format!(
            "EXECUTE statement{}{};\n",
            if names.is_empty() { "" } else { " USING " },
            names.join(", ")
        );
        let options: Vec<&str> = self.options.iter().map(String::as_str).collect();
        let output = run(CLIENT, &options, input.as_bytes())?;
        let text = String::from_utf8_lossy(&output);
        Ok(text.lines().map(|line| Row(line.split('\t').map(unescaped).collect())).collect())
    }
}

/// The client writes a line end, a tab, a zero byte and a backslash with a backslash.
fn unescaped(column: &str) -> String {
    if !column.contains('\\') {
        return column.to_owned();
    }
    let parts = column
        .split(r"\\")
        .map(|part| part.replace(r"\n", "\n").replace(r"\t", "\t").replace(r"\0", "\0"));
    Vec::from_iter(parts).join(r"\")
}
