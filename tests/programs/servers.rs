//! A real sshd and PostgreSQL, each run as a made-up user in namespaces of its own, so that no root is needed.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Stdio};

use crate::support::{Yard, files_under};

pub const PASSWORD: &str = "correct horse 7";

pub struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        crate::support::signal(self.0.id() as i32, rustix::process::Signal::QUIT);
        self.0.wait().unwrap();
    }
}

/// Runs `script` as the user `guest`, whose shell is `shell`, until it prints `ready` on stderr.
fn serve(yard: &Yard, shell: &str, script: &str, ready: &str) -> Server {
    let (home, shell) = (yard.home.join("guest"), which::which(shell).unwrap());
    let hash =
        String::from_utf8(yard.command("openssl").args(["passwd", "-6", PASSWORD]).output().unwrap().stdout).unwrap();
    yard.write(home.join("passwd"), &format!("guest:x:1000:1000::{}:{}\n", home.display(), shell.display()));
    yard.write(home.join("shadow"), &format!("guest:{}:19000:0:99999:7:::\n", hash.trim()));
    yard.write(home.join("group"), "guest:x:1000:\n");
    yard.write(home.join(".zshrc"), "");
    yard.write(home.join(".local/share/fish/generated_completions/none"), "");
    yard.write(home.join("serve"), script);
    let mounts = "for file in passwd shadow group; do mount --bind $file /etc/$file; done; mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts";
    let mut command = yard.command("unshare");
    command.current_dir(home).args([
        "-rm",
        "sh",
        "-ec",
        &format!("{mounts}; exec unshare --map-user=1000 --map-group=1000 sh -e serve"),
    ]);
    let mut server = Server(command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(server.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut said = Vec::new();
    assert!(lines.by_ref().inspect(|line| said.push(line.clone())).any(|line| line.contains(ready)), "{said:#?}");
    std::thread::spawn(move || lines.count());
    server
}

/// Gives the server, and the command that logs in by password; add `-i key` to log in by key.
pub fn sshd(yard: &Yard, shell: &str) -> (Server, String) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    assert!(
        yard.command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", "key"]).status().unwrap().success()
    );
    let key = yard.project.join("key").display().to_string();
    let options = format!(
        "-o ListenAddress=127.0.0.1:{port} -o AuthorizedKeysFile={key}.pub -o StrictModes=no -o PidFile=none -o PrintLastLog=no"
    );
    let server =
        serve(yard, shell, &format!("exec /usr/sbin/sshd -D -e -f /dev/null -h {key} {options}"), "Server listening");
    (server, format!("ssh -F /dev/null -p {port} -o UserKnownHostsFile=known -o IdentityFile=none guest@127.0.0.1"))
}

/// Gives the server, and the command that connects to it.
pub fn postgres(yard: &Yard) -> (Server, String) {
    let initdb =
        files_under("/usr/lib/postgresql".as_ref()).into_iter().find(|path| path.ends_with("bin/initdb")).unwrap();
    let (bin, socket) = (initdb.parent().unwrap().display(), yard.project.display());
    let script = format!(
        "{bin}/initdb --no-sync -A trust data; exec {bin}/postgres -D data -F -c listen_addresses= -k {socket}"
    );
    (serve(yard, "sh", &script, "ready to accept connections"), format!("{bin}/psql -h {socket} -U guest postgres"))
}
