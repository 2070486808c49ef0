//! A loopback HTTP server with a thread and one request for each connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// What we read of an HTTP request.
pub struct Request {
    /// A path, or a whole URL if we are being used as a proxy.
    pub target: String,
    /// Where a download is to resume.
    pub range_start: Option<u64>,
    /// The value of its `Authorization` header.
    pub authorization: Option<String>,
    /// Its body.
    pub body: Vec<u8>,
}

/// An HTTP response.
pub struct Response {
    /// Its status code.
    pub status: u16,
    /// Lines that each end in CRLF.
    pub headers: String,
    /// The length that it declares.
    pub len: u64,
    /// Its body.
    pub body: Box<dyn Read>,
}

impl Response {
    /// A response with a body from memory.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self {
            status,
            headers: String::new(),
            len: body.len() as u64,
            body: Box::new(io::Cursor::new(body)),
        }
    }
}

/// Stops listening when dropped.
pub struct Server {
    /// The port that it listens on.
    pub port: u16,
    is_closed: Arc<AtomicBool>,
}

impl Server {
    /// `answer` is also given the server's own URL.
    pub fn start(
        answer: impl Fn(&str, Request) -> Response + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server = Self { port: listener.local_addr()?.port(), is_closed: Arc::default() };
        let url = server.url();
        let is_closed = server.is_closed.clone();
        let answer = Arc::new(move |request| answer(&url, request));
        std::thread::spawn(move || {
            for stream in
                listener.incoming().take_while(|_| !is_closed.load(Ordering::SeqCst)).flatten()
            {
                let answer = answer.clone();
                std::thread::spawn(move || serve(&stream, &*answer));
            }
        });
        Ok(server)
    }

    /// Its address, for a client.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(mut stream: &TcpStream, answer: &dyn Fn(Request) -> Response) -> io::Result<()> {
    let mut input = BufReader::new(stream);
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if input.read_until(b'\n', &mut head)? == 0 {
            return Ok(());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let header = |name: &str| {
        let found = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        std::str::from_utf8(found?.value).ok()
    };
    if header("Expect").is_some() {
        stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let mut body = Vec::new();
    input
        .take(header("Content-Length").and_then(|len| len.parse().ok()).unwrap_or(0))
        .read_to_end(&mut body)?;
    let range_start = header("Range")
        .and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok());
    let target = parsed.path.unwrap_or_default().to_owned();
    let Response { status, headers, len, body } = answer(Request {
        target,
        range_start,
        authorization: header("Authorization").map(str::to_owned),
        body,
    });
    stream.write_all(
        format!(
            "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {len}\r\n{headers}\r\n"
        )
        .as_bytes(),
    )?;
    if parsed.method != Some("HEAD") {
        io::copy(&mut BufReader::with_capacity(1 << 20, body), &mut stream)?;
    }
    Ok(())
}
