//! `ptyard serve`, and a minimal HTTP client that can send what a proper one would not.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::Value;

use super::{PATIENCE, PTYARD, Yard, text};

pub const UPGRADE: &str =
    "Connection: Upgrade\nUpgrade: websocket\nSec-WebSocket-Version: 13\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==";

pub struct Server {
    child: Child,
    pub url: String,
    pub token: String,
}

impl Server {
    pub fn start(yard: &Yard) -> Self {
        let mut child = yard.command(PTYARD).args(["serve", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
        let said: Value =
            serde_json::from_str(&BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap())
                .unwrap();
        Self { child, url: text(&said["url"]).into(), token: text(&said["token"]).into() }
    }

    pub fn connect(&self) -> Connection {
        Connection::to(&self.url, &format!("Authorization: Bearer {}", self.token))
    }

    /// The session's terminal, as the dashboard gets it.
    pub fn web_socket(&self, session: &str) -> BufReader<TcpStream> {
        let mut connection = Connection::to(&self.url, &format!("Authorization: Bearer {}\n{UPGRADE}", self.token));
        assert_eq!(connection.send(&format!("GET /api/v1/sessions/{session}/terminal"), "").0, 101);
        connection.stream
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

pub struct Connection {
    pub stream: BufReader<TcpStream>,
    /// Sent with every request.
    headers: String,
}

impl Connection {
    /// `headers` has a line for each. A `Host` is added unless it has one.
    pub fn to(url: &str, headers: &str) -> Self {
        let address = url.split('/').nth(2).unwrap();
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).and_then(|()| stream.set_read_timeout(Some(PATIENCE))).unwrap();
        let host = (!headers.contains("Host:")).then(|| format!("Host: {address}"));
        Self {
            stream: BufReader::new(stream),
            headers: headers.lines().chain(host.as_deref()).map(|line| format!("{line}\r\n")).collect(),
        }
    }

    /// `request` is the method and the path.
    pub fn begin(&mut self, request: &str, body: &str) {
        let message = format!("{request} HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n{body}", self.headers, body.len());
        self.stream.get_mut().write_all(message.as_bytes()).unwrap();
    }

    /// The status, the head in lower case, and the body if its length is given.
    pub fn send(&mut self, request: &str, body: &str) -> (u16, String, String) {
        self.begin(request, body);
        let lines = (&mut self.stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
        let mut body =
            vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)];
        self.stream.read_exact(&mut body).unwrap();
        (head[9..12].parse().unwrap(), head, String::from_utf8(body).unwrap())
    }

    pub fn post(&mut self, path: &str, arguments: &Value) -> (u16, Value) {
        let (status, _, body) = self.send(&format!("POST /api/v1{path}"), &arguments.to_string());
        (status, serde_json::from_str(&body).unwrap())
    }
}
