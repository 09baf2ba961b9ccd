//! The one client of the agent.
//!
//! Each call has a connection of its own, a deadline and a size limit, so an agent that stalls or never
//! stops talking costs that call and nothing more.

mod editor;
mod ports;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use http::{Method, Request, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, tungstenite};
use tokio_util::task::AbortOnDropHandle;

pub use self::ports::Tunnel;
use crate::{
    Check, CheckOutcome, Dial, DialOutcome, GuestState, Join, Notice, READY_PATH, Run, RunOutcome, Setup,
    TOKEN_HEADER, TerminalQuery, TerminalSummary, limits, printable, printable_line,
};

/// How long an agent may take over anything that it can answer at once.
const PATIENCE: Duration = Duration::from_secs(15);
/// How long a whole file copy may take.
const COPY_TIME: Duration = Duration::from_secs(30 * 60);

/// A WebSocket that carries [`Frame`](crate::Frame)s.
pub type Socket = WebSocketStream<TcpStream>;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Body = UnsyncBoxBody<Bytes, BoxError>;

/// Why a call failed. Whatever it quotes from the guest is already printable.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the agent: {0}")]
    Unreachable(String),
    #[error("the agent did not answer within {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("the agent's reply is over the limit of {0} bytes")]
    TooLarge(u64),
    #[error("the agent's reply makes no sense: {0}")]
    Malformed(String),
    #[error("the agent answered {status}: {message}")]
    Refused { status: StatusCode, message: String },
}

impl Error {
    fn unreachable(cause: impl fmt::Display) -> Self {
        Self::Unreachable(printable_line(cause.to_string(), 200))
    }

    fn malformed(cause: impl fmt::Display) -> Self {
        Self::Malformed(printable_line(cause.to_string(), 200))
    }

    fn refused(status: StatusCode, body: &[u8]) -> Self {
        Self::Refused { status, message: printable_line(body, 500) }
    }
}

/// One guest's agent.
#[derive(Clone)]
pub struct Agent {
    address: SocketAddr,
    token: Arc<str>,
    patience: Duration,
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("address", &self.address).finish_non_exhaustive()
    }
}

impl Agent {
    pub fn new(address: SocketAddr, token: impl Into<String>) -> Self {
        Self { address, token: token.into().trim().into(), patience: PATIENCE }
    }

    /// Changes how long the agent may take beyond what a request itself asks for, from 15 s.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// What the VM's readiness probe would find.
    pub async fn is_ready(&self) -> Result<bool, Error> {
        match self.get(READY_PATH, Duration::ZERO).await {
            Err(Error::Refused { status: StatusCode::SERVICE_UNAVAILABLE, .. }) => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    pub async fn state(&self) -> Result<GuestState, Error> {
        parse(&self.get("/v1/state", Duration::ZERO).await?)
    }

    /// The state once its revision differs from `revision`, or as it is after `wait`.
    pub async fn state_after(&self, revision: u64, wait: Duration) -> Result<GuestState, Error> {
        parse(&self.get(&format!("/v1/state?after={revision}&wait={}", wait.as_secs()), wait).await?)
    }

    /// The end of the log of a stage or of `setup`, made printable.
    pub async fn log(&self, stage: &str) -> Result<String, Error> {
        let log = self.get(&format!("/v1/stages/{}/log", escape(stage)), Duration::ZERO).await?;
        Ok(printable(&log[log.len().saturating_sub(limits::OUTPUT_BYTES)..], limits::REPLY_BYTES))
    }

    pub async fn dial(&self, dial: &Dial) -> Result<DialOutcome, Error> {
        parse(&self.post("/v1/dial", dial, Duration::from_millis(dial.timeout_millis)).await?)
    }

    /// Tells the guest that its network is closed, which lets provisioning finish.
    pub async fn seal(&self) -> Result<(), Error> {
        self.post("/v1/seal", &(), Duration::ZERO).await.map(drop)
    }

    /// Starts to join the session's other machines. The state reports how it goes.
    pub async fn join(&self, join: &Join) -> Result<(), Error> {
        self.post("/v1/join", join, Duration::ZERO).await.map(drop)
    }

    /// Starts the setup script, unless this data disk has had one. The state reports how it goes.
    pub async fn setup(&self, setup: &Setup) -> Result<(), Error> {
        self.post("/v1/setup", setup, Duration::ZERO).await.map(drop)
    }

    /// Tells everybody who has a terminal open.
    pub async fn notify(&self, text: &str) -> Result<(), Error> {
        self.post("/v1/notice", &Notice { text: text.into() }, Duration::ZERO).await.map(drop)
    }

    pub async fn run(&self, run: &Run) -> Result<RunOutcome, Error> {
        parse(&self.post("/v1/run", run, Duration::from_secs(run.timeout_seconds)).await?)
    }

    /// Runs a grader after those before it. Refused with 429 if its turn does not come in time.
    pub async fn check(&self, check: &Check) -> Result<CheckOutcome, Error> {
        let longest = check.timeout().saturating_add(check.queue_time() + check.grace());
        parse(&self.post("/v1/check", check, longest).await?)
    }

    /// A socket that awaits [`Control::Start`](crate::Control::Start).
    pub async fn exec(&self) -> Result<Socket, Error> {
        self.socket("/v1/exec").await
    }

    pub async fn terminal(&self, query: &TerminalQuery) -> Result<Socket, Error> {
        self.socket(&format!("/v1/terminal?{}", query.to_query_string())).await
    }

    /// The guest's shells, the last typed in first. An agent without the capability `screen` refuses with 404.
    pub async fn terminals(&self) -> Result<Vec<TerminalSummary>, Error> {
        parse(&self.get("/v1/terminals", Duration::ZERO).await?)
    }

    /// An [archive](crate::archive) of the guest's `path`.
    pub async fn download(&self, path: &str) -> Result<BoxStream<'static, Result<Bytes, Error>>, Error> {
        let target = format!("/v1/files?path={}", escape(path));
        let reply = within(self.patience, self.send(Method::GET, &target, full(Bytes::new()))).await?;
        Ok(reply.chunks(self.patience, limits::ARCHIVE_BYTES))
    }

    /// Unpacks an [archive](crate::archive) at the guest's `path`.
    pub async fn upload<E: Into<BoxError> + 'static>(
        &self,
        path: &str,
        archive: impl Stream<Item = Result<Bytes, E>> + Send + 'static,
    ) -> Result<(), Error> {
        let body = StreamBody::new(archive.map_ok(hyper::body::Frame::data).map_err(Into::into));
        let target = format!("/v1/files?path={}", escape(path));
        self.call(Method::PUT, &target, body.boxed_unsync(), COPY_TIME).await.map(drop)
    }

