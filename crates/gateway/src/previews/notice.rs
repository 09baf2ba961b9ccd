//! What goes wrong inside a preview, as a plain page in the browser's language.
//!
//! A page holds nothing from the request or the guest but a port's number.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

use crate::limits::Limit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The browser has no grant for this preview, or one that has lapsed.
    NotOpen,
    CookieRefused,
    /// Another site made the request.
    Foreign,
    NotFound,
    Ended,
    NotReady,
    AgentTooOld,
    PortClosed(u16),
    NotHttp(u16),
    Silent(u16),
    /// At one of the gateway's limits, or else at the agent's.
    Busy(Option<Limit>),
    /// The gateway cannot tell whether the grant still holds.
    Unavailable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    English,
    Japanese,
}

impl Language {
    /// Browsers list the best first.
    pub fn of(headers: &HeaderMap) -> Self {
        let wanted = headers.get(header::ACCEPT_LANGUAGE).and_then(|list| list.to_str().ok());
        let known = |entry: &str| match entry.trim().split(['-', ';']).next()? {
            "en" => Some(Self::English),
            "ja" => Some(Self::Japanese),
            _ => None,
        };
        wanted.unwrap_or_default().split(',').find_map(known).unwrap_or(Self::English)
    }
}

impl Notice {
    pub fn page(self, language: Language) -> Response {
        let (tag, (title, advice), again) = match language {
            Language::English => ("en", self.in_english(), "Try again"),
            Language::Japanese => ("ja", self.in_japanese(), "再試行"),
        };
        let status = self.status();
        let may_pass = status == StatusCode::TOO_MANY_REQUESTS
            || status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED;
        let again = if may_pass { format!("<a href=\"\">{again}</a>") } else { String::new() };
        let html =
            format!(include_str!("notice.html"), tag = tag, title = title, advice = advice, again = again);
        let headers = [
            (header::CONTENT_SECURITY_POLICY, "default-src 'none'; img-src data:; style-src 'unsafe-inline'"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        let mut response = (status, headers, Html(html)).into_response();
        if let Self::Busy(limit) = self {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
            if let Some(limit) = limit {
                response.extensions_mut().insert(limit);
            }
        }
        response
    }

    fn status(self) -> StatusCode {
        match self {
            Self::NotOpen | Self::CookieRefused => StatusCode::UNAUTHORIZED,
            Self::Foreign => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Ended => StatusCode::GONE,
            Self::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::AgentTooOld => StatusCode::NOT_IMPLEMENTED,
            Self::PortClosed(_) | Self::NotHttp(_) => StatusCode::BAD_GATEWAY,
            Self::NotReady | Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::Silent(_) => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    fn in_english(self) -> (String, &'static str) {
        match self {
            Self::NotOpen => (
                "This preview is not open".into(),
                "It has expired, the machine was reset, or its address came from another window. Open it again from the lab's page.",
            ),
            Self::CookieRefused => (
                "Your browser refused the preview's cookie".into(),
                "Open the preview in a new window from the lab's page. If that fails too, allow cookies for this site or use another browser.",
            ),
            Self::Foreign => {
                ("Another site made this request".into(), "A preview answers only its own machine's pages.")
            }
            Self::NotFound => ("There is no preview at this address".into(), "Open one from the lab's page."),
            Self::Ended => ("This lab has ended".into(), "Its machine is gone, and so is the preview."),
            Self::NotReady => ("The machine is not ready".into(), "The lab's page shows what it is doing."),
            Self::AgentTooOld => (
                "This machine's image is too old for previews".into(),
                "Ask your instructor to bake it again with this version of Labyard.",
            ),
            Self::PortClosed(port) => (
                format!("Nothing is listening on port {port}"),
                "Start the server in a terminal. If it runs in a container, publish its port.",
            ),
            Self::NotHttp(port) => (
                format!("Port {port} did not answer with HTTP"),
                "The server may have stopped, or may speak HTTPS or another protocol. A preview needs plain HTTP.",
            ),
            Self::Silent(port) => (
                format!("Port {port} did not answer in time"),
                "The server may be busy or stuck. Look at its output.",
            ),
            Self::Busy(_) => (
                "This machine's previews have too many requests".into(),
                "Close the previews that you do not need, and wait a moment.",
            ),
            Self::Unavailable => (
                "Previews are unavailable for the moment".into(),
                "Labyard cannot read its cluster. Your work is safe.",
            ),
        }
    }

    fn in_japanese(self) -> (String, &'static str) {
        match self {
            Self::NotOpen => (
                "このプレビューは開かれていません".into(),
                "期限が切れたか、マシンがリセットされたか、別のウィンドウのアドレスです。ラボのページから開き直してください。",
            ),
            Self::CookieRefused => (
                "ブラウザーがプレビューの Cookie を拒否しました".into(),
                "ラボのページから新しいウィンドウで開いてください。それでも開けない場合は、このサイトの Cookie を許可するか、別のブラウザーを使ってください。",
            ),
            Self::Foreign => {
                ("別のサイトからのリクエストです".into(), "プレビューは同じマシンのページにだけ応答します。")
            }
            Self::NotFound => {
                ("このアドレスにプレビューはありません".into(), "ラボのページから開いてください。")
            }
            Self::Ended => {
                ("このラボは終了しました".into(), "マシンがないため、プレビューは表示できません。")
            }
            Self::NotReady => ("マシンの準備ができていません".into(), "ラボのページで状態を確認できます。"),
            Self::AgentTooOld => (
                "マシンのイメージが古いため、プレビューを使えません".into(),
                "このバージョンの Labyard でイメージを作り直すよう、講師に依頼してください。",
            ),
            Self::PortClosed(port) => (
                format!("ポート {port} で待ち受けているサーバーがありません"),
                "ターミナルでサーバーを起動してください。コンテナーの場合はポートを公開してください。",
            ),
            Self::NotHttp(port) => (
                format!("ポート {port} から HTTP の応答がありません"),
                "サーバーが停止したか、HTTPS など別のプロトコルを使っている可能性があります。プレビューには HTTP が必要です。",
            ),
            Self::Silent(port) => (
                format!("ポート {port} が時間内に応答しませんでした"),
                "サーバーが処理中か、止まっている可能性があります。出力を確認してください。",
            ),
            Self::Busy(_) => (
                "このマシンのプレビューへのリクエストが多すぎます".into(),
                "不要なプレビューを閉じて、少し待ってください。",
            ),
            Self::Unavailable => (
                "プレビューは一時的に使えません".into(),
                "Labyard がクラスターを読み取れません。作業内容は失われていません。",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_language_that_the_pages_have_is_chosen() {
        for (wanted, expected) in [
            ("ja-JP,ja;q=0.9,en;q=0.8", Language::Japanese),
            ("de, ja;q=0.8, en;q=0.5", Language::Japanese),
            ("en-US,ja;q=0.5", Language::English),
            ("jam", Language::English),
        ] {
            let headers = HeaderMap::from_iter([(header::ACCEPT_LANGUAGE, HeaderValue::from_static(wanted))]);
            assert_eq!(Language::of(&headers), expected, "{wanted}");
        }
    }
}
