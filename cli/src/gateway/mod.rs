//! The client of the gateway, through which everything that touches a guest goes.

mod previews;
mod route;
mod token;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use labyard_client::wire::{
    CheckQuery, CheckReply, CheckRequest, ClassGrades, HEARTBEAT, LanguageQuery, LateReply, Link, LinkQuery,
    ListeningPorts, MachineQuery, Problem, Session, UserRequest,
};
use labyard_content::scripts;
use labyard_protocol::{FileQuery, TerminalQuery, archive, limits};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode, Upgraded, header};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

pub use self::route::OWN_DEPLOYMENT;
use self::route::Route;
use self::token::Tokens;
use crate::cluster::{self, Cluster};
use crate::options::Options;
use crate::{output, text};

pub type Socket = WebSocketStream<Upgraded>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For requests that do no work in the guest. The gateway has its own deadlines for the others.
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
const RATE_LIMIT_RETRIES: usize = 10;

pub struct Gateway {
    http: reqwest::Client,
    route: Route,
    tokens: Tokens,
    namespace: String,
}

/// What a route is about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Session(&'a str),
    Class(&'a str),
}

/// One machine of a session. A session's name alone stands for its first.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub session: &'a str,
    pub machine: Option<&'a str>,
}

impl<'a, Name: AsRef<str> + ?Sized> From<&'a Name> for Target<'a> {
    fn from(session: &'a Name) -> Self {
        Self { session: session.as_ref(), machine: None }
    }
}

/// An answer that is not a success.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
struct Refusal {
    status: StatusCode,
    detail: String,
}

/// Where this command reaches the gateway, unless that is by a port-forward, which nobody else could use.
pub async fn public_origin(cluster: &Cluster, options: &Options) -> Result<Option<labyard_api::Origin>> {
    let route = Route::find(cluster, options.gateway.as_deref()).await?;
    Ok(route.url.origin().ascii_serialization().parse().ok().filter(|_| !route.is_tunnel()))
}

/// Whether the same request could succeed later, as after a restart of the gateway.
pub fn may_pass(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refusal>().is_none_or(|refusal| !refusal.status.is_client_error())
}

impl Gateway {
    pub async fn from_options(options: &Options) -> Result<Self> {
        Self::connect(&Cluster::connect(options).await?, options).await
    }

    pub async fn connect(cluster: &Cluster, options: &Options) -> Result<Self> {
        let route = Route::find(cluster, options.gateway.as_deref()).await?;
        let mut http = reqwest::Client::builder().http1_only().connect_timeout(CONNECT_TIMEOUT);
        if route.url.host_str().is_some_and(cluster::is_loopback) {
            http = http.no_proxy();
        }
        if route.url.scheme() == "http" {
            // Plain HTTP must work on a machine without root certificates.
            http = http.tls_certs_only([]);
        }
        Ok(Self {
            http: http.build()?,
            route,
            tokens: Tokens::new(cluster.clone())?,
            namespace: cluster.namespace.clone(),
        })
    }

    /// Succeeds if the gateway answers, and lets the caller in.
    pub async fn ping(&self) -> Result<()> {
        self.send(self.request_in_namespace(Method::GET, &["labs"])?.timeout(REPLY_TIMEOUT)).await.map(drop)
    }

    pub async fn session(&self, session: &str) -> Result<Session> {
        let request = self.request(Method::GET, session, &[])?.timeout(REPLY_TIMEOUT);
        self.send(request).await?.json().await.map_err(|error| self.route.explain(error))
    }

    pub async fn log(&self, target: impl Into<Target<'_>>, stage: &str) -> Result<String> {
        let request = self.request_to(Method::GET, target.into(), &["logs", stage])?.timeout(REPLY_TIMEOUT);
        self.send(request).await?.text().await.map_err(|error| self.route.explain(error))
    }

    pub async fn console(&self, target: impl Into<Target<'_>>) -> Result<String> {
        let request = self.request_to(Method::GET, target.into(), &["console"])?.timeout(REPLY_TIMEOUT);
        self.send(request).await?.text().await.map_err(|error| self.route.explain(error))
    }

    pub async fn check(&self, session: &str, step: &str, query: &CheckQuery) -> Result<CheckReply> {
        self.grade(self.request_about_step(session, step, "check")?.query(query)).await
    }

    /// [`Self::check`] with its reasons in the best of these languages.
    pub async fn check_in(
        &self,
        session: &str,
        step: &str,
        query: &CheckQuery,
        language: &str,
    ) -> Result<CheckReply> {
        let language = LanguageQuery { language: language.to_owned() };
        self.grade(self.request_about_step(session, step, "check")?.query(query).query(&language)).await
    }

