//! A guest's file system in a temporary folder, with this machine's programs and a mirror on loopback.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use labyard_cloud_init::{Architecture, Download, Sources, UserData, open_tofu_path, provider_path};

use crate::{run, standard};

/// A host that does not exist, so that only the mirror, as a proxy, can answer for it.
pub const PROXIED: &str = "http://behind-the-proxy.invalid";
const HOST: Architecture = Architecture::HOST;
const TOFU: &str = r#"#!/bin/sh
echo "{\"terraform_version\": \"1.9.0\", \"config\": \"$TF_CLI_CONFIG_FILE\"}""#;

#[derive(Default)]
pub struct Mirror {
    pub files: HashMap<String, Vec<u8>>,
    /// How many more requests for an image are answered with 429.
    pub throttled: usize,
    pub requests: Vec<String>,
}

pub struct Sandbox {
    pub data: UserData,
    pub mirror: Arc<Mutex<Mirror>>,
    root: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        let (mirror, url) = serve();
        let publish = |path: String, bytes: Vec<u8>| {
            let sha256 =
                String::from_utf8_lossy(&run(&mut Command::new("sha256sum"), &bytes)[..64]).into_owned();
            mirror.lock().unwrap().files.insert(format!("/{path}"), bytes);
            sha256
        };
        let mut data = UserData { data_disk: None, ..standard() };
        let agent =
            Download { url: format!("{url}/agent"), sha256: publish("agent".into(), "#!/bin/sh\n".into()) };
        data.agents.insert(HOST, agent);
        data.open_tofu.sha256.insert(HOST, publish(open_tofu_path("1.9.0", HOST), zip("tofu", TOFU)));
        let provider = zip("terraform-provider-local", "");
        data.providers[0]
            .sha256
            .insert(HOST, publish(provider_path("hashicorp", "local", "2.5.3", HOST), provider));
        let url = Some(url);
        data.sources = Sources {
            apt: url.clone(),
            open_tofu: url.clone(),
            providers: url.clone(),
            registry: url,
            ..Sources::default()
        };

        let sandbox = Self { data, mirror, root: tempfile::tempdir().unwrap() };
        sandbox.furnish();
        sandbox
    }

    fn furnish(&self) {
        for folder in ["usr/bin", "usr/local/bin", "var/tmp", "tmp", "root", "data"] {
            fs::create_dir_all(self.path(folder)).unwrap();
        }
        for program in fs::read_dir("/usr/bin").unwrap().map(|entry| entry.unwrap().file_name()) {
            if program != "tofu" && program != "dockerd" {
                symlink(PathBuf::from("/host/bin").join(&program), self.path("usr/bin").join(program))
                    .unwrap();
            }
        }
        for folder in ["lib", "lib64", "share"] {
            symlink(format!("/host/{folder}"), self.path("usr").join(folder)).unwrap();
        }
        for folder in ["bin", "lib", "lib64"] {
            symlink(format!("usr/{folder}"), self.path(folder)).unwrap();
        }
        for program in ["df", "docker", "dpkg-query", "ip", "modprobe", "mount", "sleep", "sync", "systemctl"]
        {
            self.write(&format!("fake/{program}"), include_str!("fake.sh"));
            fs::set_permissions(self.path("fake").join(program), Permissions::from_mode(0o755)).unwrap();
        }
        self.write(
            "etc/os-release",
            "ID=debian\nVERSION_ID=13\nVERSION_CODENAME=trixie\nPRETTY_NAME=Debian\n",
        );
        self.write("sys/class/net/eth0/mtu", "1400\n");
        self.write("run/free-megabytes", "2000\n");
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), contents).unwrap();
    }

    /// Empty if the file is absent.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn state(&self, stage: &str) -> String {
        self.read(&format!("run/labyard/stages/{stage}.state"))
    }

    pub fn requests(&self, containing: &str) -> usize {
        self.mirror.lock().unwrap().requests.iter().filter(|path| path.contains(containing)).count()
    }

    /// A shell command in the guest, after doing what cloud-init's `write_files` would.
    pub fn command(&self, script: &str) -> Command {
        let user_data = self.data.render().unwrap();
        let config: serde_json::Value = serde_json::from_str(user_data.split_once('\n').unwrap().1).unwrap();
        for file in config["write_files"].as_array().unwrap() {
            let mut content = file["content"].as_str().unwrap().to_owned();
            if file["encoding"] == "gz+b64" {
                let packed = BASE64_STANDARD.decode(std::mem::take(&mut content)).unwrap();
                flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut content).unwrap();
            }
            self.write(file["path"].as_str().unwrap(), content);
        }
        let mut command = Command::new("bwrap");
        command.arg("--bind").arg(self.root.path()).args([
            "/",
            "--ro-bind",
            "/usr",
            "/host",
            "--proc",
            "/proc",
        ]);
        command.args(["--dev-bind", "/dev/null", "/dev/null", "--dev-bind", "/dev/urandom", "/dev/urandom"]);
        command.args(["--unshare-pid", "--die-with-parent", "--clearenv"]);
        command.args(["--setenv", "PATH", "/fake:/usr/local/bin:/usr/bin:/host/sbin", "bash", "-c", script]);
        command
    }

    /// Runs the stages until they fail or wait for the seal.
    pub fn boot(&self) -> Boot {
        let _ = fs::remove_file(self.path("run/waiting"));
        let spawned = self.command("exec bash /usr/local/lib/labyard/provision.sh").spawn();
        let mut child = spawned.expect("install bubblewrap");
        while child.try_wait().unwrap().is_none() && !self.path("run/waiting").exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        Boot { child, seal: self.path("var/lib/labyard/sealed") }
    }
}

pub struct Boot {
    child: Child,
    seal: PathBuf,
}

impl Boot {
    /// Seals the guest as the agent would, and says whether every stage then succeeded.
    pub fn seal(mut self) -> bool {
        fs::write(&self.seal, "").unwrap();
        self.child.wait().unwrap().success()
    }
}

impl Drop for Boot {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn zip(name: &str, contents: &str) -> Vec<u8> {
    let script =
        "import sys, zipfile\nwith zipfile.ZipFile(sys.stdout.buffer, 'w') as z: z.writestr(*sys.argv[1:])";
    run(Command::new("/usr/bin/python3").args(["-c", script, name, contents]), "")
}

fn serve() -> (Arc<Mutex<Mirror>>, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mirror = Arc::new(Mutex::new(Mirror::default()));
    let shared = mirror.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
            let mut mirror = shared.lock().unwrap();
            mirror.requests.push(path.into());
            // As a proxy, it is asked for whole URLs.
            let path = path.strip_prefix(PROXIED).unwrap_or(path);
            let (status, body) = match mirror.files.get(path) {
                Some(body) => (200, body.clone()),
                None if !path.starts_with("/v2/") => (404, Vec::new()),
                None if mirror.throttled == 0 => (200, Vec::new()),
                None => {
                    mirror.throttled -= 1;
                    (429, Vec::new())
                }
            };
            let head = format!("HTTP/1.0 {status} \r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    (mirror, url)
}
