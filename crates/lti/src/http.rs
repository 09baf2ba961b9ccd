//! The one client that fetches from platforms. Every address is held against the [`Rules`], after its look-up and at
//! each redirect, and every reply is bounded in time and size.

use std::error::Error as _;
use std::sync::{Arc, OnceLock};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, LOCATION};
use reqwest::{Certificate, Client, redirect};
use url::Url;

use crate::Rules;

/// Of a reply's body. A whole course's members can come in one.
pub const REPLY_BYTES: usize = 8 << 20;
const REDIRECTS: usize = 3;
/// Canvas refuses a request without one.
const USER_AGENT: &str = concat!("Labyard/", env!("CARGO_PKG_VERSION"));

/// None of these quotes more of a URL than its host, since the rest can hold a token.
#[derive(Clone, Debug, thiserror::Error)]
pub enum FetchError {
    /// Asking again will not help until the settings or the address change.
    #[error("the platform's address is not allowed: {0}")]
    Forbidden(String),
    #[error("the platform did not answer within {0}s (lti.timeout)")]
    Timeout(u64),
    #[error("the platform's reply is over {} KiB", .0 >> 10)]
    TooLarge(usize),
    #[error("cannot reach the platform: {0}")]
    Unreachable(String),
}

pub struct Request<'a> {
    pub url: &'a str,
    pub accept: &'a str,
    pub bearer: Option<&'a str>,
    /// The media type and the body of a POST, which follows no redirect.
    pub body: Option<(&'a str, Vec<u8>)>,
    pub reply_bytes: usize,
}

impl<'a> Request<'a> {
    pub fn get(url: &'a str) -> Self {
        Self { url, accept: "application/json", bearer: None, body: None, reply_bytes: 256 << 10 }
    }