    /// [`Self::check`] for a quiz.
    pub async fn answer(
        &self,
        session: &str,
        step: &str,
        query: &CheckQuery,
        choices: &[u32],
    ) -> Result<CheckReply> {
        let body = CheckRequest { choices: choices.to_vec() };
        self.grade(self.request_about_step(session, step, "check")?.query(query).json(&body)).await
    }

    async fn grade(&self, request: RequestBuilder) -> Result<CheckReply> {
        self.send(request).await?.json().await.map_err(|error| self.route.explain(error))
    }

    /// Runs the setups of the steps up to this one that have yet to run.
    pub async fn open(&self, session: &str, step: &str) -> Result<()> {
        self.send(self.request_about_step(session, step, "open")?).await.map(drop)
    }

    pub async fn link(&self, subject: Subject<'_>, query: &LinkQuery) -> Result<Link> {
        let request =
            self.request_about(Method::POST, subject, &["link"])?.query(query).timeout(REPLY_TIMEOUT);
        self.send(request).await?.json().await.map_err(|error| self.route.explain(error))
    }

    pub async fn revoke_links(&self, subject: Subject<'_>) -> Result<()> {
        self.send(self.request_about(Method::DELETE, subject, &["link"])?.timeout(REPLY_TIMEOUT))
            .await
            .map(drop)
    }

    pub async fn member_link(&self, class: &str, user: &str, query: &LinkQuery) -> Result<Link> {
        let request = self.request_about(Method::POST, Subject::Class(class), &["members", "link"])?;
        let request =
            request.query(query).json(&UserRequest { user: user.to_owned() }).timeout(REPLY_TIMEOUT);
        self.send(request).await?.json().await.map_err(|error| self.route.explain(error))
    }

    /// It takes a write for each of the class's sessions, so it has no timeout.
    pub async fn revoke_member_links(&self, class: &str) -> Result<()> {
        self.send(self.request_about(Method::DELETE, Subject::Class(class), &["members", "link"])?)
            .await
            .map(drop)
    }

    pub async fn review(&self, session: &str) -> Result<Link> {
        let request = self.request(Method::POST, session, &["review"])?.timeout(REPLY_TIMEOUT);
        self.send(request).await?.json().await.map_err(|error| self.route.explain(error))
    }

    pub async fn grades(&self, class: &str) -> Result<ClassGrades> {
        let request =
            self.request_about(Method::GET, Subject::Class(class), &["grades"])?.timeout(REPLY_TIMEOUT);
        let response = self.send(request).await?;
        for warning in
            response.headers().get_all(header::WARNING).iter().filter_map(|value| value.to_str().ok())
        {
            output::warn(warning.trim_start_matches("299 - ").trim_matches('"'));
        }
        response.json().await.map_err(|error| self.route.explain(error))
    }

    /// Whether `url` leads through a port-forward that this command holds.
    pub fn is_forwarded(&self, url: &str) -> bool {
        self.route.is_tunnel() && url.starts_with(self.route.url.as_str())
    }

    pub async fn download(&self, target: impl Into<Target<'_>>, path: &str) -> Result<Response> {
        self.send(
            self.request_to(Method::GET, target.into(), &["files"])?
                .query(&FileQuery { path: path.to_owned() }),
        )
        .await
    }

    pub async fn upload(
        &self,
        target: impl Into<Target<'_>>,
        path: &str,
        archive: tokio::fs::File,
    ) -> Result<()> {
        let target = target.into();
        // A stream cannot be sent twice, so a small request first finds out which token the gateway takes.
        if self.tokens.own().await?.is_some() {
            let trial =
                self.send(self.request(Method::GET, target.session, &[])?.timeout(REPLY_TIMEOUT)).await;
            trial.map(drop).or_else(|error| error.downcast::<Refusal>().map(drop))?;
        }
        self.put_archive(target, path, archive.into()).await
    }

    /// Puts the archive of a lab's assets where [`scripts::install_files`] looks for it.
    pub async fn upload_assets(&self, target: impl Into<Target<'_>>, assets: Vec<u8>) -> Result<()> {
        self.put_archive(target, scripts::ASSETS_PATH, archive::of_one_file(assets.into()).concat().into())
            .await
    }

    async fn put_archive(&self, target: impl Into<Target<'_>>, path: &str, archive: Body) -> Result<()> {
        let request = self
            .request_to(Method::PUT, target.into(), &["files"])?
            .query(&FileQuery { path: path.to_owned() });
        let request = request.header(header::CONTENT_TYPE, "application/x-tar").header("prefer", HEARTBEAT);
        self.send(request.body(archive)).await.map(drop)
    }

    pub async fn exec(&self, target: impl Into<Target<'_>>) -> Result<Socket> {
        self.upgrade(self.request_to(Method::GET, target.into(), &["exec"])?).await
    }

    pub async fn terminal(&self, target: impl Into<Target<'_>>, query: &TerminalQuery) -> Result<Socket> {
        let route = if query.watch { "assist" } else { "terminal" };
        self.upgrade(self.request_to(Method::GET, target.into(), &[route])?.query(query)).await
    }

