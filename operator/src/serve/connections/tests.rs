use std::net::SocketAddr;

use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

const LONG: Duration = Duration::from_secs(3600);
/// More than the kernel buffers.
const LARGE: usize = 32 << 20;
const ROOMY: Limits = Limits {
    connections: 100,
    waiting: 100,
    header_bytes: 8192,
    first_request: LONG,
    next_request: LONG,
    stalled_reply: LONG,
};

struct Server {
    address: SocketAddr,
    closed: Closed,
}

impl Server {
    /// `/` and `/large` are answered at once, and `/stream` with a body that never ends.
    async fn start(limits: Limits) -> Self {
        let endless = async || Body::from_stream(futures::stream::pending::<Result<String, Infallible>>());
        let router = Router::new().route("/", get("ok")).route("/stream", get(endless));
        let router = router.route("/large", get(async || vec![b'x'; LARGE]));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { address: listener.local_addr().unwrap(), closed: Closed::default() };
        tokio::spawn(serve(listener, router, limits, server.closed.clone(), CancellationToken::new()));
        server
    }

    async fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    async fn get(&self, path: &str) -> TcpStream {
        let mut stream = self.send(&format!("GET {path} HTTP/1.1\r\n\r\n")).await;
        assert!(read(&mut stream).await.starts_with("HTTP/1.1 200"));
        stream
    }

    fn closed(&self, limit: &str) -> u64 {
        self.closed.get_or_create(&[("port", self.address.port().to_string()), ("limit", limit.into())]).get()
    }
}

/// Empty once the connection is closed.
async fn read(stream: &mut TcpStream) -> String {
    let mut bytes = vec![0; 1024];
    let length = timeout(Duration::from_secs(60), stream.read(&mut bytes)).await.unwrap().unwrap_or(0);
    String::from_utf8_lossy(&bytes[..length]).into_owned()
}

fn is_open(stream: &TcpStream) -> bool {
    stream.try_read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
}

#[tokio::test]
async fn unfinished_and_idle_connections_time_out_but_a_stream_does_not() {
    let brief = Duration::from_millis(500);
    let server =
        Server::start(Limits { first_request: brief, next_request: brief, stalled_reply: brief, ..ROOMY })
            .await;
    let stream = server.get("/stream").await;
    for mut connection in [server.get("/").await, server.send("GET / HTTP/1.1\r\nX-Slow: ").await] {
        assert_eq!(read(&mut connection).await, "");
    }
    assert!(is_open(&stream));
    assert_eq!(server.closed("header_timeout"), 1);
}

#[tokio::test]
async fn a_large_header_is_refused() {
    let server = Server::start(ROOMY).await;
    let header = format!("GET / HTTP/1.1\r\nX-Large: {}", "a".repeat(8192));
    assert!(read(&mut server.send(&header[..8192]).await).await.starts_with("HTTP/1.1 431"));
    assert_eq!(server.closed("header_size"), 1);
}

#[tokio::test]
async fn idle_connections_give_way_to_newcomers_and_busy_ones_do_not() {
    for limits in [Limits { waiting: 3, ..ROOMY }, Limits { connections: 4, ..ROOMY }] {
        let server = Server::start(limits).await;
        let stream = server.get("/stream").await;
        let mut idle = Vec::new();
        for _ in 0..10 {
            idle.push(server.send("GET / HT").await);
        }
        server.get("/").await;
        assert_eq!(read(&mut idle[0]).await, "");
        assert!(is_open(&stream) && server.closed("waiting") > 0);
    }

    let server = Server::start(Limits { connections: 1, ..ROOMY }).await;
    let _stream = server.get("/stream").await;
    assert_eq!(read(&mut server.send("").await).await, "");
    assert_eq!(server.closed("connections"), 1);
}

#[tokio::test]
async fn a_slow_reader_is_not_taken_for_idle_but_one_that_stops_times_out() {
    let server = Server::start(Limits { waiting: 3, ..ROOMY }).await;
    let (slow, mut idle) = (server.get("/large").await, Vec::new());
    for _ in 0..10 {
        idle.push(server.send("").await);
    }
    assert_eq!(read(&mut idle[0]).await, "");
    let rest = LARGE as u64 - 1024;
    assert_eq!(tokio::io::copy(&mut slow.take(rest), &mut tokio::io::sink()).await.unwrap(), rest);

    let server = Server::start(Limits { stalled_reply: Duration::from_millis(100), ..ROOMY }).await;
    let _stopped = server.get("/large").await;
    let closed = async {
        while server.closed("stalled_reply") == 0 {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(60), closed).await.unwrap();
}