    async fn get(&self, target: &str, work: Duration) -> Result<Vec<u8>, Error> {
        self.call(Method::GET, target, full(Bytes::new()), work).await
    }

    async fn post(&self, target: &str, body: &impl Serialize, work: Duration) -> Result<Vec<u8>, Error> {
        let body = serde_json::to_vec(body).map_err(Error::malformed)?;
        self.call(Method::POST, target, full(body.into()), work).await
    }

    async fn call(&self, method: Method, target: &str, body: Body, work: Duration) -> Result<Vec<u8>, Error> {
        let exchange = async { self.send(method, target, body).await?.collect().await };
        within(work.saturating_add(self.patience), exchange).await
    }

    async fn send(&self, method: Method, target: &str, body: Body) -> Result<Reply, Error> {
        let media_type = if method == Method::PUT { "application/x-tar" } else { "application/json" };
        let request = Request::builder()
            .method(method)
            .uri(target)
            .header(header::HOST, self.address.to_string())
            .header(header::CONTENT_TYPE, media_type)
            .header(TOKEN_HEADER, &*self.token)
            .body(body)
            .map_err(Error::unreachable)?;
        let stream = TokioIo::new(self.connect().await?);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(stream).await.map_err(Error::unreachable)?;
        let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let (head, body) = sender.send_request(request).await.map_err(Error::unreachable)?.into_parts();
        let reply = Reply { headers: head.headers, body, received: 0, _connection };
        if head.status.is_success() {
            Ok(reply)
        } else {
            Err(Error::refused(head.status, &reply.collect().await?))
        }
    }

    async fn socket(&self, target: &str) -> Result<Socket, Error> {
        let url = format!("ws://{}{target}", self.address);
        let mut request = url.into_client_request().map_err(Error::unreachable)?;
        request.headers_mut().insert(TOKEN_HEADER, self.token.parse().map_err(Error::unreachable)?);
        let config = WebSocketConfig::default()
            // The gateway has one of these for every open terminal.
            .read_buffer_size(4 << 10)
            // Pongs queue up behind a peer that pings and never reads.
            .max_write_buffer_size(2 * limits::FRAME_BYTES)
            .max_frame_size(Some(limits::FRAME_BYTES))
            .max_message_size(Some(limits::FRAME_BYTES));
        within(self.patience, async {
            match tokio_tungstenite::client_async_with_config(request, self.connect().await?, Some(config))
                .await
            {
                Ok((socket, _)) => Ok(socket),
                Err(tungstenite::Error::Http(reply)) => {
                    Err(Error::refused(reply.status(), reply.body().as_deref().unwrap_or_default()))
                }
                Err(cause) => Err(Error::unreachable(cause)),
            }
        })
        .await
    }

    async fn connect(&self) -> Result<TcpStream, Error> {
        // Also bounded here: a long poll must not wait out its whole time on dropped packets.
        let connecting = async { TcpStream::connect(self.address).await.map_err(Error::unreachable) };
        let stream = within(self.patience, connecting).await?;
        stream.set_nodelay(true).map_err(Error::unreachable)?;
        Ok(stream)
    }
}

/// Dropping it closes the connection.
struct Reply {
    headers: http::HeaderMap,
    body: Incoming,
    received: u64,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl Reply {
    async fn chunk(&mut self, limit: u64) -> Result<Option<Bytes>, Error> {
        let Some(frame) = self.body.frame().await else { return Ok(None) };
        let chunk = frame.map_err(Error::unreachable)?.into_data().unwrap_or_default();
        self.received += chunk.len() as u64;
        if self.received > limit {
            return Err(Error::TooLarge(limit));
        }
        Ok(Some(chunk))
    }

    /// The body of a copy, which may pause for `patience`.
    fn chunks(self, patience: Duration, limit: u64) -> BoxStream<'static, Result<Bytes, Error>> {
        let started = tokio::time::Instant::now();
        let chunks = futures::stream::try_unfold(self, move |mut reply| async move {
            if started.elapsed() > COPY_TIME {
                return Err(Error::Timeout(COPY_TIME));
            }
            Ok(within(patience, reply.chunk(limit)).await?.map(|chunk| (chunk, reply)))
        });
        chunks.boxed()
    }

    async fn collect(mut self) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk(limits::REPLY_BYTES as u64).await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(limit, call).await.map_err(|_| Error::Timeout(limit))?
}

fn full(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(Into::into).boxed_unsync()
}

fn parse<T: DeserializeOwned>(reply: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(reply).map_err(Error::malformed)
}

fn escape(text: &str) -> impl fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}