    pub async fn ports(&self, target: impl Into<Target<'_>>) -> Result<ListeningPorts> {
        let request = self.request_to(Method::GET, target.into(), &["ports"])?.timeout(REPLY_TIMEOUT);
        self.send(request).await?.json().await.map_err(|error| self.route.explain(error))
    }

    pub async fn tunnel(&self, target: impl Into<Target<'_>>, port: u16) -> Result<Socket> {
        self.upgrade(self.request_to(Method::GET, target.into(), &["ports", &port.to_string(), "tunnel"])?)
            .await
    }

    /// Upgrades through the HTTP client, so that sockets get the same TLS, proxies and errors as requests.
    async fn upgrade(&self, request: RequestBuilder) -> Result<Socket> {
        let request = request
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key());
        let response = tokio::time::timeout(REPLY_TIMEOUT, self.send(request))
            .await
            .context("the gateway does not answer")??;
        let connection =
            response.upgrade().await.context("the gateway, or a proxy before it, refused a WebSocket")?;
        let config = WebSocketConfig::default().max_message_size(Some(limits::FRAME_BYTES));
        Ok(WebSocketStream::from_raw_socket(connection, Role::Client, Some(config)).await)
    }

    fn request(&self, method: Method, session: &str, rest: &[&str]) -> Result<RequestBuilder> {
        self.request_about(method, Subject::Session(session), rest)
    }

    fn request_to(&self, method: Method, target: Target<'_>, rest: &[&str]) -> Result<RequestBuilder> {
        let query = MachineQuery { machine: target.machine.map(str::to_owned) };
        Ok(self.request(method, target.session, rest)?.query(&query))
    }

    fn request_about_step(&self, session: &str, step: &str, action: &str) -> Result<RequestBuilder> {
        Ok(self.request(Method::POST, session, &["steps", step, action])?.header("prefer", HEARTBEAT))
    }

    fn request_about(&self, method: Method, subject: Subject<'_>, rest: &[&str]) -> Result<RequestBuilder> {
        let (collection, name) = match subject {
            Subject::Session(name) => ("sessions", name),
            Subject::Class(name) => ("classes", name),
        };
        self.request_in_namespace(method, &[&[collection, name], rest].concat())
    }

    fn request_in_namespace(&self, method: Method, rest: &[&str]) -> Result<RequestBuilder> {
        let mut url = self.route.url.clone();
        url.path_segments_mut()
            .map_err(|()| anyhow!("the gateway's URL cannot have a path"))?
            .pop_if_empty()
            .extend(["v1", "namespaces", &self.namespace])
            .extend(rest);
        Ok(self.http.request(method, url))
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Response> {
        let mut retries = 0..RATE_LIMIT_RETRIES;
        loop {
            let again = request.try_clone();
            let own = self.tokens.own().await?;
            let token = match &own {
                Some(own) => own,
                None => &self.tokens.minted().await?,
            };
            let response =
                request.bearer_auth(token).send().await.map_err(|error| self.route.explain(error))?;
            let response = self.outcome(response).await?;
            let status = response.status();
            if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
                return Ok(response);
            }
            match (again, retry_after(&response)) {
                (Some(again), _) if status == StatusCode::UNAUTHORIZED && own.is_some() => {
                    self.tokens.give_up_own();
                    request = again;
                }
                (Some(again), Some(pause)) if retries.next().is_some() => {
                    tokio::time::sleep(pause).await;
                    request = again;
                }
                _ => return Err(self.refusal(response).await.into()),
            }
        }
    }

    /// The reply that follows the heartbeats, if the gateway began with those.
    async fn outcome(&self, response: Response) -> Result<Response> {
        if response.headers().get("preference-applied").is_none_or(|applied| applied != HEARTBEAT) {
            return Ok(response);
        }
        let late: LateReply = response.json().await.map_err(|error| self.route.explain(error))?;
        let head = http::Response::builder().status(late.status);
        let head = late.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        Ok(head.body(late.body.to_string()).context("the gateway's reply makes no sense")?.into())
    }

    async fn refusal(&self, response: Response) -> Refusal {
        let status = response.status();
        let detail = match response.json::<Problem>().await {
            Ok(problem) => text::line(&problem.detail),
            Err(_) => format!("{} answered {status}, and not as Labyard's gateway would", self.route.url),
        };
        let fix = match status {
            StatusCode::UNAUTHORIZED => {
                "\nCheck that --gateway or LABYARD_GATEWAY belongs to the kubeconfig's cluster."
            }
            _ => "",
        };
        Refusal { status, detail: detail + fix }
    }
}

/// How long the rate limit asks us to wait, if that is what refused the request.
fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    (response.status() == StatusCode::TOO_MANY_REQUESTS && seconds <= 5).then(|| Duration::from_secs(seconds))
}