    pub fn post(url: &'a str, media_type: &'a str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Some((media_type, body.into())), ..Self::get(url) }
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

pub struct Fetcher {
    rules: Arc<Rules>,
    /// Made on first use, since that reads the system's certificates.
    client: OnceLock<Result<Client, FetchError>>,
}

impl Fetcher {
    pub fn new(config: &labyard_api::Config) -> Self {
        Self { rules: Arc::new(Rules::new(config)), client: OnceLock::new() }
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Any status is a reply.
    pub async fn send(&self, request: Request<'_>) -> Result<Reply, FetchError> {
        let limit = &self.rules.settings.timeout;
        let reply = tokio::time::timeout(limit.to_std(), self.follow(&request)).await;
        reply.map_err(|_| FetchError::Timeout(limit.seconds()))?
    }

    async fn follow(&self, request: &Request<'_>) -> Result<Reply, FetchError> {
        let mut url = self.rules.check(request.url).map_err(FetchError::Forbidden)?;
        let origin = url.origin();
        for _ in 0..=REDIRECTS {
            let reply =
                self.exchange(&url, request.bearer.filter(|_| url.origin() == origin), request).await?;
            let location = reply.headers.get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
            match location.filter(|_| request.body.is_none() && (300..400).contains(&reply.status)) {
                Some(next) => url = self.rules.check(next.as_str()).map_err(FetchError::Forbidden)?,
                None => return Ok(reply),
            }
        }
        Err(FetchError::Unreachable(format!("it redirects more than {REDIRECTS} times")))
    }

    async fn exchange(
        &self,
        url: &Url,
        bearer: Option<&str>,
        request: &Request<'_>,
    ) -> Result<Reply, FetchError> {
        let client = self.client.get_or_init(|| self.build().map_err(explain)).clone()?;
        let mut builder = match &request.body {
            Some((media_type, body)) => {
                client.post(url.clone()).header(CONTENT_TYPE, *media_type).body(body.clone())
            }
            None => client.get(url.clone()),
        };
        if let Some(token) = bearer {
            builder = builder.bearer_auth(token);
        }
        let mut response = builder.header(ACCEPT, request.accept).send().await.map_err(explain)?;
        let (mut body, most) = (Vec::new(), request.reply_bytes.min(REPLY_BYTES));
        while let Some(chunk) = response.chunk().await.map_err(explain)? {
            if body.len() + chunk.len() > most {
                return Err(FetchError::TooLarge(most));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply {
            status: response.status().as_u16(),
            headers: std::mem::take(response.headers_mut()),
            body,
        })
    }

    fn build(&self) -> reqwest::Result<Client> {
        #[allow(deprecated, reason = "kube brings ring, and one provider is enough")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let pem = self.rules.settings.ca_certificates.as_deref().unwrap_or_default();
        Client::builder()
            .user_agent(USER_AGENT)
            .redirect(redirect::Policy::none())
            // A proxy would look the host up itself, out of the rules' sight.
            .no_proxy()
            .dns_resolver(AllowedAddresses(self.rules.clone()))
            .tls_certs_merge(Certificate::from_pem_bundle(pem.as_bytes())?)
            .build()
    }
}

/// The addresses that are judged are the very ones that are dialled, so a name cannot change its answer in between.
struct AllowedAddresses(Arc<Rules>);

impl Resolve for AllowedAddresses {
    fn resolve(&self, name: Name) -> Resolving {
        let rules = self.0.clone();
        Box::pin(async move {
            let (mut allowed, mut refusal) = (Vec::new(), None);
            for address in tokio::net::lookup_host((name.as_str(), 0)).await? {
                match rules.check_address(name.as_str(), address.ip()) {
                    Ok(()) => allowed.push(address),
                    Err(why) => refusal = Some(why),
                }
            }
            match refusal.filter(|_| allowed.is_empty()) {
                Some(why) => Err(FetchError::Forbidden(why).into()),
                None => Ok(Box::new(allowed.into_iter()) as Addrs),
            }
        })
    }
}

fn explain(error: reqwest::Error) -> FetchError {
    let error = error.without_url();
    let causes = || std::iter::successors(error.source(), |&cause| cause.source());
    causes().find_map(|cause| cause.downcast_ref::<FetchError>()).cloned().unwrap_or_else(|| {
        FetchError::Unreachable(causes().last().map_or_else(|| error.to_string(), ToString::to_string))
    })
}

#[cfg(test)]
mod tests {
    use labyard_api::Config;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// A server on the loopback, whose paths each misbehave in one way. `/echo` answers with the request.
    async fn serve() -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let answer = move |request: &str| {
            let to = |url: &str| format!("302 Found\r\nlocation: {url}\r\nconnection: close\r\n\r\n");
            Some(match request.split(' ').nth(1)? {
                "/echo" => format!("200 OK\r\nconnection: close\r\n\r\n{request}"),
                "/large" => format!("200 OK\r\n\r\n{}", "x".repeat(300 << 10)),
                "/near" => to("/echo"),
                "/away" => to(&format!("http://localhost:{port}/echo")),
                "/loop" => to("/loop"),
                _ => return None,
            })
        };
        tokio::spawn(async move {
            let mut silent = Vec::new();
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut request = vec![0; 4096];
                let length = stream.read(&mut request).await.unwrap();
                match answer(&String::from_utf8_lossy(&request[..length])) {
                    Some(reply) => drop(stream.write_all(format!("HTTP/1.1 {reply}").as_bytes()).await),
                    None => silent.push(stream),
                }
            }
        });
        port
    }

    #[tokio::test]
    async fn the_rules_hold_after_a_look_up_and_a_redirect_and_replies_are_bounded() {
        let port = serve().await;
        let get = async |rules: &str, url: &str| {
            let fetcher =
                Fetcher::new(&Config::parse(&format!("lti: {{allowHttp: true, {rules}}}")).unwrap());
            let url = format!("http://{}", url.replacen('/', &format!(":{port}/"), 1));
            match fetcher.send(Request { bearer: Some("secret"), ..Request::get(&url) }).await {
                Ok(reply) => String::from_utf8(reply.body).unwrap(),
                Err(error) => error.to_string(),
            }
        };
        let open = "allowedRanges: [127.0.0.1/32]";
        for (rules, url, expected) in [
            ("", "localhost/echo", "not allowed: localhost has no public address"),
            (open, "localhost/echo", "user-agent: Labyard/"),
            (open, "127.0.0.1/near", "Bearer secret"),
            (&format!("{open}, allowedHosts: [127.0.0.1]"), "127.0.0.1/away", "not in lti.allowedHosts"),
            (open, "127.0.0.1/loop", "more than 3 times"),
            (open, "127.0.0.1/large", "over 256 KiB"),
            (&format!("{open}, timeout: 1s"), "127.0.0.1/silent", "within 1s"),
        ] {
            let said = get(rules, url).await;
            assert!(said.contains(expected), "{url}: {said}");
        }
        let elsewhere = get(open, "127.0.0.1/away").await;
        assert!(elsewhere.starts_with("GET /echo") && !elsewhere.contains("secret"), "{elsewhere}");
    }
}
