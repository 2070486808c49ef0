//! Proxies, mirrors, private servers and their certificates.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use boincpack_tools::Tool;
use boincpack_trial::http::{Response, Server};

use super::LINUX;
use super::faults::with_data;
use crate::support::channel::{Package, publish_wheel};
use crate::support::{Sandbox, builder, output_of};

const CERTIFICATE_VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "CONDA_SSL_VERIFY", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

#[test]
fn a_private_channel_works_through_a_proxy_and_its_password_stays_private() {
    let mut sandbox = with_data();
    let folder = sandbox.path("r");
    let origin = Server::start(|_, _| Response::new(500, "")).unwrap();
    let start = origin.url();
    let proxy = Server::start(move |_, request| {
        let file = request
            .target
            .strip_prefix(&start)
            .and_then(|path| std::fs::read(folder.join(path)).ok());
        match request.authorization.as_deref() {
            Some("Basic bWU6aHVudGVyMg==") => {
                file.map_or(Response::new(404, ""), |bytes| Response::new(200, bytes))
            }
            _ => Response::new(401, ""),
        }
    });
    let proxy = proxy.unwrap();
    sandbox.variables.extend([
        ("http_proxy", proxy.url()),
        ("no_proxy", String::new()),
        ("NO_PROXY", String::new()),
    ]);
    sandbox.edit("r/recipe.toml", "./channel", "${PRIVATE}channel");
    for (password, status) in [("hunter1", 1), ("hunter2", 0)] {
        sandbox
            .variables
            .push(("PRIVATE", origin.url().replace("://", &format!("://me:{password}@"))));
        let (found, output, errors) = sandbox.run("release r --quick");
        assert!(found == status && !(output + &errors).contains("hunter"), "{errors}");
    }
    assert!(
        ["r/recipe.lock", "dist/release.json", "dist/sbom.cdx.json"]
            .iter()
            .all(|path| !sandbox.read(path).contains("hunter"))
    );
}

/// Serves the sandbox over HTTPS, with a certificate from an authority of its own, `ca.pem`.
struct PrivateServer {
    process: Child,
    url: String,
}

impl PrivateServer {
    fn start(sandbox: &Sandbox) -> Self {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        for more in [
            "-subj /CN=authority -keyout ca.key -out ca.pem",
            "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ] {
            output_of(sandbox.command("openssl").args(request.split(' ')).args(more.split(' ')));
        }
        let mut python = sandbox.command("python3");
        python.args(["-c", include_str!("../fixtures/private_server.py")]);
        let mut process = python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next();
        Self { url: format!("https://me:hunter2@127.0.0.1:{}", port.unwrap().unwrap()), process }
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn private_mirrors_with_their_own_certificate_work_through_each_usual_variable() {
    boincpack_tools::install(builder(), Tool::Uv).unwrap();
    for trusted_by in CERTIFICATE_VARIABLES {
        let mut sandbox = Sandbox::new();
        let server = PrivateServer::start(&sandbox);
        // Bytes that the shared cache has not seen, so that both must be downloaded.
        let unique = sandbox.root.display().to_string();
        let python = Package::new("linux-64", "python", "3.9").file("lib/python3.9/os.py", &unique);
        python.file("bin/tool", "#!/bin/sh\n").publish(&sandbox.path("conda/own"));
        publish_wheel(
            &sandbox.path("simple"),
            "own",
            "1.0",
            "py3-none-any",
            "",
            &[("own.py", &unique)],
        );
        let env = "channels = [\"own\"]\nconda = [\"python\"]\npypi = [\"own\"]\nbytecode = false";
        sandbox.recipe(LINUX, env, "tool");
        sandbox.variables.extend(CERTIFICATE_VARIABLES.map(|name| (name, String::new())));
        sandbox.variables.extend([
            ("CONDA_CHANNEL_ALIAS", format!("{}/conda", server.url)),
            ("UV_DEFAULT_INDEX", String::new()),
            ("UV_INDEX_URL", String::new()),
            ("PIP_INDEX_URL", format!("{}/simple", server.url)),
            ("no_proxy", "127.0.0.1".to_owned()),
            ("NO_PROXY", "127.0.0.1".to_owned()),
        ]);
        if trusted_by == CERTIFICATE_VARIABLES[0] {
            sandbox.fails("release r --quick", &["UnknownIssuer", "set SSL_CERT_FILE"]);
        }
        sandbox.variables.push((trusted_by, sandbox.path("ca.pem").display().to_string()));
        let (status, output, errors) = sandbox.run("release r --quick");
        assert_eq!(status, 0, "{trusted_by}: {errors}");
        let stored = ["r/recipe.lock", "dist/release.json"].map(|path| sandbox.read(path)).concat();
        assert!(stored.contains("own-1.0-py3-none-any.whl") && !stored.contains("127.0.0.1"));
        assert!(!(stored + &output + &errors).contains("hunter"));
    }
}
