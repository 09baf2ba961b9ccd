//! Plays the part of a user's browser between a platform and the gateway, without one.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Flavor, Launch, LaunchForm, Platform};
use crate::{Namespace, eventually, text};

#[derive(Clone)]
pub struct Browser {
    pub platform: Platform,
    /// Where its requests go, which can be any replica.
    pub gateway: String,
    /// `NAMESPACE/NAME`
    pub registration: String,
    http: reqwest::Client,
}

/// Where a launch has led.
#[derive(Debug)]
pub struct Entered {
    pub class: String,
    /// Of the link.
    pub token: String,
    /// These two are empty for a teacher.
    pub user: String,
    pub session: String,
}

impl Browser {
    pub async fn new(ns: &Namespace, platform: &Platform, name: &str) -> Self {
        Self {
            platform: platform.clone(),
            gateway: ns.cluster.gateway().await,
            registration: format!("{}/{name}", ns.name),
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
        }
    }

    /// Sets both sides up by hand, and waits for the registration's key.
    pub async fn register(ns: &Namespace, platform: &Platform, name: &str) -> Self {
        ns.resource("LtiRegistration", name, json!({"platform": platform.values()})).await;
        let browser = Self::new(ns, platform, name).await;
        platform.trust(&browser.gateway, &browser.registration);
        eventually("the registration's key", async || browser.keys().await.first().cloned()).await;
        browser
    }

    pub fn url(&self, route: &str) -> String {
        format!("{}/lti/{route}/{}", self.gateway, self.registration)
    }

    /// The `kid` of each key that the tool publishes.
    pub async fn keys(&self) -> Vec<String> {
        let set: Value =
            self.http.get(self.url("jwks")).send().await.unwrap().json().await.unwrap_or_default();
        set["keys"].as_array().into_iter().flatten().map(|key| text(key, "/kid").to_owned()).collect()
    }

    /// The view that is embedded in a page, with the page's `status` and `policy`.
    async fn view(request: RequestBuilder) -> Value {
        let reply = request.send().await.unwrap();
        let (status, policy) = (reply.status().as_u16(), reply.headers()["content-security-policy"].clone());
        let html = reply.text().await.unwrap();
        let data = html.split_once(r#"id="data">"#).unwrap().1.split_once("</script>").unwrap().0;
        let mut view: Value = serde_json::from_str(data).unwrap();
        (view["status"], view["policy"]) = (json!(status), json!(policy.to_str().unwrap()));
        view
    }

    pub async fn open(&self, url: &str) -> Value {
        Self::view(self.http.get(url)).await
    }

    pub async fn submit(&self, route: &str, fields: impl IntoIterator<Item = (&str, &str)>) -> Value {
        let url = reqwest::Url::parse_with_params(&self.url(route), fields).unwrap();
        if route == "login" && self.platform.flavor == Flavor::Canvas {
            return self.open(url.as_str()).await;
        }
        let form =
            self.http.post(self.url(route)).header("content-type", "application/x-www-form-urlencoded");
        Self::view(form.body(url.query().unwrap_or_default().to_owned())).await
    }

    /// What the page's script posts to `enter` or `pick`.
    pub async fn ask(&self, route: &str, body: Value) -> Value {
        self.http.post(self.url(route)).json(&body).send().await.unwrap().json().await.unwrap()
    }

    pub async fn login(&self, launch: &Launch) -> Value {
        let fields = self.platform.login(launch);
        self.submit("login", fields.iter().map(|(name, value)| (name.as_str(), value.as_str()))).await
    }

    /// As far as the platform's answer. Also gives the secret that the browser keeps.
    pub async fn begin(&self, launch: &Launch) -> (LaunchForm, String) {
        let login = self.login(launch).await;
        (self.platform.authorize(text(&login, "/url")).unwrap(), text(&login, "/secret").to_owned())
    }

    /// From the platform's answer to the last view.
    pub async fn finish(&self, LaunchForm { id_token, state, .. }: &LaunchForm, secret: &str) -> Value {
        let page = self.submit("launch", [("id_token", id_token.as_str()), ("state", state.as_str())]).await;
        if page["view"] != "launch" {
            return page;
        }
        self.ask("enter", json!({"idToken": page["idToken"], "state": page["state"], "secret": secret})).await
    }

    pub async fn enter(&self, launch: &Launch) -> Value {
        let (form, secret) = self.begin(launch).await;
        self.finish(&form, &secret).await
    }

    pub async fn teach(&self, sub: &str, activity: usize) -> Entered {
        use base64::Engine;
        let view = self.enter(&Launch { sub: sub.into(), activity: Some(activity) }).await;
        assert_eq!(view["view"], "go", "{view}");
        let token = text(&view, "/url").split_once('#').unwrap().1.to_owned();
        let claims =
            base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap());
        let claims: Value = serde_json::from_slice(&claims.unwrap()).unwrap();
        let user = claims["user"].as_str().unwrap_or_default().into();
        Entered { class: text(&claims, "/name").into(), token, user, session: String::new() }
    }

    /// Also finds the learner's session, as their page does.
    pub async fn learn(&self, sub: &str, activity: usize) -> Entered {
        let entered = self.teach(sub, activity).await;
        let path = format!("classes/{}/member", entered.class);
        let find = async || {
            let member: Value = self.api("GET", &path, &entered.token).await.json().await.unwrap();
            member["session"]["name"].as_str().map(str::to_owned)
        };
        Entered { session: eventually("the learner's session", find).await, ..entered }
    }

    /// Calls the gateway about the registration's namespace.
    pub async fn api(&self, method: &str, path: &str, token: &str) -> reqwest::Response {
        let namespace = self.registration.split_once('/').unwrap().0;
        let url = format!("{}/v1/namespaces/{namespace}/{path}", self.gateway);
        self.http.request(method.parse().unwrap(), url).bearer_auth(token).send().await.unwrap()
    }
}
